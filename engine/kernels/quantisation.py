"""Lower the quantisation in an epilogue to operations that `epilogue.py` can write as OpenCL C.

An epilogue computes on real values in float. So the lowered layers dequantise each 8-bit input,
round wherever the graph has a `Quantize` layer, and end by producing the output's stored bytes.
"""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from engine.graph import Node
from engine.graph.ops import Array, Op, Quantize, Unary
from engine.graph.reference import compute
from engine.graph.types import TensorType
from engine.kernels.epilogue import EXPENSIVE_KINDS, Epilogue

_RANGES_OF_CLIPPING_KINDS = {
    "relu": (0.0, np.inf),
    "relu6": (0.0, 6.0),
    "identity": (-np.inf, np.inf),
}
_ROUNDING_BIAS = 1.5 * 2**23
"""Adding this leaves the nearest integer in a float's low bits. common.cl has the same constant."""


class Lowering:
    """Lowers one epilogue. Call `lower`, and then read the results from the attributes.

    Generated names start with a null character, so that they differ from all names in a graph.
    """

    def __init__(
        self,
        rank: int,
        channel_axis: int | None,
        scalars: Mapping[str, float] | None = None,
        bytes_only: bool = False,
    ) -> None:
        """`rank` and `channel_axis` describe the value with which the epilogue begins.

        `scalars` holds the operands that are single numbers. Give it only if the device gains by
        replacing expensive layers with a lookup table, which is computed from them. With
        `bytes_only`, it gains only if the table's entries are quantised values.
        """
        self.layers: list[Node] = []
        """The lowered layers, none of which is a `Quantize`."""
        self.constants: dict[str, Array] = {}
        """The scales, zero points and bounds that those layers read."""
        self.divisor: Array | None = None
        """The scales that the kernel must divide its result by; see `Task.divisor`."""
        self.lookup_table: list[float] = []
        self._rank = rank
        self._channel_axis = channel_axis
        self._scalars = scalars
        self._bytes_only = bytes_only
        self._numbers = itertools.count()

    def lower(
        self,
        value: str,
        layers: Sequence[Node],
        input_types: Mapping[str, TensorType],
        output_type: TensorType,
        kernel_divides: bool = False,
    ) -> None:
        """Lower the layers that follow the tensor named `value`.

        `input_types` has the types of that tensor and of the operands. With `kernel_divides`, the
        kernel is able to divide `value` by a scale at no cost.
        """
        only_copies = all(layer.op.kind == "identity" for layer in layers)
        if output_type.quantised and input_types.get(value) == output_type and only_copies:
            self._append("copy_quantised", value)
            return
        result = layers[-1].output if layers else value
        pending = _with_clips_folded(layers)
        if output_type.quantised and not (pending and _rounds_to(pending[-1].op, output_type)):
            pending.append(Node("", Quantize.to(output_type), (result,), f"{result}\0stored"))
        readers = Counter(name for layer in pending for name in layer.inputs)
        renamed = {
            name: self._append(
                "dequantise", name, self._constant(kind.zero), self._constant(kind.scale)
            )
            for name, kind in input_types.items()
            if kind.quantised
        }
        while pending:
            layer = pending.pop(0)
            op = layer.op
            inputs = tuple(renamed.get(name, name) for name in layer.inputs)
            if not isinstance(op, Quantize):
                self._append_float_layer(layer, inputs, readers)
                continue
            (scaled,) = inputs
            if kernel_divides and scaled == value and readers[value] == 1:
                self.divisor = op.scale
            else:
                scaled = self._append("mul", scaled, self._constant(1 / op.scale, op.axis))
            bounds = [self._constant(bound - op.zero, op.axis) for bound in (op.low, op.high)]
            if tabulated := self._tabulate(layer, pending):
                pending = pending[len(tabulated) :]
                stored = output_type if output_type.quantised and not pending else None
                last = tabulated[-1]
                renamed[last.output] = self._append_lookup(last.op, stored, scaled, *bounds)
            elif output_type.quantised and not pending:
                self._append("quantise", scaled, *bounds, self._constant(output_type.zero))
            else:
                rounded = self._append("round_clamped", scaled, *bounds)
                scale = self._constant(op.scale, op.axis)
                renamed[layer.output] = self._append("mul", rounded, scale)

    def _append_float_layer(
        self, layer: Node, inputs: tuple[str, ...], readers: Mapping[str, int]
    ) -> None:
        """Append a layer with these inputs. An add absorbs a product that nothing else reads."""
        products = (x for x in self.layers if x.op.kind == "mul" and x.output in inputs)
        product = next(products, None)
        if layer.op.kind == "add" and product:
            position = inputs.index(product.output)
            if readers[layer.inputs[position]] == 1:
                self.layers.remove(product)
                factors_and_addend = (*product.inputs, inputs[1 - position])
                self.layers.append(replace(layer, op=Unary("mad"), inputs=factors_and_addend))
                return
        self.layers.append(replace(layer, inputs=inputs))

    def _append_lookup(self, last: Op, stored: TensorType | None, *inputs: str) -> str:
        """Append the lookup of a run that ends in `last`, which may give the `stored` bytes."""
        real = np.array(self.lookup_table)
        if not self._bytes_only:
            if stored:
                self.lookup_table = (stored.quantise(real) + _ROUNDING_BIAS).tolist()
            return self._append("lookup", *inputs)
        assert isinstance(last, Quantize)
        kind = stored or last.type.unsigned
        self.lookup_table = kind.quantise(real).tolist()
        biased = self._append("byte_lookup", *inputs)
        if stored:
            return biased
        zero = self._constant([kind.zero[0] + _ROUNDING_BIAS])
        return self._append("dequantise", biased, zero, self._constant(kind.scale))

    def _tabulate(self, rounding: Node, following: Sequence[Node]) -> Sequence[Node]:
        """Try to replace the layers after a rounding by `lookup_table`. Return those replaced.

        A rounded value has at most 256 possibilities. The table covers the longest run of layers
        that depends on nothing else, provided that one of those layers is expensive.
        """
        op = rounding.op
        assert isinstance(op, Quantize)
        if self._scalars is None or self.lookup_table or not op.type.per_tensor:
            return ()
        values = {name: np.array(number, np.float32) for name, number in self._scalars.items()}
        quantised = np.arange(op.low, op.high + 1)
        values[rounding.output] = ((quantised - op.zero) * op.scale).astype(np.float32)
        covered: Sequence[Node] = ()
        for count, layer in enumerate(following, 1):
            per_channel = isinstance(layer.op, Quantize) and layer.op.scale.size > 1
            if per_channel or not values.keys() >= set(layer.inputs):
                break
            compute(layer, values)
            intermediate = values.keys() - self._scalars.keys() - {layer.output}
            gives_bytes = isinstance(layer.op, Quantize) and layer.op.type.per_tensor
            if self._bytes_only and not gives_bytes:
                continue
            if not any(intermediate.intersection(later.inputs) for later in following[count:]):
                covered = following[:count]
        if not any(layer.op.kind in EXPENSIVE_KINDS for layer in covered):
            return ()
        self.lookup_table = np.broadcast_to(values[covered[-1].output], len(quantised)).tolist()
        return covered

    def _append(self, kind: str, *inputs: str) -> str:
        """Append a generated layer, and return the name of its output."""
        output = f"\0layer {next(self._numbers)}"
        self.layers.append(Node("", Unary(kind), inputs, output))
        return output

    def _constant(self, values: Sequence[float] | Array, axis: int = 1) -> str:
        """Add one number, or one for each channel, to `constants`, and return its name."""
        array = np.asarray(values, np.float32)
        name = f"\0constant {len(self.constants)}"
        if (array == array[0]).all():
            self.constants[name] = array[:1]
        else:
            channel_axis = axis if self._channel_axis is None else self._channel_axis
            self.constants[name] = array.reshape(-1, *[1] * (self._rank - 1 - channel_axis))
        return name


def conversion(source: TensorType, destination: TensorType) -> Epilogue:
    """Return the epilogue of a copy between two types, neither with a scale for each channel."""
    lowering = Lowering(0, None)
    lowering.lower("x", (), {"x": source}, destination)
    scalars = {name: float(value.item()) for name, value in lowering.constants.items()}
    return Epilogue.of("x", lowering.layers, scalars)


def _rounds_to(op: Op, stored: TensorType) -> bool:
    """Say whether `op` quantises to values that the uint8 type `stored` holds exactly.

    Only the distance of the bounds from the zero point matters, so `op` may quantise to int8.
    """
    if not isinstance(op, Quantize) or tuple(op.scale.tolist()) != stored.scale:
        return False
    shift = np.array(stored.zero) - op.zero
    return bool((op.low + shift).min() >= 0 and (op.high + shift).max() <= 255)


def _with_clips_folded(layers: Sequence[Node]) -> list[Node]:
    """Fold each clip before a `Quantize` into its bounds, and drop each identity after one."""
    readers = Counter(name for layer in layers for name in layer.inputs)
    kept: list[Node] = []
    for layer in layers:
        while kept and layer.inputs == (kept[-1].output,) and readers[kept[-1].output] == 1:
            op = layer.op
            previous = kept[-1].op
            clip_range = _clip_range(previous)
            if op.kind == "identity" and isinstance(previous, Quantize):
                layer = replace(kept.pop(), output=layer.output)
            elif isinstance(op, Quantize) and op.scale.size == 1 and clip_range:
                bounds = op.unsaturated(np.array(clip_range)).clip(op.low, op.high)
                low, high = bounds.astype(int).tolist()
                narrower = replace(op, low=low, high=high)
                layer = replace(layer, op=narrower, inputs=kept.pop().inputs)
            else:
                break
        kept.append(layer)
    return kept


def _clip_range(op: Op) -> tuple[float, float] | None:
    """Return the range to which an operator limits its input, if that is all that it does."""
    if isinstance(op, Unary) and op.kind == "clip" and op.alpha <= op.beta:
        return op.alpha, op.beta
    return _RANGES_OF_CLIPPING_KINDS.get(op.kind)
