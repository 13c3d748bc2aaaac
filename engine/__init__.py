"""Layerscope's library: load a model, compile it for an OpenCL device, and run it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from engine.errors import Error
from engine.formats.loading import load
from engine.runtime.compiling import compile
from engine.version import VERSION

if TYPE_CHECKING:
    from engine.analysis.features import feature_map
    from engine.analysis.measure import profile
    from engine.analysis.reports import write_report
    from engine.analysis.verify import verify
    from engine.formats.definition import save_definition

__version__ = VERSION
__all__ = [
    "Error", "compile", "feature_map", "load", "profile", "save_definition", "verify",
    "write_report",
]  # fmt: skip

_LATER = {
    "feature_map": "analysis.features",
    "profile": "analysis.measure",
    "save_definition": "formats.definition",
    "verify": "analysis.verify",
    "write_report": "analysis.reports",
}


def __getattr__(name: str) -> Any:
    """These are imported on first use, so that a plain run starts without them."""
    if name not in _LATER:
        raise AttributeError(f"module 'engine' has no attribute '{name}'")
    return getattr(import_module(f"engine.{_LATER[name]}"), name)
