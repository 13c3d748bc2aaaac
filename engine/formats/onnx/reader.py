"""Read an ONNX file as a model."""

from dataclasses import replace
from pathlib import Path

import onnx
import onnx.inliner

from engine.errors import ModelError, why_unreadable
from engine.formats.huggingface.configuration import hub_size
from engine.formats.importing.assembly import build_model
from engine.formats.importing.source import SourceGraph, require_few_layers
from engine.formats.metadata import with_metadata
from engine.formats.onnx.file import read_structure
from engine.formats.onnx.inputs import declared_shape, model_inputs, type_name
from engine.formats.onnx.nodes import SourceNode
from engine.formats.onnx.translation import OnnxTranslation
from engine.formats.ultralytics import trained_size
from engine.graph.ops import Size
from engine.model import Model
from engine.progress import Progress, silent

OLDEST_OPSET = 7


def read_onnx(path: Path, input_size: Size | None = None, progress: Progress = silent) -> Model:
    """Read a model. A file of a fixed size is rebuilt for `input_size`, a width and a height."""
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
        raise ModelError(
            f"Cannot read {error.filename or path}: {why_unreadable(error)}."
        ) from error


def _read(path: Path, input_size: Size | None, progress: Progress) -> Model:
    proto = read_structure(path)
    if proto.functions:
        proto = onnx.inliner.inline_local_functions(proto)
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    source = _source(proto.graph, path, input_size or trained_size(metadata) or hub_size(path))
    translation = OnnxTranslation(source, proto, _opset(proto, path))
    model = build_model(translation, input_size, progress, metadata)
    files = replace(model.files, weights=tuple(translation.side_files))
    return with_metadata(replace(model, files=files, producer=proto.producer_name), metadata)


def _source(graph: onnx.GraphProto, path: Path, size: Size | None) -> SourceGraph:
    """Describe a graph, but for its constants, which the translation adds."""
    require_few_layers(len(graph.node), path)
    described = (*graph.input, *graph.value_info, *graph.output)
    shapes = {tensor.name: declared_shape(tensor.type) for tensor in described}
    types = {y.name: y.type.tensor_type.elem_type for y in graph.output}
    return SourceGraph(
        path,
        inputs=model_inputs(graph, size, path),
        outputs=[y.name for y in graph.output],
        output_types={name: type_name(kind) for name, kind in types.items() if kind},
        layers=[SourceNode.of(node) for node in graph.node],
        shapes={name: shape for name, shape in shapes.items() if shape},
    )


def _opset(proto: onnx.ModelProto, path: Path) -> int:
    newest = onnx.defs.onnx_opset_version()
    versions = [each.version for each in proto.opset_import if each.domain in ("", "ai.onnx")]
    opset = max(versions, default=newest)
    if not OLDEST_OPSET <= opset <= newest:
        raise ModelError(
            f"{path.name} uses ONNX opset {opset}, and opsets {OLDEST_OPSET} to {newest} are "
            "supported. Export it again with one of those."
        )
    return opset
