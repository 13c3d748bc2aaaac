"""The graph that every format becomes, and its builder."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from engine.errors import ModelError, TooLarge
from engine.graph.host.tail import HostTail
from engine.graph.ops import Array, Custom, Op, Shape, is_dynamic, show
from engine.graph.types import FLOAT, INT32, TensorType

MAX_LAYERS = 20_000
MAX_RANK = 8
MAX_ELEMENTS = 2**30
"""In one tensor. Kernels index with 32-bit integers, and need room for padding."""


@dataclass(frozen=True)
class Node:
    """One layer. `inputs` and `output` name tensors."""

    name: str
    op: Op
    inputs: tuple[str, ...]
    output: str
    more_outputs: tuple[str, ...] = ()
    replaces: tuple["Node", ...] = ()
    """The model's own layers, if a pass has put this one in their place."""

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.output, *self.more_outputs

    @property
    def sources(self) -> tuple["Node", ...]:
        return self.replaces or (self,)


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in an order that can be run. Every tensor has a known shape and type."""

    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    shapes: Mapping[str, Shape]
    constants: Mapping[str, Array]
    tail: HostTail | None = None
    declared: Mapping[str, str] = field(default_factory=dict)
    """NumPy's name for the type that the file gives an input or a result, if not float32."""
    types: Mapping[str, TensorType] = field(default_factory=dict)
    """Of the tensors that are not `FLOAT`."""

    def type(self, name: str) -> TensorType:
        return self.types.get(name, FLOAT)

    @property
    def input_shape(self) -> Shape:
        return self.shapes[self.inputs[0]]

    @property
    def results(self) -> Mapping[str, tuple[int | None, ...]]:
        """The names and shapes of what a run returns."""
        return self.tail.outputs if self.tail else {n: self.shapes[n] for n in self.outputs}

    @property
    def parameters(self) -> int:
        return sum(node.op.parameters for node in self.nodes)

    @property
    def quantised(self) -> bool:
        """Whether any of its tensors has 8 bits, if only at run time."""
        dynamic = any(is_dynamic(node.op) for node in self.nodes)
        return dynamic or any(kind.quantised for kind in self.types.values())

    @property
    def custom(self) -> dict[str, Custom]:
        """The user's own kernels, by their layers' names."""
        return {node.name: node.op for node in self.nodes if isinstance(node.op, Custom)}

    def as_declared(self, name: str, array: Array) -> Array:
        """An input in the type in which its file's own runtime takes it."""
        if (kind := self.type(name)).quantised:
            return array if array.dtype == kind.dtype else kind.quantise(array)
        return array.astype(self.declared.get(name, "float32"), copy=False)

    def flops(self, node: Node) -> int:
        return node.op.flops(*(self.shapes[name] for name in node.inputs))


def check_shape(shape: Shape, what: str) -> None:
    """Refuse a tensor that is empty or past the limits, before anything allocates it."""
    if min(shape, default=1) < 1:
        raise ModelError(f"{what} would be empty ({show(shape)}).")
    if len(shape) > MAX_RANK:
        raise ModelError(f"{what} has {len(shape)} axes; the limit is {MAX_RANK}.")
    if math.prod(shape) > MAX_ELEMENTS:
        raise TooLarge(f"{what} would be {show(shape)}; the limit is {MAX_ELEMENTS:,} elements.")


class GraphBuilder:
    """Collects a graph, checking each layer as it comes. Every method returns a tensor's name."""

    def __init__(self) -> None:
        self.shapes: dict[str, Shape] = {}
        self.types: dict[str, TensorType] = {}
        self._inputs: list[str] = []
        self._nodes: dict[str, Node] = {}
        self._constants: dict[str, Array] = {}

    def input(self, name: str, shape: Shape, kind: TensorType = FLOAT) -> str:
        self._inputs.append(self._declare(name, shape, kind, f"Input '{name}'"))
        return self._inputs[-1]

    def constant(self, name: str, value: Array | float, kind: TensorType | None = None) -> str:
        """It is kept as float32, and has the type `INT32` if it came as integers."""
        array = np.asarray(value, np.float32)
        kind = kind or (INT32 if np.asarray(value).dtype.kind in "iu" else FLOAT)
        name = self._declare(name, array.shape, kind, f"Constant '{name}'")
        self._constants[name] = array
        return name

    def add(self, name: str, op: Op, *inputs: str, output: str | None = None) -> str:
        """Append a layer. Its tensor is named `output`, or after it; a taken name gets a number."""
        return self.layer(name, op, inputs, (output,)).output

    def layer(
        self, name: str, op: Op, inputs: Sequence[str], outputs: Sequence[str | None] = ()
    ) -> Node:
        """The same for a layer that may have several outputs."""
        if len(self._nodes) >= MAX_LAYERS:
            raise ModelError(f"The model has more than {MAX_LAYERS:,} layers, which is the limit.")
        try:
            shapes = op.shapes(*(self.shapes[tensor] for tensor in inputs))
        except ModelError as error:
            raise ModelError(f"Layer '{name}' ({op.kind}): {error}.") from None
        name = _unused(name, self._nodes)
        kinds, what = op.types(*(self.types[x] for x in inputs)), f"The output of layer '{name}'"
        wanted = [*outputs, *[None] * len(shapes)]
        first, *more = (
            self._declare(wanted[n] or (f"{name}:{n}" if n else name), shapes[n], kinds[n], what)
            for n in range(len(shapes))
        )
        self._nodes[name] = Node(name, op, tuple(inputs), first, tuple(more))
        return self._nodes[name]

    def build(self, outputs: Iterable[str], tail: HostTail | None = None) -> Graph:
        """The finished graph, without the layers and constants that no output needs."""
        outputs = tuple(outputs)
        needed, nodes = {*outputs, *self._inputs}, []
        for node in reversed(self._nodes.values()):
            if needed.intersection(node.outputs):
                needed.update(node.inputs, node.outputs)
                nodes.append(node)
        shapes = {name: shape for name, shape in self.shapes.items() if name in needed}
        constants = {name: array for name, array in self._constants.items() if name in needed}
        types = {name: self.types[name] for name in shapes if self.types[name] != FLOAT}
        inputs, layers = tuple(self._inputs), tuple(reversed(nodes))
        return Graph(inputs, layers, outputs, shapes, constants, tail, types=types)

    def _declare(self, name: str, shape: Shape, kind: TensorType, what: str) -> str:
        shape = tuple(map(int, shape))
        check_shape(shape, what)
        name = _unused(name, self.shapes)
        self.shapes[name], self.types[name] = shape, kind
        return name


def _unused(name: str, taken: Mapping[str, object]) -> str:
    unique, number = name, 1
    while unique in taken:
        number += 1
        unique = f"{name}#{number}"
    return unique
