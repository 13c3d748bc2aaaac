"""OpenCL devices: finding them, choosing and opening one, and what is wrong with the others."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
