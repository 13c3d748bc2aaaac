"""Layerscope's library: load a model, compile it for an OpenCL device, and run it."""

from engine.errors import Error
from engine.formats.loading import load

__all__ = ["Error", "load"]
