"""Layerscope's library: load a model, compile it for an OpenCL device, and run it.

A package's face is the list in its `__init__.pyi`. Each name is imported when it is first used.
"""

import lazy_loader

from engine.version import VERSION

__version__ = VERSION
__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [
    "Error", "compile", "feature_map", "load", "predict", "profile", "save_definition", "verify",
    "write_report",
]  # fmt: skip
"""What the manual promises. The rest of the face is for `app`."""
