"""Group layers into the units that one kernel computes.

A group is an optional head (a convolution, say) and the elementwise layers after it. They may
form any small graph, so SiLU, Mish or GELU fuse however an exporter spelled them.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from engine.graph import ops
from engine.graph.graph import Graph, Node
from engine.graph.ops import Array, Op

MAX_LINKS = 24
MAX_OPERANDS = 6
ELEMENTWISE = (ops.Unary, ops.Binary, ops.BatchNorm)


@dataclass(frozen=True)
class Group:
    """`op` turns `inputs` into `value`, and `links` turn that into `output`.

    Without an `op`, `value` is the only input.
    """

    nodes: tuple[Node, ...]
    op: Op | None
    inputs: tuple[str, ...]
    value: str
    links: tuple[Node, ...] = ()
    gain: Array | None = None
    """A folded factor for each filter. Packing applies it, so folding copies no weights."""

    @property
    def output(self) -> str:
        return self.nodes[-1].output

    @property
    def operands(self) -> tuple[str, ...]:
        """What the links read from outside the group."""
        inner = {self.value, *(link.output for link in self.links)}
        names = (name for link in self.links for name in link.inputs if name not in inner)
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
            nodes = (node, *self._followers(node, None))
            value = max(node.inputs, key=lambda name: math.prod(self.graph.shapes[name]))
            return Group(nodes, None, (value,), value, self._links(nodes))
        if self._is_padding_of_conv(node):
            return self._padded(self._group(self.readers[node.output][0]), node)
        op = node.op
        followers = self._followers(node, op) if isinstance(op, ops.ChannelsLast) else ()
        group = Group((node, *followers), op, node.inputs, node.output, self._links(followers))
        return self._absorbed(group)

    def _followers(self, first: Node, head: ops.ChannelsLast | None) -> tuple[Node, ...]:
        """The longest run of elementwise layers after `first` of which only the last is seen."""
        members, best = [first], 1
        while self.enabled and len(members) <= MAX_LINKS and members[-1].output not in self.visible:
            waiting = self._outside_readers(members, members)
            node = min(waiting, key=lambda node: self.position[node.name], default=None)
            if node is None or not self._joins(node, members, head):
                break
            members.append(node)
            if not self._outside_readers(members[:-1], members):
                best = len(members)
        return tuple(members[1:best])

    def _outside_readers(self, writers: list[Node], members: list[Node]) -> list[Node]:
        return [r for node in writers for r in self.readers[node.output] if r not in members]

    def _joins(self, node: Node, members: list[Node], head: ops.ChannelsLast | None) -> bool:
        shapes = self.graph.shapes
        shape = shapes[members[0].output]
        if node.name in self.taken or not isinstance(node.op, ELEMENTWISE):
            return False
        outside = {name for member in (*members, node) for name in member.inputs}
        outside -= {member.output for member in members}
        tensors = [name for name in outside if math.prod(shapes[name]) > 1]
        if shapes[node.output] != shape or len(tensors) > MAX_OPERANDS:
            return False
        if head is None:
            return True
        axis = head.channel_axis(len(shape))
        if isinstance(node.op, ops.BatchNorm):
            return axis == 1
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

    def _links(self, nodes: tuple[Node, ...]) -> tuple[Node, ...]:
        """The layers as `Unary` and `Binary` alone."""
        links: list[Node] = []
        for node in nodes:
            if not isinstance(node.op, ops.BatchNorm):
                links.append(node)
                continue
            factor, shift, scaled = (f"{node.output}\0{part}" for part in ("*", "+", "scaled"))
            trailing = (1,) * (len(self.graph.shapes[node.output]) - 2)
            for name, value in zip((factor, shift), node.op.affine(), strict=True):
                self.constants[name] = value.reshape(-1, *trailing)
            links.append(Node(node.name, ops.Binary("mul"), (node.inputs[0], factor), scaled))
            links.append(Node(node.name, ops.Binary("add"), (scaled, shift), node.output))
        return tuple(links)

    def _absorbed(self, group: Group) -> Group:
        """Move leading products and sums with per-filter constants into the weights and bias."""
        op = group.op
        if not isinstance(op, ops.Conv | ops.Dense):
            return group
        rank, value, links = len(self.graph.shapes[group.value]), group.value, group.links
        gain = np.ones(len(op.weight), np.float32)
        bias = np.zeros_like(gain) if op.bias is None else op.bias
        while links and sum(link.inputs.count(value) for link in links) == 1:
            link = links[0]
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
            value, links = link.output, links[1:]
        folded = None if (gain == 1).all() else gain
        return replace(group, op=replace(op, bias=bias), value=value, links=links, gain=folded)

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
