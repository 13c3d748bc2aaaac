"""The table of model formats. A new format needs a reader, and an entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from engine.formats import bundles
from engine.formats.identify import is_other_xml
from engine.formats.weights import NAMED
from engine.formats.weights.slots import Slots
from engine.graph.ops import Size
from engine.model import Model
from engine.progress import Progress
from engine.wording import listed


@dataclass(frozen=True)
class Format:
    suffix: str
    read: Callable[[Path, Size | None, Slots, Progress], Model] | None
    """The reader. It is None for a definition, which may name a network of any other format."""
    weights: tuple[str, ...] = ()
    """The suffixes of the weight files that the user gives it. They fill the reader's `Slots`."""
    side_files: tuple[str, ...] = ()
    """The suffixes of the files beside it that its reader finds by itself."""
    exported: bool = True
    """Whether it is a bare network, whose head and preprocessing may have to be inferred."""


def _darknet(path: Path, size: Size | None, slots: Slots, progress: Progress) -> Model:
    from engine.formats.darknet import read_darknet

    return read_darknet(path, size, slots)


def _onnx(path: Path, size: Size | None, slots: Slots, progress: Progress) -> Model:
    from engine.formats.onnx import read_onnx

    return read_onnx(path, size, progress)


def _tflite(path: Path, size: Size | None, slots: Slots, progress: Progress) -> Model:
    from engine.formats.tflite import read_tflite

    return read_tflite(path, size, progress)


def _openvino(path: Path, size: Size | None, slots: Slots, progress: Progress) -> Model:
    from engine.formats.openvino import read_openvino

    return read_openvino(path, size, progress)


def _bundle(path: Path, size: Size | None, slots: Slots, progress: Progress) -> Model:
    return bundles.read_bundle(path, size, progress)


BUNDLE = Format(bundles.SUFFIX, _bundle)
DEFINITION = Format(".toml", None, (".bin", *NAMED), exported=False)
DARKNET = Format(".cfg", _darknet, (".weights",), exported=False)
FORMATS = (
    DEFINITION,
    DARKNET,
    Format(".onnx", _onnx, side_files=(".data", ".onnx_data")),
    Format(".tflite", _tflite),
    Format(".xml", _openvino, side_files=(".bin",)),
    BUNDLE,
)
MODELS = tuple(each.suffix for each in FORMATS)
WEIGHTS = tuple(suffix for each in FORMATS for suffix in each.weights)


def format_of(path: Path) -> Format | None:
    if bundles.bundle_of(path):
        return BUNDLE
    return next((each for each in FORMATS if each.suffix == path.suffix.lower()), None)


def format_for_weights(path: Path) -> Format | None:
    return next((each for each in FORMATS if path.suffix.lower() in each.weights), None)


def owner_of_side_file(path: Path) -> Path | None:
    """Return the model whose reader would find this file by itself."""
    for each in (each for each in FORMATS if path.suffix.lower() in each.side_files):
        if each.suffix in path.name:
            return path.with_name(path.name.partition(each.suffix)[0] + each.suffix)
        if path.with_suffix(each.suffix).is_file() and not is_other_xml(
            path.with_suffix(each.suffix)
        ):
            return path.with_suffix(each.suffix)
    return None


def model_suffixes(definitions: bool = True) -> str:
    """List the suffixes of models for a sentence, as in ".toml, .cfg or .onnx"."""
    return listed([each.suffix for each in FORMATS if definitions or each.read], "or")
