"""Tools for the pattern passes: look back through a graph, and replace the layers that match."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from engine.graph.graph import Graph, Node
from engine.graph.ops import Op, Weighted


class Matcher:
    """Walks back from a tensor to the layers that compute it, and records those that it matches."""

    def __init__(
        self, graph: Graph, makers: dict[str, Node], shared: Collection[str], last: Node
    ) -> None:
        self.graph = graph
        self.makers = makers
        self.nodes = [last]
        self.shared = shared
        """The tensors that more than one layer reads."""

    def through(self, name: str, *kinds: str) -> Node | None:
        """Match the layer that writes a tensor, if it is of one of these kinds."""
        node = self.makers.get(name)
        if node is None or node.op.kind not in kinds:
            return None
        self.nodes.append(node)
        return node

    def number(self, name: str) -> float | None:
        """Return a tensor's value if it is a constant with one element."""
        constant = self.graph.constants.get(name)
        return None if constant is None or constant.size > 1 else float(constant.item())

    def factors(self, node: Node, most: int = 4) -> tuple[list[str], float]:
        """Match a nested product, and return its tensors and its constant factor."""
        if node.op.kind == "div":
            divisor = self.number(node.inputs[1])
            names, number = (node.inputs[:1], 1 / divisor) if divisor else ((), 0.0)
        else:
            names = node.inputs
            number = 1.0
        tensors: list[str] = []
        for name in names:
            maker = self.makers.get(name)
            if (own := self.number(name)) is not None:
                number *= own
            elif most and maker and maker.op.kind in ("mul", "div") and name not in self.shared:
                self.nodes.append(maker)
                inner, own = self.factors(maker, most - 1)
                tensors = tensors + inner
                number = number * own
            else:
                tensors.append(name)
        return tensors, number

    def with_number(self, name: str, *kinds: str) -> tuple[str, float] | None:
        """Match a sum, product or quotient with a number, and return the tensor and the number.

        A divisor is returned as its reciprocal.
        """
        node = self.makers.get(name)
        if node is None or node.op.kind not in kinds:
            return None
        for other, constant in (
            [node.inputs] if node.op.kind in ("div", "pow") else both_orders(node)
        ):
            number = self.number(constant)
            if number and self.graph.shapes[other] == self.graph.shapes[name]:
                self.nodes.append(node)
                return other, 1 / number if node.op.kind == "div" else number
        return None


def both_orders(node: Node) -> Iterator[tuple[str, str]]:
    """Yield the two inputs of a commutative layer in both orders."""
    a, b = node.inputs
    yield from ((a, b), (b, a))


Pattern = Callable[[Matcher, Node], tuple[Op, Sequence[str]] | None]
"""Takes a layer that may end a pattern, and returns the pattern's operator and its inputs."""


def replace_all(
    graph: Graph, pattern: Pattern, visible: Collection[str], fixed: Collection[str]
) -> Graph:
    """Replace each match of a pattern with one layer.

    A match is left alone if one of its inner tensors is `visible` or is read by another layer, or
    if one of its layers is `fixed`.
    """
    makers = {node.output: node for node in graph.nodes}
    position = {node.name: index for index, node in enumerate(graph.nodes)}
    readers: dict[str, set[str]] = defaultdict(set)
    for node in graph.nodes:
        for name in node.inputs:
            readers[name].add(node.name)
    nodes = {node.name: node for node in graph.nodes}
    shared = {name for name, users in readers.items() if len(users) > 1}
    for last in reversed(graph.nodes):
        matcher = Matcher(graph, makers, shared, last)
        found = pattern(matcher, last) if last.name in nodes else None
        if not found:
            continue
        members = sorted(
            {node.name: node for node in matcher.nodes}.values(), key=lambda n: position[n.name]
        )
        names = {node.name for node in members}
        inner = [node.output for node in members[:-1]]
        sources = tuple(source for node in members for source in node.sources)
        if any(name in visible or name in found[1] or readers[name] - names for name in inner):
            continue
        if names <= nodes.keys() and not any(source.name in fixed for source in sources):
            # A convolution gets a new name, because a pin on the old one keeps the old layers.
            name = f"{last.name} (merged)" if isinstance(found[0], Weighted) else members[0].name
            nodes[last.name] = Node(name, found[0], tuple(found[1]), last.output, (), sources)
            for node in members[:-1]:
                nodes.pop(node.name, None)
    return replace(graph, nodes=tuple(nodes.values()))
