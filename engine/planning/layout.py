"""Decide where every tensor lies, which layers are mere views, and where a copy is needed."""

import math
from dataclasses import replace
from itertools import count
from typing import cast

from engine.graph import Graph, ops
from engine.graph.ops import Array, Shape, is_dynamic
from engine.graph.passes.fusion import VIEWS, FusedGraph, Group
from engine.graph.passes.precision import exact_tensors
from engine.graph.passes.quantised import multiplies_integers, reads_quantised_values
from engine.graph.types import FLOAT, INT32, TensorType
from engine.kernels import families
from engine.kernels.conv.convolution import reads_planes
from engine.kernels.epilogue import Epilogue
from engine.kernels.quantisation import Spelling
from engine.kernels.resize import PLANAR
from engine.kernels.target import Target
from engine.kernels.task import Task
from engine.kernels.tensor import WIDEST_VECTOR, Storage, Tensor
from engine.planning.concats import places_in_concats, places_in_outputs
from engine.planning.pins import Pins
from engine.planning.plan import Placed

PLAIN = -1
"""In place of an axis: the model's own order, without padding."""

_TAKE_VECTORS = (ops.ChannelsLast, ops.MatMul, ops.Attention)


class Layout:
    """Walks the fused graph once, and leaves its findings in the public attributes."""

    def __init__(
        self,
        graph: Graph,
        fused: FusedGraph,
        target: Target,
        views: bool,
        input_storage: Storage,
        pins: Pins,
    ) -> None:
        self.steps: list[Placed] = []
        self.constants: dict[str, Array] = {}
        self.tensors: dict[str, Tensor] = {}
        self._graph, self._fused, self._target, self._allow_views = graph, fused, target, views
        self._numbers, self._pins = count(), pins
        self._copies: dict[tuple[str, int | None, bool], Tensor] = {}
        self._in_concats = places_in_concats(graph, fused, target.lanes) if views else {}
        self._writers = {name: node.name for node in graph.nodes for name in node.outputs}
        custom = (node for node in graph.nodes if isinstance(node.op, ops.Custom))
        self._floats = {*graph.outputs, *(name for node in custom for name in node.inputs)}
        """Made as float32, though a copy for a later layer need not be."""
        self._exact = exact_tensors(graph) if target.storage == "half" else set()
        heavy = (node for node in graph.nodes if isinstance(node.op, _TAKE_VECTORS))
        self._multiplied = {name for node in heavy for name in node.inputs}
        self._coded = self._find_coded()
        self._preferred_axes = self._find_preferred_axes()
        wanted = {name for name, axis in self._preferred_axes.items() if axis != PLAIN}
        wanted |= {*self._in_concats, *(whole for whole, _ in self._in_concats.values())}
        self._in_outputs = places_in_outputs(graph, fused, wanted) if views else {}
        self._places: dict[str, Tensor] = {}
        """Of the concats and reshapes that something was written into before their turn."""
        for name in graph.inputs:
            kind = graph.type(name)
            storage = {"uint8": "uchar", "int8": "char"}.get(kind.dtype, input_storage)
            plain = Tensor.packed(self._buffer(), cast(Storage, storage), graph.shapes[name])
            self.tensors[name] = replace(plain, value_type=kind if kind.quantised else FLOAT)
        for group in fused.groups:
            place = self._place_custom if isinstance(group.op, ops.Custom) else self._place
            place(group)
        self.outputs = [self._readable(name) for name in graph.outputs]

    def _find_coded(self) -> set[str]:
        """The 8-bit tensors that are stored so. One that no reader takes so is made as floats."""
        taken = {
            name
            for group in self._fused.groups
            for name in (*group.operands, *group.inputs * self._reads_codes(group))
        }
        return {name for name in taken - self._floats if self._graph.type(name).quantised}

    def _reads_codes(self, group: Group) -> bool:
        return reads_quantised_values(group.op, [*map(self._graph.type, group.inputs)])

    def _is_integer(self, group: Group) -> bool:
        return multiplies_integers(group.op, [*map(self._graph.type, group.inputs)])

    def _reads_planes(self, group: Group) -> bool:
        bytes_as_they_lie = self._target.cpu and not is_dynamic(group.op)
        return reads_planes(group.op) and (bytes_as_they_lie or not self._is_integer(group))

    def _input_axis(self, group: Group, index: int) -> int | None:
        """The axis along which an input must lie in whole vectors; None if any strides will do."""
        op, rank = group.op, len(self._shape(group.inputs[index]))
        if isinstance(op, ops.MatMul):
            return rank - 1 if index else None
        if isinstance(op, ops.Attention):
            return (rank - 1, rank - 2, rank - 1, None)[index]
        return op.channel_axis(rank) if op and not (index or self._reads_planes(group)) else None

    def _find_preferred_axes(self) -> dict[str, int]:
        """The layout that each tensor's readers would like, so that no copy is made twice."""
        shapes, preferred = self._graph.shapes, dict.fromkeys(self._graph.outputs, PLAIN)
        for group in reversed(self._fused.groups):
            rank, axis_after = len(shapes[group.output]), preferred.get(group.output)
            same_axes = not any(isinstance(node.op, VIEWS) for node in group.nodes)
            for index, name in enumerate(group.inputs):
                axis = self._input_axis(group, index)
                if axis is not None:
                    preferred[name] = axis
                elif isinstance(group.op, ops.Transpose) and axis_after not in (None, PLAIN):
                    preferred.setdefault(name, group.op.order[axis_after or 0])
                elif self._reads_planes(group) or isinstance(group.op, ops.Custom):
                    preferred.setdefault(name, PLAIN)
                elif (
                    axis_after is not None
                    and axis_after != PLAIN
                    and len(shapes[name]) == rank
                    and same_axes
                ):
                    preferred.setdefault(name, axis_after)
        return preferred

    def _place(self, group: Group) -> None:
        op, shape = group.op, self._graph.shapes[group.output]
        evenly, integer = not isinstance(op, ops.Attention), self._is_integer(group)
        codes = None if self._reads_codes(group) else False
        codes = True if integer and codes is None else codes
        sources = tuple(
            self._tensor(name, self._input_axis(group, index), evenly, codes)
            for index, name in enumerate(group.inputs)
        )
        inputs = dict(zip(group.inputs, sources, strict=True))
        view = _view(group, sources[0])
        if view and self._allow_views:
            self.tensors[group.output] = view
            return

        axis = None if self._makes_planes(group) else group.axes.get(group.output)
        for name in group.operands:
            if name not in self._fused.constants:
                inputs[name] = self._tensor(name, group.axes.get(name))
        result = self._allocate(group.output, axis, view or sources[0])
        if not view and isinstance(op, ops.Reshape) and not result.reshape(sources[0].shape):
            plain = Tensor.packed(self._buffer(), result.storage, shape)
            result = replace(plain, value_type=result.value_type)
        self.tensors[group.output] = result
        epilogue, divisor = self._chain(
            group, FLOAT if integer else sources[0].value_type, result.value_type
        )
        more = {name: self._allocate(name, None, None) for name in group.nodes[-1].more_outputs}
        self.tensors |= more
        task = Task(
            self._target, op, sources, self._as_head(group, result, axis), epilogue, group.gain,
            more_outputs=tuple(more.values()), tight=group.output in self._in_outputs,
            divisor=divisor,
        )  # fmt: skip
        if view:
            task = replace(task, op=None, inputs=(view,))
        elif isinstance(op, ops.Reshape):
            task = replace(task, op=None, output=result.reshape(sources[0].shape) or result)
        elif isinstance(op, ops.Concat) and not families.candidates(task)[0].launches:
            return  # Every part was written in its place.

        head = max(group.nodes, key=lambda node: isinstance(node.op, ops.Weighted))
        nodes = tuple(source for node in group.nodes for source in node.sources)
        placed = Placed(head.name, head.op.kind, nodes, inputs, group.output, result, task)
        self.steps.append(placed)

    def _chain(
        self, group: Group, value: TensorType, output: TensorType
    ) -> tuple[Epilogue, Array | None]:
        """`value` is the coding of what the head gives. With the task's divisor."""
        if isinstance(group.op, ops.Concat):  # Each part has its own.
            return Epilogue(), None
        operands = {name: self._operand(group, name) for name in group.operands}
        codings = {name: t.value_type for name, t in operands.items() if isinstance(t, Tensor)}
        numbers = {name: x for name, x in operands.items() if not isinstance(x, Tensor)}
        known = numbers if self._target.cpu and self._target.lanes <= 8 else None
        divides = self._is_integer(group) and not isinstance(group.op, ops.ConvTranspose)
        spelling = Spelling(len(group.shape), group.axis, known=known).spell(
            group.value, group.epilogue, {group.value: value, **codings}, output, divides
        )
        for name, vector in spelling.constants.items():
            operands[name] = (
                float(vector.item())
                if vector.size == 1
                else self._constant(vector).expand(group.shape)
            )
        return Epilogue.of(group.value, spelling.links, operands, spelling.table), spelling.divisor

    def _place_custom(self, group: Group) -> None:
        inputs, (node,) = {name: self._plain(name) for name in group.inputs}, group.nodes
        result = Tensor.packed(self._buffer(), "float", self._graph.shapes[node.output])
        self.tensors[node.output] = result
        task = Task(self._target, node.op, tuple(inputs[name] for name in group.inputs), result)
        self.steps.append(Placed(node.name, "custom", (node,), inputs, node.output, result, task))

    def _allocate(self, name: str, axis: int | None, like: Tensor | None) -> Tensor:
        """A place for a step's output: in whole vectors along `axis`, or as suits its readers."""
        if name in self.tensors:
            return self.tensors[name]
        if name in self._places:
            return self._places[name]
        if place := self._place_in_output(name):
            return place
        if name in self._in_concats:
            whole, start = self._in_concats[name]
            self.tensors[whole] = self._allocate(whole, 1, None)
            return self.tensors[whole].part(1, start, self._shape(name)[1])
        storage = "float" if name in self._floats else self._storage(name)
        return self._new(name, storage, name in self._coded, axis, like)

    def _new(
        self, name: str, storage: Storage, coded: bool, axis: int | None, like: Tensor | None
    ) -> Tensor:
        shape, lanes = self._shape(name), self._target.lanes
        storage, coding = ("uchar", self._graph.type(name).unsigned) if coded else (storage, FLOAT)
        axis = self._preferred_axes.get(name) if axis is None else axis
        if axis is None and like and len(like.shape) == len(shape) > 0:
            padded = like.shape[like.order[-1]] > 1 and like.aligned(like.order[-1], lanes)
            order, lanes = like.order, lanes if padded else 1
        elif axis is None or axis == PLAIN:
            order, lanes = [], 1
        else:
            order = [*(other for other in range(len(shape)) if other != axis), axis]
        if coded and lanes > 1 and not self._target.cpu and shape[order[-1]] > 8:
            lanes = WIDEST_VECTOR  # One load of a GPU's.
        return replace(
            Tensor.packed(self._buffer(), storage, shape, order, lanes), value_type=coding
        )

    def _place_in_output(self, name: str) -> Tensor | None:
        if not (reader := self._in_outputs.get(name)):
            return None
        shapes = self._graph.shapes
        if reader.output not in self._places:
            plain = Tensor.packed(self._buffer(), "float", shapes[reader.output])
            self._places[reader.output] = self._place_in_output(reader.output) or plain
        whole = self._places[reader.output]
        if isinstance(reader.op, ops.Transpose):
            return whole.transpose([reader.op.order.index(a) for a in range(len(whole.shape))])
        if not isinstance(reader.op, ops.Concat):
            return whole.reshape(shapes[name])
        axis, before = reader.op.axis, reader.inputs[: reader.inputs.index(name)]
        return whole.part(axis, sum(shapes[x][axis] for x in before), shapes[name][axis])

    def _makes_planes(self, group: Group) -> bool:
        """A resize into an output can write it as the host takes it."""
        alone = isinstance(group.op, ops.Resize) and len(group.nodes) == 1 and self._allow_views
        plain = self._preferred_axes.get(group.output) == PLAIN
        pin = self._pins.get(group.nodes[0].name)
        wanted = not pin or pin.family == PLANAR
        return alone and plain and wanted and group.output not in self._in_concats

    def _as_head(self, group: Group, tensor: Tensor, axis: int | None) -> Tensor:
        """An operand or the output, in the shape that the group's head gives its own output."""
        if axis is None or (tensor.shape, axis) == (group.shape, group.axis):
            return tensor
        return tensor.with_pixels(axis, group.shape, group.axis or 0)

    def _operand(self, group: Group, name: str) -> Tensor | float:
        constant = self._fused.constants.get(name)
        if constant is not None and constant.size == 1:
            return float(constant.item())
        if name in group.axes:
            return self._as_head(group, self._tensor(name, group.axes[name]), group.axes[name])
        return self._tensor(name, None).expand(group.shape)

    def _tensor(
        self, name: str, axis: int | None, evenly: bool = True, codes: bool | None = None
    ) -> Tensor:
        """Where `name` lies, after a copy if it is not in whole vectors along `axis`.

        With `evenly`, those runs must also lie at one distance from each other. `codes` says
        whether it must be in 8 bits or in real values, if that matters.
        """
        if name not in self.tensors:
            self.tensors[name] = self._constant(self._fused.constants[name])
        tensor, lanes = self.tensors[name], self._target.lanes
        coded = tensor.quantised if codes is None else codes
        lies_well = axis is None or (
            tensor.aligned(axis, lanes)
            and (tensor.pitch(axis) is not None or not evenly)
            and tensor.storage not in ("int", "char")
        )
        if lies_well and coded == tensor.quantised:
            return tensor
        if (name, axis, coded) not in self._copies:
            copy = self._new(name, self._storage(name), coded, axis, tensor)
            self._copies[name, axis, coded] = self._copy(name, copy)
        return self._copies[name, axis, coded]

    def _constant(self, values: Array) -> Tensor:
        tensor = Tensor.packed(self._buffer(), "float", values.shape)
        self.constants[tensor.buffer] = values
        return tensor

    def _plain(self, name: str) -> Tensor:
        """As a custom kernel takes it: floats in the model's own order, from the buffer's start."""
        tensor = self._tensor(name, None)
        plain = Tensor.packed(tensor.buffer, "float", tensor.shape)
        if tensor.expand(tensor.shape) == plain.expand(plain.shape):
            return tensor
        if (key := (name, PLAIN, False)) not in self._copies:
            self._copies[key] = self._copy(name, replace(plain, buffer=self._buffer()))
        return self._copies[key]

    def _readable(self, name: str) -> Tensor:
        """An output that the host can take row by row, from a buffer that holds little else."""
        tensor = self._tensor(name, None)
        rows = [
            stride for size, stride in zip(tensor.shape, tensor.strides, strict=True) if size > 1
        ]
        compact = tensor.buffer_bytes <= 2 * math.prod(tensor.shape) * tensor.itemsize + 4096
        if (
            rows[-1:] in ([], [1])
            and compact
            and not (tensor.quantised or tensor.buffer in self.constants)
        ):
            return tensor
        return self._copy(name, Tensor.packed(self._buffer(), "float", tensor.shape))

    def _copy(self, name: str, place: Tensor) -> Tensor:
        source, shape = self.tensors[name], place.shape
        kind = ("layout", "dequantize", "quantize", "layout")[
            source.quantised + 2 * place.quantised
        ]
        epilogue, _ = self._chain(
            Group((), None, (name,), name, shape), source.value_type, place.value_type
        )
        task, title = (
            Task(self._target, None, (source,), place, epilogue),
            f"{self._writers.get(name, name)} ({kind})",
        )
        self.steps.append(Placed(title, kind, (), {name: source}, name, place, task))
        return place

    def _storage(self, name: str) -> Storage:
        if self._graph.type(name) == INT32 and name not in self._multiplied:
            return "int"
        return "float" if name in self._exact else self._target.storage

    def _shape(self, name: str) -> Shape:
        constant = self._fused.constants.get(name)
        return self._graph.shapes[name] if constant is None else constant.shape

    def _buffer(self) -> str:
        return f"tensor {next(self._numbers)}"


def _view(group: Group, x: Tensor) -> Tensor | None:
    """The group's output as another look at its input, if that is all it is."""
    match group.op:
        case ops.Reshape(target):
            return x.reshape(target)
        case ops.Transpose(order):
            return x.transpose(order)
        case ops.Slice(ranges):
            return x.slice(ranges)
        case ops.Expand(target):
            return x.expand(target)
        case None if all(link.op.kind == "identity" for link in group.epilogue):
            return x
    return None
