"""Rewrite a float graph so that chosen layers run in integers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from engine.graph import ops
from engine.graph.graph import Graph, GraphBuilder
from engine.graph.passes.editing import builder_like
from engine.graph.passes.quantised import simplified
from engine.graph.passes.quantising.equalising import (
    along_axis,
    equalised,
    equalised_name,
    grouped_weight,
    with_inputs_multiplied,
)
from engine.graph.passes.quantising.layers import Product, decoding_of, products
from engine.graph.passes.quantising.scheme import Scheme, TensorScheme

SWITCHES = "(switches)"
_MAX_INTEGER_BIAS = 2**28
"""A filter's scale is raised until its bias is at most this, so that the sums fit 32 bits."""


def quantised(graph: Graph, layers: Collection[str], scheme: Scheme) -> Graph:
    """Return the graph with the named layers in integers. They must be among its `products`."""
    graph = equalised(graph, layers, scheme.factors)
    chosen = [each for each in products(graph) if each.node.name in layers]
    quantisers = _place_quantisers(graph, chosen, scheme)
    builder = builder_like(graph)
    renamed = {
        name: builder.add(f"{name}/quantize", quantisers[name], name)
        for name in graph.inputs
        if name in quantisers
    }
    for node in graph.nodes:
        op = node.op
        inputs = [renamed.get(name, name) for name in node.inputs]
        if node.name in layers:
            own = scheme.tensors[node.inputs[0]]
            if not builder.types[inputs[0]].per_tensor:  # It is one of the model's outputs too.
                inputs[0] = builder.add(f"{node.name}/input", own.quantiser, inputs[0])
            op = _in_integers(op, own, builder.types[inputs[0]].scale[0], scheme.symmetric)
        builder.layer(node.name, op, inputs, node.outputs)
        for name in node.outputs:
            if name in quantisers:
                renamed[name] = builder.add(f"{node.name}/quantize", quantisers[name], name)
    return simplified(replace(builder.build(graph.outputs, graph.tail), declared=graph.declared))


def switchable(graph: Graph, found: Sequence[Product], scheme: Scheme) -> Graph:
    """Return a graph in which each product can be switched between float and integers.

    A new last input holds a 0 or a 1 for each product. The outputs are those of the last layers
    with weights.
    """
    builder = builder_like(graph)
    builder.input(SWITCHES, (len(found),))
    indices = {each.node.name: index for index, each in enumerate(found)}
    quantisers = _place_quantisers(graph, found, scheme)
    inputs = {each.input for each in found}
    for node in graph.nodes:
        name = node.name
        if name not in indices:
            builder.layer(name, node.op, node.inputs, node.outputs)
            continue
        index = indices[name]
        result = found[index].result
        exact = builder.add(name, node.op, *node.inputs, output=f"{node.output}/float")
        approximate = _add_integer_twin(builder, found[index], scheme, quantisers)
        # The rounding of a result that another product reads is counted against that reader.
        if result and result not in inputs and result not in scheme.float_results:
            approximate = builder.add(f"{name}/output", quantisers[result], approximate)
        switch = builder.add(f"{name}/switch", ops.Slice((range(index, index + 1),)), SWITCHES)
        error = builder.add(f"{name}/error", ops.Binary("sub"), approximate, exact)
        error = builder.add(f"{name}/on", ops.Binary("mul"), error, switch)
        builder.add(f"{name}/sum", ops.Binary("add"), exact, error, output=node.output)
    return builder.build(decoding_of(graph)[0])


def _place_quantisers(
    graph: Graph, chosen: Sequence[Product], scheme: Scheme
) -> dict[str, ops.Quantize]:
    """Return the quantisation of each tensor that is rounded when these layers run in integers.

    If a layer's input only rearranges an earlier tensor, that earlier tensor is quantised.
    """
    names = {each.result for each in chosen if each.result} - scheme.float_results
    for each in chosen:
        if names.isdisjoint(each.sources):
            names.add(each.sources[-1])
    return {name: scheme.tensors[name].quantiser for name in names - set(graph.outputs)}


def _add_integer_twin(
    builder: GraphBuilder, product: Product, scheme: Scheme, quantisers: Mapping[str, ops.Quantize]
) -> str:
    """Add a copy of a layer that quantises its own input, and return the name of its output."""
    name = product.node.name
    op = product.node.op
    x = product.input
    if x in scheme.factors:
        own = scheme.tensors[equalised_name(x)]
        quantiser = own.quantiser
        factors = scheme.factors[x]
        rank = len(builder.shapes[x])
        inverse = along_axis(1 / factors, op.channel_axis(rank), rank)
        constant = builder.constant(f"{name}/factors", inverse)
        x = builder.add(f"{name}/equalise", ops.Binary("mul"), x, constant)
        op = with_inputs_multiplied(op, factors)
    else:
        own = scheme.tensors[x]
        placed = (quantisers[source] for source in product.sources if source in quantisers)
        quantiser = next(placed, own.quantiser)
    x = builder.add(f"{name}/input", quantiser, x)
    op = _in_integers(op, own, quantiser.scale[0], scheme.symmetric)
    return builder.add(f"{name}/int8", op, x)


def _in_integers(op: ops.Op, x: TensorScheme, input_scale: float, float_bias: bool) -> ops.Weighted:
    """Quantise weights with a scale for each filter, and correct the bias for the mean error.

    `x` describes the input. The bias is rounded to int32, unless `float_bias` is set.
    """
    assert isinstance(op, ops.Conv | ops.ConvTranspose | ops.Dense)
    rows = op.filters.reshape(len(op.filters), -1)
    bias = np.zeros(len(rows)) if op.bias is None else op.bias.astype(np.float64)
    smallest_scales = np.maximum(np.abs(bias) / input_scale / _MAX_INTEGER_BIAS, 1e-12)
    scales = np.maximum(np.abs(rows).max(axis=1) / 127, smallest_scales).astype(np.float32)
    weight = (np.rint(rows / scales[:, None]) * scales[:, None]).reshape(op.filters.shape)
    if isinstance(op, ops.ConvTranspose):
        weight = np.ascontiguousarray(weight.swapaxes(0, 1))
    elif len(x.means) == op.weight.shape[1] * len(grouped_weight(op)):
        # The rounding bias was measured with the tensor's own scale, and holds for no other.
        has_own_scale = np.float32(input_scale) == x.quantiser.scale[0]
        rounded_means = x.means + x.rounding_bias if has_own_scale else x.means
        bias += _mean_output(op, x.means) - _mean_output(replace(op, weight=weight), rounded_means)
    if float_bias:
        kept_bias = bias.astype(np.float32) if bias.any() else None
        return replace(op, weight=weight, bias=kept_bias, scales=scales)
    unit = np.float32(input_scale) * scales
    rounded_bias = (np.rint(bias / unit) * unit).astype(np.float32)
    return replace(op, weight=weight, bias=rounded_bias, scales=scales)


def _mean_output(op: ops.Conv | ops.Dense, input_means: ops.Array) -> ops.Array:
    """Return the mean of each filter's sum of products, away from any padding."""
    weight = grouped_weight(op).sum(axis=3, dtype=np.float64)
    return np.einsum("gfc,gc->gf", weight, input_means.reshape(len(weight), -1)).ravel()
