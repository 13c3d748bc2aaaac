"""Layerscope's library: load a model, compile it for an OpenCL device, and run it."""

from engine.errors import Error
from engine.formats.loading import load

__version__ = "0.1.0"
__all__ = ["Error", "load"]
