"""Layerscope's library: load a model, compile it for an OpenCL device, and run it.

A package's public API is listed in its `__init__.pyi`. Each name is imported when it is first used.
"""

import lazy_loader

from engine.version import VERSION

__version__ = VERSION
__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [
    "Error", "compile", "feature_map", "load", "optimize", "predict", "profile", "save_definition",
    "verify", "write_report",
]  # fmt: skip
"""The documented interface. The other names in `__init__.pyi` are only for `app`."""
