"""Layerscope's own format: layers, or another format's network, with its settings, in TOML."""

from engine.formats.definition.building import build_model, resolve, settings_of
from engine.formats.definition.document import read_definition
from engine.formats.definition.saving import save_definition

__all__ = ["build_model", "read_definition", "resolve", "save_definition", "settings_of"]
