"""Make a graph take an image's bytes, so that the device does the normalisation."""

from dataclasses import replace

from engine.errors import ModelError
from engine.graph import Graph, GraphBuilder, ops
from engine.graph.ops import Array


def with_pixel_input(
    graph: Graph, scale: Array, mean: Array, std: Array, channels_last: bool
) -> Graph:
    """Prepend layers that turn bytes of [batch][height][width][channels] into the graph's input."""
    shape = graph.input_shape
    if len(shape) != 4 or len(graph.inputs) > 1:
        raise ModelError(f"The model does not take one image: its input is {ops.show(shape)}.")
    pixels_shape = shape if channels_last else (shape[0], shape[2], shape[3], shape[1])
    if any(values.size not in (1, pixels_shape[3]) for values in (scale, mean, std)):
        raise ModelError(
            f"Scale, mean and std take one number or {pixels_shape[3]}, one a channel."
        )

    builder = GraphBuilder()
    builder.shapes.update({name: s for name, s in graph.shapes.items() if name != graph.inputs[0]})
    x = pixels = builder.input("(pixels)", pixels_shape)
    if not channels_last:
        x = builder.add("(pixels to planes)", ops.Transpose((0, 3, 1, 2)), x)
    along = (-1,) if channels_last else (-1, 1, 1)
    factor = builder.constant("(pixel scale)", (scale / std).reshape(along))
    shift = builder.constant("(pixel shift)", (-mean / std).reshape(along))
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
