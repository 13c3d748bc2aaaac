"""The host tail: a model's last layers, which run on the host in NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from engine.errors import ModelError
from engine.graph import ops
from engine.graph.host import arithmetic, movement, selection
from engine.graph.ops import Array, Op

OPERATORS = arithmetic.OPERATORS | movement.OPERATORS | selection.OPERATORS
"""The operators for tensors whose shapes depend on the data, which a graph cannot hold."""

SELECTING = frozenset({"ArgMax", "ArgMin", "NonMaxSuppression", "TopK"})
"""The operators that select results. They are the usual reason for a tail."""
MAX_TURNS = 10_000
"""A loop usually takes one turn for each detection."""


@dataclass(frozen=True)
class HostNode:
    """One layer of a tail. An omitted input has the name "".

    It is one of the graph's operators if it has an `op`. Otherwise `operator` is a key of
    `OPERATORS`, or "If" or "Loop", whose attributes are each a `Block`.
    """

    name: str
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    op: Op | None = None

    @classmethod
    def of(cls, name: str, op: Op, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> "HostNode":
        """Return the host's version of a layer of the graph."""
        has_function = isinstance(op, ops.Unary | ops.Binary | ops.Reduce)
        operator = op.kind.title() if has_function else type(op).__name__
        return cls(name, operator, inputs, outputs, op=op)

    def run(self, values: Mapping[str, Array]) -> Sequence[Array]:
        inputs: list[Any] = [values[name] if name else None for name in self.inputs]
        if self.op:
            return self.op.references(*(np.asarray(x, np.float32) for x in inputs))
        if self.operator == "If":
            branch = "then_branch" if inputs[0].item() else "else_branch"
            return self.attributes[branch].run(values)
        if self.operator == "Loop":
            return _loop(self.attributes["body"], values, *inputs)
        results = OPERATORS[self.operator](*inputs, **self.attributes)
        return results if isinstance(results, list) else [results]


@dataclass(frozen=True, eq=False)
class Block:
    """Host layers in execution order. They can read all that was computed before the block."""

    nodes: tuple[HostNode, ...]
    constants: Mapping[str, Array]
    outputs: tuple[str, ...]
    casts: Mapping[str, str] = field(default_factory=dict)
    """The NumPy types in which `OPERATORS` need tensors that the graph's operators compute."""
    inputs: tuple[str, ...] = ()
    """For the body of a loop: the names of the turn, the condition and the carried values."""

    def run(self, outer: Mapping[str, Array]) -> list[Array]:
        values = {**outer, **self.constants}
        for node in self.nodes:
            try:
                results = node.run(values)
            except (ValueError, IndexError, TypeError) as error:
                raise ModelError(f"Layer '{node.name}' failed on the host: {error}") from error
            for name, result in zip(node.outputs, results, strict=False):
                values[name] = np.asarray(result, self.casts.get(name))
        return [values[name] for name in self.outputs]


def _loop(
    body: Block,
    outer: Mapping[str, Array],
    turns: Array | None,
    go_on: Array | None,
    *carried: Array,
) -> list[Array]:
    """Run ONNX's Loop. Return the carried values, and each further output of all turns stacked."""
    go_on = np.array(True) if go_on is None else go_on
    gathered: list[list[Array]] = [[] for _ in body.outputs[1 + len(carried) :]]
    turn = 0
    while go_on.item() and (turns is None or turn < turns.item()):
        if turn == MAX_TURNS:
            raise ValueError(f"it has not ended after {MAX_TURNS:,} turns")
        given = zip(body.inputs, (np.array(turn, np.int64), go_on, *carried), strict=True)
        go_on, *results = body.run({**outer, **dict(given)})
        for stack, result in zip(gathered, results[len(carried) :], strict=True):
            stack.append(result)
        carried = tuple(results[: len(carried)])
        turn += 1
    return [*carried, *map(np.array, gathered)]


@dataclass(frozen=True, eq=False)
class HostTail:
    """Turns the outputs of the device into the model's results."""

    block: Block
    inputs: Mapping[str, str]
    """The graph's outputs in order, each with the NumPy type in which the tail takes it."""
    outputs: Mapping[str, tuple[int | None, ...]]
    """The model's results in order, with None for a size that is known only after a run."""
    items: int = 1
    """The size of the batch. The tail runs once for each item."""
    axes: tuple[int | None, ...] = ()
    """The axis along which each input carries the items, or None if they share it."""
    dynamic: "HostTail | None" = None
    """The tail as it was before the placement pass moved layers of the graph in front of it."""

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in self.block.nodes))

    def describe(self) -> str:
        """Name the layers for a sentence, as in "its last 11 layers (TopK)"."""
        operators = [node.operator for node in self.block.nodes]
        named = sorted(SELECTING.intersection(operators)) or operators[:1]
        layers = f"{len(self.layers)} layers" if len(self.layers) > 1 else "layer"
        return f"its last {layers} ({' and '.join(named)})"

    def for_items(self, items: int, axes: tuple[int | None, ...]) -> "HostTail":
        """Return the tail for a batch. The items' results are joined along their first axis."""
        outputs = {}
        for name, shape in self.outputs.items():
            if None in shape:
                raise ModelError(
                    f"The size of output '{name}' depends on the data, so the results of several "
                    "items cannot be joined. Run the model with a batch of 1."
                )
            length = shape[0] if shape else 1
            outputs[name] = (items * (length or 1), *shape[1:])
        return replace(self, outputs=outputs, items=items, axes=axes)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        """Run the tail on the outputs of the device. The results are new float32 arrays."""
        if self.items == 1:
            return self._run_item(arrays)
        parts = [
            [array] * self.items if axis is None else np.split(array, self.items, axis)
            for array, axis in zip(arrays, self.axes, strict=True)
        ]
        results = map(self._run_item, zip(*parts, strict=True))
        return [np.concatenate([np.atleast_1d(y) for y in ys]) for ys in zip(*results, strict=True)]

    def _run_item(self, arrays: Sequence[Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            given = zip(self.inputs.items(), arrays, strict=True)
            values = {name: arithmetic.cast(array, dtype) for (name, dtype), array in given}
            return [np.array(y, np.float32) for y in self.block.run(values)]
