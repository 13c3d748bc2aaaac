"""The graph that every model format is translated to, and the builder that checks it."""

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
"""The limit for one tensor. Kernels index with 32-bit integers, and need room for padding."""


@dataclass(frozen=True)
class Node:
    """One layer of a graph. Its inputs and outputs are the names of tensors."""

    name: str
    op: Op
    inputs: tuple[str, ...]
    output: str
    more_outputs: tuple[str, ...] = ()
    replaces: tuple["Node", ...] | None = None
    """The model's own layers, if a pass has replaced them with this one.

    If it made several nodes that are always fused, the first has all the layers and the rest none.
    """

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.output, *self.more_outputs

    @property
    def sources(self) -> tuple["Node", ...]:
        """The model's own layers that this node computes."""
        return (self,) if self.replaces is None else self.replaces


@dataclass(frozen=True, eq=False)
class Graph:
    """A network whose nodes are in execution order. Every tensor has a known shape and type."""

    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    shapes: Mapping[str, Shape]
    constants: Mapping[str, Array]
    tail: HostTail | None = None
    """The layers that run on the host. They turn `outputs` into the model's results."""
    declared: Mapping[str, str] = field(default_factory=dict)
    """The NumPy type that the file declares for each input or result that is not float32."""
    types: Mapping[str, TensorType] = field(default_factory=dict)
    """The type of each tensor that is not `FLOAT`."""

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
        """Whether any tensor is quantised to 8 bits, either statically or at run time."""
        dynamic = any(is_dynamic(node.op) for node in self.nodes)
        return dynamic or any(kind.quantised for kind in self.types.values())

    @property
    def custom(self) -> dict[str, Custom]:
        """The user's own kernels, by the names of their layers."""
        return {node.name: node.op for node in self.nodes if isinstance(node.op, Custom)}

    def as_declared(self, name: str, array: Array) -> Array:
        """Convert an input array to the type that the file's own runtime takes."""
        kind = self.type(name)
        if kind.quantised:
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
    """Builds a graph, and checks each layer as it is added.

    Its methods return tensor names. A name that is already taken gets a number appended.
    """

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
        """Add a constant. It is stored as float32, with the type `INT32` if it holds integers."""
        array = np.asarray(value, np.float32)
        kind = kind or (INT32 if np.asarray(value).dtype.kind in "iu" else FLOAT)
        name = self._declare(name, array.shape, kind, f"Constant '{name}'")
        self._constants[name] = array
        return name

    def add(self, name: str, op: Op, *inputs: str, output: str | None = None) -> str:
        """Append a layer with one output, which is named `output` or else after the layer."""
        return self.layer(name, op, inputs, (output,)).output

    def layer(
        self, name: str, op: Op, inputs: Sequence[str], outputs: Sequence[str | None] = ()
    ) -> Node:
        """Append a layer that may have several outputs, and return its node."""
        if len(self._nodes) >= MAX_LAYERS:
            raise ModelError(f"The model has more than {MAX_LAYERS:,} layers, which is the limit.")
        try:
            shapes = op.shapes(*(self.shapes[tensor] for tensor in inputs))
        except ModelError as error:
            raise ModelError(f"Layer '{name}' ({op.kind}): {error}.") from None
        name = _unused(name, self._nodes)
        kinds = op.types(*(self.types[x] for x in inputs))
        what = f"The output of layer '{name}'"
        wanted = [*outputs, *[None] * len(shapes)]
        first, *more = (
            self._declare(wanted[n] or (f"{name}:{n}" if n else name), shapes[n], kinds[n], what)
            for n in range(len(shapes))
        )
        self._nodes[name] = Node(name, op, tuple(inputs), first, tuple(more))
        return self._nodes[name]

    def build(self, outputs: Iterable[str], tail: HostTail | None = None) -> Graph:
        """Return the graph, without the layers and constants that no output depends on."""
        outputs = tuple(outputs)
        needed = {*outputs, *self._inputs}
        nodes = []
        for node in reversed(self._nodes.values()):
            if needed.intersection(node.outputs):
                needed.update(node.inputs, node.outputs)
                nodes.append(node)
        shapes = {name: shape for name, shape in self.shapes.items() if name in needed}
        constants = {name: array for name, array in self._constants.items() if name in needed}
        types = {name: self.types[name] for name in shapes if self.types[name] != FLOAT}
        inputs = tuple(self._inputs)
        layers = tuple(reversed(nodes))
        return Graph(inputs, layers, outputs, shapes, constants, tail, types=types)

    def _declare(self, name: str, shape: Shape, kind: TensorType, what: str) -> str:
        shape = tuple(map(int, shape))
        check_shape(shape, what)
        name = _unused(name, self.shapes)
        self.shapes[name] = shape
        self.types[name] = kind
        return name


def _unused(name: str, taken: Mapping[str, object]) -> str:
    unique = name
    number = 1
    while unique in taken:
        number += 1
        unique = f"{name}#{number}"
    return unique
