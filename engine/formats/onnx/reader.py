"""An ONNX file as a model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import onnx
import onnx.inliner

from engine.errors import ModelError
from engine.formats.huggingface.configuration import hub_config, hub_size
from engine.formats.metadata import with_input_clues, with_metadata
from engine.formats.onnx.assemble import assemble
from engine.formats.onnx.file import read_structure
from engine.formats.onnx.inputs import Input, at_size, declared_shape, fix_inputs, with_coding
from engine.formats.onnx.refused import refused_listing
from engine.formats.onnx.suppression import with_host_tail
from engine.formats.onnx.translate import FLOATS, Translation
from engine.formats.problems import Refusal
from engine.formats.ultralytics import trained_size
from engine.graph import with_size
from engine.graph.graph import MAX_LAYERS
from engine.graph.ops import Size
from engine.model import Files, Model, Preprocessing
from engine.origins import DEFAULT
from engine.progress import Progress, silent

OLDEST_OPSET = 7
MAX_NODES = 5 * MAX_LAYERS
"""Most nodes of a dynamic export are shape arithmetic, which becomes no layer."""


def read_onnx(path: Path, input_size: Size | None = None, progress: Progress = silent) -> Model:
    """`input_size` is width and height. A file of a fixed size is rebuilt for it."""
    progress(f"Reading {path.name}", None)
    try:
        return _read(path, input_size, progress)
    except (
        ValueError,
        TypeError,
        LookupError,
        RuntimeError,
        onnx.checker.ValidationError,
    ) as error:
        raise ModelError(f"{path.name} is not a valid ONNX model: {error}") from error
    except OSError as error:
        raise ModelError(f"Cannot read {error.filename or path}: {error.strerror}.") from error


def _read(path: Path, input_size: Size | None, progress: Progress) -> Model:
    proto = read_structure(path)
    if proto.functions:
        proto = onnx.inliner.inline_local_functions(proto)
    source, metadata = proto.graph, {entry.key: entry.value for entry in proto.metadata_props}
    inputs = fix_inputs(source, input_size or trained_size(metadata) or hub_size(path))
    inputs = [with_coding(x, source, path) for x in inputs]
    translation = Translation(path, _opset(proto, path), inputs, source)
    return with_metadata(translated(proto, inputs, translation, input_size, progress), metadata)


def translated(
    proto: onnx.ModelProto,
    inputs: Sequence[Input],
    translation: Translation,
    input_size: Size | None,
    progress: Progress,
) -> Model:
    """The model without what its metadata says of its head."""
    source, path = proto.graph, translation.path
    if len(source.node) > MAX_NODES:
        raise ModelError(f"{path.name} has {len(source.node):,} nodes; the limit is {MAX_NODES:,}.")
    translation.walk(source, progress)
    notes = [x.note for x in inputs if x.note]
    if problems := translation.problems.sentences():
        sizes = [size for y in source.output for size in declared_shape(y.type) or () if size]
        problems += notes if translation.problems.may_be_sizes else []
        raise Refusal(problems, sizes, refused_listing(proto, inputs, translation))

    types = {x.name: x.type for x in inputs}
    types |= {
        y.name: y.type.tensor_type.elem_type
        for y in source.output
        if not translation.holds_codes(y.name)
    }
    declared = {
        name: onnx.helper.tensor_dtype_to_np_dtype(kind).name
        for name, kind in types.items()
        if kind not in (onnx.TensorProto.FLOAT, onnx.TensorProto.UNDEFINED)
    }
    graph = replace(with_host_tail(assemble(translation, inputs, source.output)), declared=declared)
    if (shape := at_size(inputs[0], input_size)) != graph.input_shape:
        graph = with_size(graph, shape)
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    model = Model(
        _name(path),
        graph,
        Preprocessing(channels_last=inputs[0].channels_last),
        files=Files(network=path, weights=tuple(translation.side_files)),
        origins={"input_size": DEFAULT} if notes else {},
        producer=proto.producer_name,
    )
    return with_input_clues(model, metadata, takes_floats=inputs[0].type in FLOATS)


def _name(path: Path) -> str:
    """A Hugging Face folder's networks are all called `model`."""
    config = hub_config(path) if path.stem.split("_")[0] == "model" else None
    return config.parent.name + path.stem.removeprefix("model") if config else path.stem


def _opset(proto: onnx.ModelProto, path: Path) -> int:
    newest = onnx.defs.onnx_opset_version()
    opset = max(
        (o.version for o in proto.opset_import if o.domain in ("", "ai.onnx")), default=newest
    )
    if not OLDEST_OPSET <= opset <= newest:
        raise ModelError(
            f"{path.name} uses ONNX opset {opset}, and opsets {OLDEST_OPSET} to {newest} are "
            "supported. Export it again with one of those."
        )
    return opset
