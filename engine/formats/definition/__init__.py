"""Read, edit and save definitions, which are Layerscope's own model format.

A definition is a TOML file. It either lists layers or names a network in another format, and it
holds the settings for the model's input and output.
"""

from engine.formats.definition.building import build_model, settings_of, with_further_inputs
from engine.formats.definition.custom import with_kernels
from engine.formats.definition.document import read_definition
from engine.formats.definition.saving import save_definition
from engine.formats.definition.values import resolve

__all__ = [
    "build_model", "read_definition", "resolve", "save_definition", "settings_of",
    "with_further_inputs", "with_kernels",
]  # fmt: skip
