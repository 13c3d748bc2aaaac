"""The layers of an ONNX model that cannot run, as its file has them."""

import math
import textwrap
from collections.abc import Sequence
from contextlib import suppress

import onnx

from engine.formats.onnx.inputs import Input, declared_shape
from engine.formats.onnx.order import live_nodes, reads
from engine.formats.onnx.problems import layer_name, operator_name
from engine.formats.onnx.translate import Translation
from engine.graph.listing import INPUT, Lister, Listing
from engine.graph.ops import Shape

_PLAIN = {
    getattr(onnx.AttributeProto, kind) for kind in ("INT", "INTS", "FLOAT", "FLOATS", "STRING")
}
_LARGEST_INDICES = 1024
"""Shape inference reads the values of no larger constant."""


def refused_listing(
    proto: onnx.ModelProto, inputs: Sequence[Input], translation: Translation
) -> Listing:
    """It takes the weights out of `proto`. Nodes that only compute constants are left out."""
    lister, sizes = Lister(), {w.name: math.prod(w.dims) for w in proto.graph.initializer}
    shapes = _inferred(proto) | translation.shapes
    for x in inputs:
        lister.add(x.name, INPUT, (), [x.name], shape=x.shape)
    for node in live_nodes(proto.graph):
        problem = translation.problems.of(node)
        if problem or not all(map(translation.is_constant, node.output)):
            attributes = (
                f"{a.name} {a.s.decode(errors='replace') or onnx.helper.get_attribute_value(a)}"
                for a in node.attribute
                if a.type in _PLAIN
            )
            lister.add(
                layer_name(node), operator_name(node), reads(node), node.output,
                shape=shapes.get(node.output[0]), problem=problem,
                parameters=sum(sizes.get(name, 0) for name in node.input),
                attributes=textwrap.shorten(", ".join(attributes), 400),
            )  # fmt: skip
    return lister.listing


def _inferred(proto: onnx.ModelProto) -> dict[str, Shape]:
    """Behind a layer that is not supported, only ONNX itself knows the shapes."""
    for weight in proto.graph.initializer:
        if math.prod(weight.dims) > _LARGEST_INDICES:
            weight.ClearField("raw_data")
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        proto = onnx.shape_inference.infer_shapes(proto)
    found = {v.name: declared_shape(v.type) for v in (*proto.graph.value_info, *proto.graph.output)}
    return {
        name: tuple(length or 1 for length in shape)
        for name, shape in found.items()
        if shape and all(shape[1:])
    }
