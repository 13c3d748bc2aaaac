"""Layerscope's library: load a model, compile it for an OpenCL device, and run it.

A package's face is the list in its `__init__.pyi`. Each name is imported when it is first used.
"""

import lazy_loader

from engine.version import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
