"""Group layers into the units that one kernel computes.

A group is an optional head (a convolution, say) and the elementwise layers after it. They may
form any small graph, so an activation fuses however an exporter spelled it. Among them may be
transposes and reshapes that leave the head's pixels and channels in their order.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from engine.graph import ops
from engine.graph.graph import Graph, Node
from engine.graph.ops import Array, Op, Shape

MAX_EPILOGUE_LAYERS = 24
MAX_OPERANDS = 6
ELEMENTWISE = (ops.Unary, ops.Binary, ops.BatchNorm, ops.Quantize)
_ROUNDS_AT_ITS_END = (ops.Reduce, ops.MatMul, ops.Softmax)
VIEWS = (ops.Reshape, ops.Transpose)
_IDENTITY = ops.Unary("identity")


@dataclass(frozen=True)
class Group:
    """`op` turns `inputs` into `value`, and `epilogue` turn that into `output`.

    Without an `op`, `value` is the only input.
    """

    nodes: tuple[Node, ...]
    op: Op | None
    inputs: tuple[str, ...]
    value: str
    shape: Shape
    """Of `value`, to which all else broadcasts."""
    epilogue: tuple[Node, ...] = ()
    gain: Array | None = None
    """A folded factor for each filter. Packing applies it, so folding copies no weights."""
    axes: Mapping[str, int] = field(default_factory=dict)
    """After a `ChannelsLast` head: the channel axis of its members' outputs, and of the operands
    that have a value for each element."""

    @property
    def output(self) -> str:
        return self.nodes[-1].output

    @property
    def axis(self) -> int | None:
        """The channel axis of `value`."""
        return self.op.channel_axis(len(self.shape)) if self.op else None

    @property
    def operands(self) -> tuple[str, ...]:
        """What the epilogue read from outside the group."""
        inner = {self.value, *(link.output for link in self.epilogue)}
        names = (name for link in self.epilogue for name in link.inputs if name not in inner)
        return tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class FusedGraph:
    groups: tuple[Group, ...]
    constants: Mapping[str, Array]


def fuse(graph: Graph, keep: Collection[str] = (), enabled: bool = True) -> FusedGraph:
    """Group the graph's layers, leaving the tensors named in `keep` visible."""
    return _Fuser(graph, {*graph.outputs, *keep}, enabled).run()


class _Fuser:
    def __init__(self, graph: Graph, visible: set[str], enabled: bool) -> None:
        self.graph, self.visible, self.enabled = graph, visible, enabled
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
        # A group runs where its last layer stood: only there are all its operands ready.
        groups.sort(key=lambda group: self.position[group.nodes[-1].name])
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
        op, shapes = node.op, self.graph.shapes
        if not isinstance(op, ops.ChannelsLast):
            last = self._rounding(node)
            return Group((node, *last), op, node.inputs, node.output, shapes[node.output], last)
        axes = {node.output: op.channel_axis(len(shapes[node.output]))}
        followers, epilogue = self._followers(node, axes), []
        for follower in followers:
            for link in self._epilogue((follower,)):
                axis, names = axes[follower.output], []
                axes[link.output] = axis
                for name in link.inputs:
                    vector = self._per_channel(name, len(shapes[follower.output]), axis)
                    if vector is None:
                        axes.setdefault(name, axis)
                    else:  # Lined up with the head's own output.
                        name, after = f"{link.output}\0row", len(shapes[node.output]) - 1
                        self.constants[name] = vector.reshape(
                            -1, *[1] * (after - axes[node.output])
                        )
                    names.append(name)
                epilogue.append(replace(link, inputs=tuple(names)))
        members = (node, *followers)
        group = Group(members, op, node.inputs, node.output, shapes[node.output], tuple(epilogue))
        return self._absorbed(replace(group, axes=axes))

    def _rounding(self, node: Node) -> tuple[Node, ...]:
        """The one layer that a kernel for any strides can take on."""
        match self.readers[node.output]:
            case [Node(op=ops.Quantize() as op) as reader] if op.type.per_tensor:
                free = self.enabled and node.output not in self.visible
                return (reader,) if free and isinstance(node.op, _ROUNDS_AT_ITS_END) else ()
        return ()

    def _followers(self, first: Node, axes: dict[str, int]) -> tuple[Node, ...]:
        """The longest run of elementwise layers after `first` of which only the last is seen.

        `axes` is empty without a head, and else gains the channel axis of each member's output.
        """
        members, best, shapes = [first], 1, self.graph.shapes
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
        """A constant as a vector, if it varies along `axis` or not at all."""
        if name not in self.constants:
            return None
        value = self.constants[name]
        length = ((1,) * (rank - value.ndim) + value.shape)[axis]
        return value.ravel() if length == value.size else None

    def _epilogue(self, nodes: tuple[Node, ...]) -> tuple[Node, ...]:
        """The layers without batch norms and views."""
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

    def _absorbed(self, group: Group) -> Group:
        """Move leading products and sums with per-filter constants into the weights and bias."""
        op = group.op
        if not isinstance(op, ops.Conv | ops.Dense):
            return group
        rank, value, epilogue = len(group.shape), group.value, group.epilogue
        gain = np.ones(len(op.weight), np.float32)
        bias = np.zeros_like(gain) if op.bias is None else op.bias
        while epilogue and sum(link.inputs.count(value) for link in epilogue) == 1:
            link = epilogue[0]
            if link.op.kind == "identity":
                value, epilogue = link.output, epilogue[1:]
                continue
            if link.op.kind not in ("mul", "add"):
                break
            (other,) = (name for name in link.inputs if name != value)
            vector = self._per_channel(other, rank, op.channel_axis(rank))
            if vector is None:
                break
            if link.op.kind == "mul":
                gain, bias = gain * vector, bias * vector
            else:
                bias = bias + vector
            value, epilogue = link.output, epilogue[1:]
        folded = None if (gain == 1).all() else gain
        return replace(
            group, op=replace(op, bias=bias), value=value, epilogue=epilogue, gain=folded
        )

    def _is_padding_of_conv(self, node: Node) -> bool:
        op, readers = node.op, self.readers[node.output]
        return (
            self.enabled
            and isinstance(op, ops.Pad)
            and (op.mode, op.value, op.pads[:2]) == ("constant", 0, ((0, 0), (0, 0)))
            and node.output not in self.visible
            and len(readers) == 1
            and isinstance(readers[0].op, ops.Conv)
        )

    def _padded(self, group: Group, pad: Node) -> Group:
        assert isinstance(group.op, ops.Conv) and isinstance(pad.op, ops.Pad)
        (top, bottom), (left, right), old = *pad.op.pads[2:], group.op.window.pads
        pads = (old[0] + top, old[1] + left, old[2] + bottom, old[3] + right)
        op = replace(group.op, window=replace(group.op.window, pads=pads))
        return replace(group, nodes=(pad, *group.nodes), op=op, inputs=pad.inputs)


def _moved_axis(view: ops.Reshape | ops.Transpose, shape: Shape, axis: int) -> int | None:
    """Where a view puts the channels, if it leaves the pixels in their order."""
    if isinstance(view, ops.Transpose):
        pixels = [a for a in view.order if a != axis and shape[a] > 1]
        return view.order.index(axis) if pixels == sorted(pixels) else None
    before, target = math.prod(shape[:axis]), view.target
    places = (a for a, size in enumerate(target) if size == shape[axis])
    return next((a for a in places if math.prod(target[:a]) == before), None)
