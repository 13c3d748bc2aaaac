"""What the pattern passes share: looking back through a graph, and replacing what was found."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from engine.graph.graph import Graph, Node
from engine.graph.ops import Op


class Matcher:
    """Walks from a tensor to the layers that made it, and remembers those that it went through."""

    def __init__(
        self, graph: Graph, makers: dict[str, Node], shared: Collection[str], last: Node
    ) -> None:
        self.graph, self.makers, self.nodes = graph, makers, [last]
        self.shared = shared
        """The tensors that several layers read."""

    def through(self, name: str, *kinds: str) -> Node | None:
        """The layer that makes the tensor, if it is of one of these kinds."""
        node = self.makers.get(name)
        if node is None or node.op.kind not in kinds:
            return None
        self.nodes.append(node)
        return node

    def number(self, name: str) -> float | None:
        constant = self.graph.constants.get(name)
        return None if constant is None or constant.size > 1 else float(constant.item())

    def factors(self, node: Node, most: int = 4) -> tuple[list[str], float]:
        """A product's tensors, and the number that they are multiplied by."""
        if node.op.kind == "div":
            divisor = self.number(node.inputs[1])
            names, number = (node.inputs[:1], 1 / divisor) if divisor else ((), 0.0)
        else:
            names, number = node.inputs, 1.0
        tensors: list[str] = []
        for name in names:
            maker = self.makers.get(name)
            if (own := self.number(name)) is not None:
                number *= own
            elif most and maker and maker.op.kind in ("mul", "div") and name not in self.shared:
                self.nodes.append(maker)
                inner, own = self.factors(maker, most - 1)
                tensors, number = tensors + inner, number * own
            else:
                tensors.append(name)
        return tensors, number

    def with_number(self, name: str, *kinds: str) -> tuple[str, float] | None:
        """For a sum, product or quotient with a number: the other tensor, and the number.

        A divisor comes as a factor.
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
    a, b = node.inputs
    yield from ((a, b), (b, a))


Pattern = Callable[[Matcher, Node], tuple[Op, Sequence[str]] | None]
"""Given a layer that might end the pattern: the operator for all of it, and its inputs."""


def replace_all(
    graph: Graph, pattern: Pattern, visible: Collection[str], fixed: Collection[str]
) -> Graph:
    """Not where a tensor within is `visible` or read from outside, or a layer is `fixed`."""
    makers = {node.output: node for node in graph.nodes}
    place = {node.name: index for index, node in enumerate(graph.nodes)}
    readers: dict[str, set[str]] = defaultdict(set)
    for node in graph.nodes:
        for name in node.inputs:
            readers[name].add(node.name)
    nodes = {node.name: node for node in graph.nodes}
    shared = {name for name, users in readers.items() if len(users) > 1}
    for last in reversed(graph.nodes):
        matcher = Matcher(graph, makers, shared, last)
        if last.name not in nodes or not (found := pattern(matcher, last)):
            continue
        members = sorted(
            {node.name: node for node in matcher.nodes}.values(), key=lambda n: place[n.name]
        )
        names, inner = {node.name for node in members}, [node.output for node in members[:-1]]
        sources = tuple(source for node in members for source in node.sources)
        if any(name in visible or name in found[1] or readers[name] - names for name in inner):
            continue
        if names <= nodes.keys() and not any(source.name in fixed for source in sources):
            nodes[last.name] = Node(
                members[0].name, found[0], tuple(found[1]), last.output, (), sources
            )
            for node in members[:-1]:
                nodes.pop(node.name, None)
    return replace(graph, nodes=tuple(nodes.values()))
