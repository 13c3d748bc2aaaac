"""Read an OpenVINO IR as a model."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from engine.errors import ModelError
from engine.formats.identify import reading
from engine.formats.importing.assembly import build_model
from engine.formats.importing.consumption import Attributes
from engine.formats.importing.inputs import fixed_input, usual_size
from engine.formats.importing.source import Result, SourceGraph, SourceLayer, require_few_layers
from engine.formats.importing.stated_shapes import PartialShape
from engine.formats.importing.translation import Translation
from engine.formats.importing.values import Value
from engine.formats.openvino import (
    arithmetic,
    detectors,
    images,
    indexing,
    movement,
    priors,
    quantisation,
    recurrent,
    reductions,
    weights,
)
from engine.formats.openvino.constants import read_constant, weights_file
from engine.formats.openvino.harmless import harmless_attributes
from engine.formats.openvino.layer import IrLayer, held_type, numpy_type
from engine.formats.openvino.metadata import ultralytics_entries, with_what_it_says
from engine.formats.ultralytics import trained_size
from engine.graph.ops import Array, Size
from engine.model import Model
from engine.progress import Progress, silent

IMPORTERS = (
    arithmetic.IMPORTERS
    | detectors.IMPORTERS
    | images.IMPORTERS
    | indexing.IMPORTERS
    | movement.IMPORTERS
    | priors.IMPORTERS
    | quantisation.IMPORTERS
    | recurrent.IMPORTERS
    | reductions.IMPORTERS
    | weights.IMPORTERS
)
VERSIONS = ("10", "11")
MAX_XML_BYTES = 2**27

Port = tuple[str, str]
"""The id of a layer, and that of one of its ports."""


def read_openvino(path: Path, input_size: Size | None = None, progress: Progress = silent) -> Model:
    """Read a model. A file of a fixed size is rebuilt for `input_size`, a width and a height."""
    progress(f"Reading {path.name}", None)
    net = _parse(path)
    entries = ultralytics_entries(path)
    try:
        bin_file = weights_file(net, path)
        source, classes = _source(net, path, bin_file, input_size or trained_size(entries))
        model = build_model(Translation(source), input_size, progress)
        files = replace(model.files, weights=(bin_file,) if bin_file else ())
        return with_what_it_says(replace(model, files=files), net, entries, classes)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModelError(f"{path.name} is a damaged OpenVINO model: {cause}.") from None


def _parse(path: Path) -> Element:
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


class _Wiring:
    """The tensors of an IR. Each is an output port, and edges connect those to input ports."""

    def __init__(self, net: Element, layers: Sequence[Element]) -> None:
        self._names = _tensor_names(layers)
        self._sources = {
            (edge["to-layer"], edge["to-port"]): (edge["from-layer"], edge["from-port"])
            for edge in (each.attrib for each in net.findall("edges/edge"))
        }
        self.shapes: dict[str, PartialShape] = {}
        self.precisions: dict[str, str] = {}
        for layer in layers:
            for name, port in zip(self.outputs(layer), layer.findall("output/port"), strict=True):
                sizes = (int(dim.text or "") for dim in port.iter("dim"))
                self.shapes[name] = tuple(size if size >= 0 else None for size in sizes)
                self.precisions[name] = port.get("precision", "f32")

    def inputs(self, layer: Element) -> tuple[str, ...]:
        return tuple(self._names[self._sources[port]] for port in _ports(layer, "input"))

    def outputs(self, layer: Element) -> tuple[str, ...]:
        return tuple(self._names[port] for port in _ports(layer, "output"))


def _ports(layer: Element, side: str) -> list[Port]:
    return [(layer.attrib["id"], port.attrib["id"]) for port in layer.findall(f"{side}/port")]


def _tensor_names(layers: Sequence[Element]) -> dict[Port, str]:
    """Name each output port by its own first name, or else after its layer. Names are unique."""
    names = {}
    for layer in layers:
        ports = layer.findall("output/port")
        for index, port in enumerate(ports):
            fallback = layer.get("name", "") + (f".{index}" if len(ports) > 1 else "")
            own = port.get("names", "").split(",")[0]
            names[layer.attrib["id"], port.attrib["id"]] = own or fallback
    counts = Counter(names.values())
    return {
        port: name if name and counts[name] == 1 else f"{name}#{'.'.join(port)}"
        for port, name in names.items()
    }


def _source(
    net: Element, path: Path, bin_file: Path | None, size: Size | None
) -> tuple[SourceGraph, int | None]:
    """Describe the IR's graph. If it ends as an SSD, return its classes' count too."""
    layers = net.findall("layers/layer")
    require_few_layers(len(layers), path)
    wiring = _Wiring(net, layers)
    source = SourceGraph(path, shapes={name: x for name, x in wiring.shapes.items() if x})
    parameters = []
    classes = None
    for layer in layers:
        kind = layer.attrib["type"]
        inputs = wiring.inputs(layer)
        outputs = wiring.outputs(layer)
        data = next((each.attrib for each in layer.findall("data")), {})
        if kind == "Const" and bin_file:
            shape = tuple(length or 0 for length in _own_shape(data, wiring, outputs[0]) or ())
            source.constants[outputs[0]] = partial(read_constant, bin_file, data, shape)
        elif kind == "Parameter":
            dtype = _declared_type(data.get("element_type") or wiring.precisions[outputs[0]])
            parameters.append((outputs[0], dtype, _own_shape(data, wiring, outputs[0])))
        elif kind == "Result":
            source.outputs.append(inputs[0])
            source.output_types[inputs[0]] = _declared_type(wiring.precisions[inputs[0]])
        elif outputs:
            types = [held_type(wiring.precisions[name]) for name in inputs]
            importer = partial(_import_layer, kind, data, _opset(layer), types, len(outputs))
            name = layer.get("name") or outputs[0]
            source.layers.append(
                SourceLayer(name, kind, inputs, outputs, importer if kind in IMPORTERS else None)
            )
        if kind == "DetectionOutput":
            offsets, scores = (math.prod(n or 1 for n in wiring.shapes[x]) for x in inputs[:2])
            classes = int(data.get("num_classes", 0)) or 4 * scores // offsets
    if not (parameters and source.outputs):
        raise ValueError("it has no input or no output")
    default_size = usual_size(wiring.shapes[name] for name in source.outputs)
    source.inputs = [fixed_input(*parameter, size, default_size) for parameter in parameters]
    return source, classes


def _own_shape(data: Mapping[str, str], wiring: _Wiring, tensor: str) -> PartialShape | None:
    """Return the shape of a Const or Parameter. OpenVINO goes by its attribute, not by its port.

    The attribute looks like "1,3,?,32..640". With "...", even the rank is dynamic.
    """
    if "shape" not in data:
        return wiring.shapes[tensor]
    if data["shape"].strip() == "...":
        return None
    sizes = [size.strip() for size in data["shape"].strip("[] ").split(",") if size.strip()]
    return tuple(None if size in ("?", "-1") or ".." in size else int(size) for size in sizes)


def _declared_type(name: str) -> str:
    """Return the type of an input or output. OpenVINO converts any floats to and from float32."""
    dtype = numpy_type(name)
    return "float32" if "float" in dtype else dtype


def _opset(layer: Element) -> int:
    version = layer.get("version", "opset1").removeprefix("opset")
    return int(version) if version.isdigit() else 1


def _import_layer(
    kind: str,
    data: Mapping[str, str],
    opset: int,
    input_types: Sequence[np.dtype],
    output_count: int,
    inputs: list[Value | None],
    weight_scales: Array | None,
) -> Sequence[Result]:
    layer = IrLayer(inputs, Attributes(data), weight_scales, opset, input_types, output_count)
    results = IMPORTERS[kind](layer)
    layer.require_consumed(harmless_attributes(kind))
    return results if isinstance(results, list) else [results]
