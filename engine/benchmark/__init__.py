"""Verify and time built-in networks on one device, for a report that its owner can send."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
