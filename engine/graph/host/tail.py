"""A model's last layers, which run on the host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from engine.errors import ModelError
from engine.graph.host import arithmetic, movement, selection
from engine.graph.ops import Array

OPERATORS = arithmetic.OPERATORS | movement.OPERATORS | selection.OPERATORS


@dataclass(frozen=True)
class HostNode:
    """One of `OPERATORS`, or `If`, whose attributes are a `Block` each. An omitted input is ""."""

    name: str
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Block:
    """Nodes in order. They see their own constants, and all that was made before the block."""

    nodes: tuple[HostNode, ...]
    constants: Mapping[str, Array]
    outputs: tuple[str, ...]

    def run(self, outer: Mapping[str, Array]) -> list[Array]:
        values = {**outer, **self.constants}
        for node in self.nodes:
            inputs: list[Any] = [values[name] if name else None for name in node.inputs]
            try:
                if node.operator == "If":
                    results = node.attributes[
                        "then_branch" if inputs[0].item() else "else_branch"
                    ].run(values)
                else:
                    results = OPERATORS[node.operator](*inputs, **node.attributes)
            except (ValueError, IndexError, TypeError) as error:
                raise ModelError(f"Layer '{node.name}' failed on the host: {error}") from error
            results = results if isinstance(results, list) else [results]
            values.update(zip(node.outputs, map(np.asarray, results), strict=False))
        return [values[name] for name in self.outputs]


@dataclass(frozen=True, eq=False)
class HostTail:
    """It turns the graph's outputs into the model's."""

    block: Block
    inputs: Mapping[str, str]
    """The graph's outputs in order, each with NumPy's name for the type that its file gives it."""
    outputs: Mapping[str, tuple[int | None, ...]]
    """The model's outputs in order, with None for a size known only after a run."""
    items: int = 1
    """It runs once for each item of a batch."""
    axes: tuple[int | None, ...] = ()
    """On which each input carries the items, if it does."""

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in self.block.nodes))

    def describe(self) -> str:
        """Name the layers for a sentence, as in "its last 11 layers (TopK)"."""
        operators = [node.operator for node in self.block.nodes]
        selecting = {"ArgMax", "ArgMin", "NonMaxSuppression", "TopK"}.intersection(operators)
        layers = f"{len(self.layers)} layers" if len(self.layers) > 1 else "layer"
        return f"its last {layers} ({' and '.join(sorted(selecting) or operators[:1])})"

    def for_items(self, items: int, axes: tuple[int | None, ...]) -> "HostTail":
        outputs = {}
        for name, shape in self.outputs.items():
            if None in shape:
                raise ModelError(
                    f"The size of output '{name}' depends on the data, so the results of several "
                    "items cannot be joined. Run the model with a batch of 1."
                )
            outputs[name] = (items * ((shape or (1,))[0] or 1), *shape[1:])
        return replace(self, outputs=outputs, items=items, axes=axes)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        """The results are new float32 arrays."""
        if self.items == 1:
            return self._one(arrays)
        parts = [
            [array] * self.items if axis is None else np.split(array, self.items, axis)
            for array, axis in zip(arrays, self.axes, strict=True)
        ]
        results = map(self._one, zip(*parts, strict=True))
        return [np.concatenate([np.atleast_1d(y) for y in ys]) for ys in zip(*results, strict=True)]

    def _one(self, arrays: Sequence[Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            given = zip(self.inputs.items(), arrays, strict=True)
            values = {name: arithmetic.cast(array, kind) for (name, kind), array in given}
            return [np.array(y, np.float32) for y in self.block.run(values)]
