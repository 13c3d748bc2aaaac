"""Carry out a plan on a driver: programs, buffers, the network and the tuner."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
