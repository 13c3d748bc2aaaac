"""Group layers into the units that one kernel computes.

A group is an optional main operator, such as a convolution, and an epilogue of the elementwise
layers after it. The epilogue may be any small graph, so an activation is fused however its exporter
wrote it. It may include transposes and reshapes that keep the pixels and channels in order.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from engine.graph import ops
from engine.graph.graph import Graph, Node
from engine.graph.ops import Array, Op, Shape
from engine.graph.types import FLOAT

MAX_EPILOGUE_LAYERS = 24
MAX_OPERANDS = 6
ELEMENTWISE = (ops.Unary, ops.Binary, ops.BatchNorm, ops.Quantize)
_CAN_QUANTISE_RESULT = (ops.Reduce, ops.MatMul, ops.Softmax)
"""These operators have no epilogue, but their kernels can quantise their result."""
VIEWS = (ops.Reshape, ops.Transpose)
_IDENTITY = ops.Unary("identity")


@dataclass(frozen=True)
class Group:
    """Layers that one kernel computes: `op` turns `inputs` into `value`, and `epilogue` follows.

    A group without an `op` is only an epilogue, and `value` is its first input.
    """

    nodes: tuple[Node, ...]
    op: Op | None
    inputs: tuple[str, ...]
    value: str
    shape: Shape
    """The shape of `value`, to which all operands broadcast."""
    epilogue: tuple[Node, ...] = ()
    gain: Array | None = None
    """A factor for each filter. It is applied when the weights are packed, which saves a copy."""
    axes: Mapping[str, int] = field(default_factory=dict)
    """After a `ChannelsLast` operator, the channel axis of each output and full-sized operand."""

    @property
    def output(self) -> str:
        return self.nodes[-1].output

    @property
    def axis(self) -> int | None:
        """The channel axis of `value`."""
        return self.op.channel_axis(len(self.shape)) if self.op else None

    @property
    def operands(self) -> tuple[str, ...]:
        """The tensors that the epilogue reads from outside the group."""
        inner = {self.value, *(layer.output for layer in self.epilogue)}
        names = (name for layer in self.epilogue for name in layer.inputs if name not in inner)
        return tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class FusedGraph:
    groups: tuple[Group, ...]
    constants: Mapping[str, Array]


def fuse(graph: Graph, keep: Collection[str] = (), enabled: bool = True) -> FusedGraph:
    """Group the graph's layers. The tensors named in `keep` remain outputs of their groups."""
    return _Fuser(graph, {*graph.outputs, *keep}, enabled).run()


class _Fuser:
    def __init__(self, graph: Graph, visible: set[str], enabled: bool) -> None:
        self.graph = graph
        self.visible = visible
        self.enabled = enabled
        self.constants = dict(graph.constants)
        self.position = {node.name: index for index, node in enumerate(graph.nodes)}
        self.taken: set[str] = set()
        self.readers: dict[str, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for name in node.inputs:
                self.readers[name].append(node)

    def run(self) -> FusedGraph:
        groups = []
        for node in self.graph.nodes:
            if node.name not in self.taken:
                groups.append(self._group(node))
                self.taken.update(member.name for member in groups[-1].nodes)
        # A group runs in the position of its last layer, where all its operands are ready.
        groups.sort(key=lambda group: self.position[group.nodes[-1].name])
        if self.enabled:
            groups = self._without_channel_padding(groups)
        return FusedGraph(tuple(groups), self.constants)

    def _group(self, node: Node) -> Group:
        if isinstance(node.op, ELEMENTWISE):
            nodes = (node, *self._followers(node, {}))
            value = max(node.inputs, key=lambda name: math.prod(self.graph.shapes[name]))
            return Group(
                nodes, None, (value,), value, self.graph.shapes[node.output], self._epilogue(nodes)
            )
        if self._is_padding_of_conv(node):
            return self._padded(self._group(self.readers[node.output][0]), node)
        op = node.op
        shapes = self.graph.shapes
        if not isinstance(op, ops.ChannelsLast):
            last = self._final_quantisation(node)
            return Group((node, *last), op, node.inputs, node.output, shapes[node.output], last)
        axes = {node.output: op.channel_axis(len(shapes[node.output]))}
        followers = self._followers(node, axes)
        epilogue = []
        for follower in followers:
            for layer in self._epilogue((follower,)):
                axis = axes[follower.output]
                names = []
                axes[layer.output] = axis
                for name in layer.inputs:
                    vector = self._per_channel(name, len(shapes[follower.output]), axis)
                    if vector is None:
                        axes.setdefault(name, axis)
                    else:  # It must broadcast against the main operator's output.
                        name = f"{layer.output}\0row"
                        after = len(shapes[node.output]) - 1
                        self.constants[name] = vector.reshape(
                            -1, *[1] * (after - axes[node.output])
                        )
                    names.append(name)
                epilogue.append(replace(layer, inputs=tuple(names)))
        members = (node, *followers)
        group = Group(members, op, node.inputs, node.output, shapes[node.output], tuple(epilogue))
        return self._with_folded_constants(replace(group, axes=axes))

    def _final_quantisation(self, node: Node) -> tuple[Node, ...]:
        """Return the `Quantize` layer that a kernel without an epilogue can take on, if any."""
        match self.readers[node.output]:
            case [Node(op=ops.Quantize() as op) as reader] if op.type.per_tensor:
                free = self.enabled and node.output not in self.visible
                return (reader,) if free and isinstance(node.op, _CAN_QUANTISE_RESULT) else ()
        return ()

    def _followers(self, first: Node, axes: dict[str, int]) -> tuple[Node, ...]:
        """Return the longest run of elementwise layers after `first` that hides no needed tensor.

        `axes` is empty if the group has no main operator. Otherwise the channel axis of each
        layer's output is added to it.
        """
        members = [first]
        best = 1
        shapes = self.graph.shapes
        while (
            self.enabled
            and len(members) <= MAX_EPILOGUE_LAYERS
            and members[-1].output not in self.visible
        ):
            waiting = self._outside_readers(members, members)
            node = min(waiting, key=lambda node: self.position[node.name], default=None)
            if node is None:
                break
            last = members[-1].output
            axis = axes.get(last)
            if isinstance(node.op, VIEWS):
                axis = None if axis is None else _moved_axis(node.op, shapes[last], axis)
                if axis is None or len(waiting) > 1:
                    break
            elif self._joins(node, members, axis):
                if axis is not None and any(axes.setdefault(x, axis) != axis for x in node.inputs):
                    break
            else:
                break
            members.append(node)
            axes |= {} if axis is None else {node.output: axis}
            if not (isinstance(node.op, VIEWS) or self._outside_readers(members[:-1], members)):
                best = len(members)
        return tuple(members[1:best])

    def _outside_readers(self, writers: list[Node], members: list[Node]) -> list[Node]:
        return [r for node in writers for r in self.readers[node.output] if r not in members]

    def _joins(self, node: Node, members: list[Node], axis: int | None) -> bool:
        """Return whether a layer can be added to a group's epilogue."""
        shapes = self.graph.shapes
        shape = shapes[members[-1].output]
        if node.name in self.taken or not isinstance(node.op, ELEMENTWISE):
            return False
        outside = {name for member in (*members, node) for name in member.inputs}
        outside -= {member.output for member in members}
        tensors = [name for name in outside if math.prod(shapes[name]) > 1]
        if shapes[node.output] != shape or len(tensors) > MAX_OPERANDS:
            return False
        if axis is None:
            return True
        if isinstance(node.op, ops.BatchNorm):
            return axis == 1
        if isinstance(node.op, ops.Quantize):
            return node.op.scale.size == 1 or node.op.axis == axis
        if any(self.graph.type(name).per_channel for name in node.inputs) and axis != 1:
            return False
        return all(
            shapes[name] == shape or self._per_channel(name, len(shape), axis) is not None
            for name in node.inputs
        )

    def _per_channel(self, name: str, rank: int, axis: int) -> Array | None:
        """Return a constant as a vector, if it varies only along `axis`."""
        if name not in self.constants:
            return None
        value = self.constants[name]
        length = ((1,) * (rank - value.ndim) + value.shape)[axis]
        return value.ravel() if length == value.size else None

    def _epilogue(self, nodes: tuple[Node, ...]) -> tuple[Node, ...]:
        """Rewrite layers for an epilogue: batch norms become arithmetic, and views identities."""
        epilogue: list[Node] = []
        for node in nodes:
            if not isinstance(node.op, ops.BatchNorm):
                epilogue.append(replace(node, op=_IDENTITY) if isinstance(node.op, VIEWS) else node)
                continue
            factor, shift, scaled = (f"{node.output}\0{part}" for part in ("*", "+", "scaled"))
            trailing = (1,) * (len(self.graph.shapes[node.output]) - 2)
            for name, value in zip((factor, shift), node.op.affine(), strict=True):
                self.constants[name] = value.reshape(-1, *trailing)
            epilogue.append(Node(node.name, ops.Binary("mul"), (node.inputs[0], factor), scaled))
            epilogue.append(Node(node.name, ops.Binary("add"), (scaled, shift), node.output))
        return tuple(epilogue)

    def _with_folded_constants(self, group: Group) -> Group:
        """Fold the epilogue's first per-filter products and sums into the weights and the bias."""
        op = group.op
        if not isinstance(op, ops.Conv | ops.Dense):
            return group
        rank = len(group.shape)
        value = group.value
        epilogue = group.epilogue
        gain = np.ones(len(op.weight), np.float32)
        bias = np.zeros_like(gain) if op.bias is None else op.bias
        while epilogue and sum(layer.inputs.count(value) for layer in epilogue) == 1:
            layer = epilogue[0]
            if layer.op.kind == "identity":
                value = layer.output
                epilogue = epilogue[1:]
                continue
            if layer.op.kind not in ("mul", "add"):
                break
            (other,) = (name for name in layer.inputs if name != value)
            vector = self._per_channel(other, rank, op.channel_axis(rank))
            if vector is None:
                break
            if layer.op.kind == "mul":
                gain = gain * vector
                bias = bias * vector
            else:
                bias = bias + vector
            value = layer.output
            epilogue = epilogue[1:]
        folded = None if (gain == 1).all() else gain
        return replace(
            group, op=replace(op, bias=bias), value=value, epilogue=epilogue, gain=folded
        )

    def _without_channel_padding(self, groups: list[Group]) -> list[Group]:
        """Merge each layer that appends zero channels to an operand into the operand's reader.

        MediaPipe's networks widen their shortcuts so. The epilogue reads the narrow tensor as if
        it had all channels, and replaces what lies past its own with zeros.
        """
        position = {node.name: index for index, group in enumerate(groups) for node in group.nodes}
        result: list[Group | None] = [*groups]
        for index, (pad, *_) in enumerate(group.nodes for group in groups):
            readers = self.readers[pad.output]
            if not (self._appends_zero_channels(pad) and len(readers) == 1):
                continue
            (narrow,) = pad.inputs
            place = position[readers[0].name]
            reader = result[place]
            if not reader or pad.output in reader.inputs or reader.axes.get(pad.output) != 1:
                continue
            same_axes = reader.axis == 1 and reader.shape == self.graph.shapes[pad.output]
            if not same_axes or narrow in reader.operands or len(reader.operands) >= MAX_OPERANDS:
                continue
            mask = f"{pad.output}\0mask"
            is_real = np.arange(reader.shape[1]) < self.graph.shapes[narrow][1]
            self.constants[mask] = is_real.astype(np.float32).reshape(-1, 1, 1)
            masking = Node(pad.name, ops.Binary("keep"), (narrow, mask), pad.output)
            result[index] = None
            result[place] = replace(
                reader,
                nodes=(pad, *reader.nodes),
                epilogue=(masking, *reader.epilogue),
                axes={**reader.axes, narrow: 1},
            )
        return [group for group in result if group]

    def _appends_zero_channels(self, node: Node) -> bool:
        op = node.op
        if not isinstance(op, ops.Pad) or (op.mode, op.value, len(op.pads)) != ("constant", 0, 4):
            return False
        (narrow,) = node.inputs
        return (
            op.pads[1][0] == 0 < op.pads[1][1]
            and not any(any(pair) for pair in (op.pads[0], *op.pads[2:]))
            and node.output not in self.visible
            and narrow not in self.constants
            and self.graph.shapes[narrow][1] > 1
            and self.graph.type(narrow) == FLOAT
        )

    def _is_padding_of_conv(self, node: Node) -> bool:
        op = node.op
        readers = self.readers[node.output]
        return (
            self.enabled
            and isinstance(op, ops.Pad)
            and op.adds_zeros_around_image
            and node.output not in self.visible
            and len(readers) == 1
            and isinstance(readers[0].op, ops.Conv)
        )

    def _padded(self, group: Group, pad: Node) -> Group:
        """Merge a zero padding layer into the convolution that reads it."""
        assert isinstance(group.op, ops.Conv) and isinstance(pad.op, ops.Pad)
        op = replace(group.op, window=group.op.window.padded(*pad.op.pads[2:]))
        return replace(group, nodes=(pad, *group.nodes), op=op, inputs=pad.inputs)


def _moved_axis(view: ops.Reshape | ops.Transpose, shape: Shape, axis: int) -> int | None:
    """Return the axis to which a view moves the channels, or None if it reorders the pixels."""
    if isinstance(view, ops.Transpose):
        pixels = [a for a in view.order if a != axis and shape[a] > 1]
        return view.order.index(axis) if pixels == sorted(pixels) else None
    before = math.prod(shape[:axis])
    target = view.target
    places = (a for a, size in enumerate(target) if size == shape[axis])
    return next((a for a in places if math.prod(target[:a]) == before), None)
