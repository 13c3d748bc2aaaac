"""Layerscope's library: load a model, compile it for an OpenCL device, and run it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from engine.errors import Error
from engine.formats.loading import load
from engine.runtime.compiling import compile

if TYPE_CHECKING:
    from engine.analysis.features import feature_map
    from engine.analysis.measure import profile
    from engine.analysis.verify import verify

__version__ = "0.1.0"
__all__ = ["Error", "compile", "feature_map", "load", "profile", "verify"]

_ANALYSES = {"feature_map": "features", "profile": "measure", "verify": "verify"}


def __getattr__(name: str) -> Any:
    """The analyses are imported on first use, so that a plain run starts without them."""
    if name not in _ANALYSES:
        raise AttributeError(f"module 'engine' has no attribute '{name}'")
    return getattr(import_module(f"engine.analysis.{_ANALYSES[name]}"), name)
