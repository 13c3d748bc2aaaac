"""An OpenVINO IR as a model."""

import math
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import ml_dtypes
import numpy as np
from onnx import helper

from engine.errors import ModelError
from engine.formats.foreign.translation import Outline, Result
from engine.formats.identify import reading
from engine.formats.importing.consumption import Attributes, Inputs
from engine.formats.importing.values import Value
from engine.formats.onnx.inputs import fix_inputs
from engine.formats.onnx.reader import MAX_NODES
from engine.formats.openvino import arithmetic, detectors, images, movement
from engine.formats.openvino.harmless import harmless_attributes
from engine.formats.openvino.layer import Layer, numpy_type
from engine.formats.openvino.metadata import ultralytics_entries, with_what_it_says
from engine.formats.ultralytics import trained_size
from engine.graph.graph import MAX_ELEMENTS, check_shape
from engine.graph.ops import Array, Size, show
from engine.model import Model
from engine.progress import Progress, silent

MEANINGS = arithmetic.MEANINGS | detectors.MEANINGS | images.MEANINGS | movement.MEANINGS
VERSIONS = ("10", "11")
MAX_XML_BYTES = 2**27
Port = tuple[str, str]
"""A layer's id, and its port's."""


def read_openvino(path: Path, input_size: Size | None = None, progress: Progress = silent) -> Model:
    progress(f"Reading {path.name}", None)
    net, entries = _parsed(path), ultralytics_entries(path)
    weights = next(
        (file for file in map(path.with_suffix, (".bin", ".BIN")) if file.is_file()), None
    )
    try:
        outline, classes = _outline(net, path, weights, input_size or trained_size(entries))
        model = outline.model(path, input_size, progress)
        files = replace(model.files, weights=(weights,) if weights else ())
        return with_what_it_says(replace(model, files=files), net, entries, classes)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModelError(f"{path.name} is a damaged OpenVINO model: {cause}.") from None


def _parsed(path: Path) -> Element:
    with reading(path):
        if path.stat().st_size > MAX_XML_BYTES:
            raise ModelError(f"{path.name} is over {MAX_XML_BYTES >> 20} MB, which is the limit.")
        try:
            net = ElementTree.parse(path).getroot()
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise ModelError(f"{path.name} is truncated or damaged XML: {error}.") from None
    if net.tag != "net":
        raise ModelError(
            f"{path.name} is not an OpenVINO model: its root is <{net.tag:.40}>, not <net>."
        )
    if net.get("version") not in VERSIONS:
        raise ModelError(
            f"{path.name} is OpenVINO IR version {net.get('version', 'unknown'):.20}, and versions "
            f"{' and '.join(VERSIONS)} are supported. Convert the original model again with "
            "OpenVINO 2020 or later, or open it as ONNX."
        )
    return net


def _tensor_names(layers: list[Element]) -> dict[Port, str]:
    """A port's first name, or its layer's, as far as those are unique."""
    names = {}
    for layer in layers:
        ports = layer.findall("output/port")
        for place, port in enumerate(ports):
            own = layer.get("name", "") + f".{place}" * (len(ports) > 1)
            names[layer.attrib["id"], port.attrib["id"]] = (
                port.get("names", "").split(",")[0] or own
            )
    counts = Counter(names.values())
    return {
        port: name if name and counts[name] == 1 else f"{name}#{'.'.join(port)}"
        for port, name in names.items()
    }


def _shape(port: Element) -> list[int | None]:
    sizes = (int(dim.text or "") for dim in port.iter("dim"))
    return [size if size >= 0 else None for size in sizes]


def _outline(
    net: Element, path: Path, weights: Path | None, size: Size | None
) -> tuple[Outline, int | None]:
    """With the classes of an SSD."""
    layers, outline, classes = net.findall("layers/layer"), Outline(), None
    if len(layers) > MAX_NODES:
        raise ModelError(f"{path.name} has {len(layers):,} layers; the limit is {MAX_NODES:,}.")
    names = _tensor_names(layers)
    ports = {
        (layer.attrib["id"], port.attrib["id"]): port
        for layer in layers
        for port in layer.findall("output/port")
    }
    sources = {
        (edge.attrib["to-layer"], edge.attrib["to-port"]): (
            edge.attrib["from-layer"],
            edge.attrib["from-port"],
        )
        for edge in net.findall("edges/edge")
    }
    stored = weights.stat().st_size if weights else 0
    for layer in layers:
        number, kind = layer.attrib["id"], layer.attrib["type"]
        reads = [sources[number, port.attrib["id"]] for port in layer.findall("input/port")]
        writes = [(number, port.attrib["id"]) for port in layer.findall("output/port")]
        data = next((each.attrib for each in layer.findall("data")), {})
        if kind == "Const":
            file = _holding(data, stored, path, weights)
            sizes = _input_shape(data["shape"]) if "shape" in data else _shape(ports[writes[0]])
            outline.constants[names[writes[0]]] = partial(_constant, file, data, sizes or [])
        elif kind == "Parameter":
            dtype = np.dtype(
                numpy_type(data.get("element_type") or ports[writes[0]].attrib["precision"])
            )
            element = helper.np_dtype_to_tensor_dtype(
                dtype if dtype.kind in "iub" else np.dtype("f4")
            )
            stated = _shape(ports[writes[0]])
            shape = _input_shape(data["shape"]) if "shape" in data else stated
            outline.proto.graph.input.append(
                helper.make_tensor_value_info(names[writes[0]], element, shape)
            )
            outline.describe(names[writes[0]], stated)
        elif kind == "Result":
            precision = numpy_type(ports[reads[0]].get("precision", "f32"))
            outline.output(
                names[reads[0]],
                "float32" if "float" in precision else precision,
                _shape(ports[reads[0]]),
            )
        elif writes:
            opset = layer.get("version", "opset1").removeprefix("opset")
            precisions = [[ports[x].get("precision", "") for x in ends] for ends in (reads, writes)]
            settings = kind, data, int(opset) if opset.isdigit() else 1, precisions
            meaning = partial(_outputs, *settings) if kind in MEANINGS else None
            outline.add(
                layer.get("name", ""),
                kind,
                [names[x] for x in reads],
                [names[y] for y in writes],
                meaning,
            )
            for y in writes:
                outline.describe(names[y], _shape(ports[y]))
            if kind == "DetectionOutput":
                offsets, scores = (math.prod(n or 1 for n in _shape(ports[x])) for x in reads[:2])
                classes = int(data.get("num_classes", 0)) or 4 * scores // offsets
    if not outline.proto.graph.output:
        raise ValueError("it has no output")
    _require_all_used(net, stored, path, weights)
    outline.inputs = fix_inputs(outline.proto.graph, size)
    for x in outline.inputs:
        check_shape(x.shape, f"Input '{x.name}'")
    return outline, classes


def _input_shape(text: str) -> list[int | None] | None:
    """Read a Parameter's shape, such as "1,3,?,32..640". With "...", even its rank is dynamic."""
    if text.strip() == "...":
        return None
    sizes = [size.strip() for size in text.strip("[] ").split(",") if size.strip()]
    return [None if size in ("?", "-1") or ".." in size else int(size) for size in sizes]


def _require_all_used(net: Element, stored: int, path: Path, weights: Path | None) -> None:
    """Refuse a .bin that goes on after the last weights, since it is probably another model's."""
    constants = net.findall(".//layer[@type='Const']/data")
    ends = (int(each.attrib["offset"]) + int(each.attrib["size"]) for each in constants)
    end = max(ends, default=0)
    if weights and constants and stored > end:
        raise ModelError(
            f"{weights.name} has {stored:,} bytes, but the weights of {path.name} end at {end:,}. "
            "It belongs to another model or precision, or it was downloaded twice into one file."
        )


def _holding(data: dict[str, str], stored: int, path: Path, weights: Path | None) -> Path:
    offset, size = int(data["offset"]), int(data["size"])
    if not weights:
        raise ModelError(f"{path.name} needs its weights, {path.stem}.bin. Put that beside it.")
    if min(offset, size) < 0 or offset + size > stored:
        raise ModelError(
            f"{weights.name} has {stored:,} bytes, and {path.name} has weights at {offset:,} to "
            f"{offset + size:,}. It is truncated, or belongs to another model."
        )
    return weights


def _constant(weights: Path, data: dict[str, str], sizes: list[int | None]) -> Array:
    shape = [size or 0 for size in sizes]
    dtype, size, count = numpy_type(data["element_type"]), int(data["size"]), math.prod(shape)
    itemsize = 0.5 if dtype.endswith("t4") else np.dtype(getattr(ml_dtypes, dtype, dtype)).itemsize
    if not count:  # OpenVINO writes one byte for an empty constant.
        return np.empty(shape, np.int64 if "int" in dtype else np.float32)
    if count > MAX_ELEMENTS or math.ceil(count * itemsize) != size:
        raise ModelError(
            f"the file is damaged: a constant of {show(tuple(shape))} in {dtype} has {size:,} bytes"
        )
    with reading(weights):
        raw = np.fromfile(
            weights, np.int8 if dtype == "int4" else np.uint8, size, offset=int(data["offset"])
        )
    if itemsize < 1:
        return np.stack([raw << 4 >> 4, raw >> 4], 1).ravel()[:count].reshape(shape)
    values = raw.view(getattr(ml_dtypes, dtype, dtype)).reshape(shape)
    return values.astype(np.float32) if "float" in dtype else values


def _outputs(
    kind: str,
    data: dict[str, str],
    opset: int,
    precisions: list[list[str]],
    inputs: list[Value | None],
    steps: Array | None,
) -> list[Result]:
    layer = Layer(Attributes(data), opset, Inputs(inputs), steps, *precisions)
    results = MEANINGS[kind](layer)
    layer.attributes.require_consumed(harmless_attributes(kind))
    layer.inputs.require_consumed()
    return [*results] if isinstance(results, list) else [results]
