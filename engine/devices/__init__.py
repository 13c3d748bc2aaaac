"""Find OpenCL devices, choose and open one, and diagnose those that do not work."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
