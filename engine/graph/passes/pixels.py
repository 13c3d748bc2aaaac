"""Make a graph take an image's bytes, so that the device does the normalisation."""

from dataclasses import replace

import numpy as np

from engine.errors import ModelError
from engine.graph import Graph, GraphBuilder, ops
from engine.graph.ops import Array
from engine.graph.types import TensorType

_MAX_BYTE_DISTANCE = 0.51
"""A normalised byte that lies this near to the quantiser's own step stands for that step."""


def snapped_to_quantiser(graph: Graph, gain: Array, bias: Array) -> tuple[Array, Array]:
    """Return the normalisation that makes each quantised value its byte, if this one nearly does.

    A range of -1 to 1 puts every byte halfway between two steps of its usual quantiser. Rounding
    errors would then choose the step, and differently on the host and on each device.
    """
    kind = _input_quantisation(graph)
    if not kind.quantised or kind.per_channel:
        return gain, bias
    step, zero = kind.scale[0], kind.zero[0] - kind.limits[0]
    for byte in 0, 255:
        if np.abs((byte * gain + bias) / step + zero - byte).max() > _MAX_BYTE_DISTANCE:
            return gain, bias
    return np.full_like(gain, step), np.full_like(bias, -zero * step)


def _input_quantisation(graph: Graph) -> TensorType:
    """Return the type in which the first input is stored, or to which it is quantised at once."""
    tensor = graph.inputs[0]
    for node in graph.nodes:
        if graph.type(tensor).quantised:
            break
        if tensor in node.inputs:
            if isinstance(node.op, ops.Quantize):
                return node.op.type
            if not isinstance(node.op, ops.Transpose):
                break
            tensor = node.output
    return graph.type(tensor)


def with_pixel_input(graph: Graph, gain: Array, bias: Array, channels_last: bool) -> Graph:
    """Prepend layers that turn bytes of [batch][height][width][channels] into the graph's input."""
    shape = graph.input_shape
    if len(shape) != 4 or len(graph.inputs) > 1:
        raise ModelError(f"The model does not take one image: its input is {ops.show(shape)}.")
    pixels_shape = shape if channels_last else (shape[0], shape[2], shape[3], shape[1])
    if any(values.size not in (1, pixels_shape[3]) for values in (gain, bias)):
        raise ModelError(
            f"Scale, mean and std take one number or {pixels_shape[3]}, one a channel."
        )

    builder = GraphBuilder()
    builder.shapes.update({name: s for name, s in graph.shapes.items() if name != graph.inputs[0]})
    x = pixels = builder.input("(pixels)", pixels_shape)
    if not channels_last:
        x = builder.add("(pixels to planes)", ops.Transpose((0, 3, 1, 2)), x)
    along = (-1,) if channels_last else (-1, 1, 1)
    factor = builder.constant("(pixel scale)", gain.reshape(along))
    shift = builder.constant("(pixel shift)", bias.reshape(along))
    x = builder.add("(normalise)", ops.Binary("mul"), x, factor)
    kind = graph.type(graph.inputs[0])
    if kind.quantised:
        x = builder.add("(centre)", ops.Binary("add"), x, shift)
        builder.add("(quantise)", ops.Quantize.to(kind), x, output=graph.inputs[0])
    else:
        builder.add("(centre)", ops.Binary("add"), x, shift, output=graph.inputs[0])
    front = builder.build(graph.inputs)
    return replace(
        graph,
        inputs=(pixels,),
        nodes=front.nodes + graph.nodes,
        shapes={**front.shapes, **graph.shapes},
        constants={**front.constants, **graph.constants},
    )
