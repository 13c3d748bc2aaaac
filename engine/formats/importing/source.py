"""A model as its file has it, under the file's own names for operators, layers and tensors."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TypeVar

from engine.errors import ModelError
from engine.formats.importing.inputs import ModelInput
from engine.formats.importing.stated_shapes import PartialShape
from engine.formats.importing.values import QuantisedWeights, Value
from engine.graph.graph import MAX_LAYERS
from engine.graph.ops import Array

MAX_SOURCE_LAYERS = 5 * MAX_LAYERS
"""Most layers of a dynamic export are shape arithmetic, which becomes no layer of the graph."""

Result = Value | QuantisedWeights
BoundImporter = Callable[[list[Value | None], Array | None], Sequence[Result]]
"""Computes one layer's outputs from its inputs and the scales of its weights.

It refuses the layer with a `ModelError` whose message completes a sentence, such as "its window
is too large".
"""


@dataclass(frozen=True, eq=False)
class SourceLayer:
    name: str
    operator: str
    inputs: tuple[str, ...]
    """The tensors that it reads. An omitted input has the name ""."""
    outputs: tuple[str, ...]
    importer: BoundImporter | None = None
    """The layer's importer, or None if its operator is not supported."""

    def describe_attributes(self) -> str:
        """Return its attributes as text, for the listing of a model that is refused."""
        return ""


@dataclass
class SourceGraph:
    path: Path
    inputs: list[ModelInput] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    output_types: dict[str, str] = field(default_factory=dict)
    """The NumPy type that the file declares for each output."""
    layers: list[SourceLayer] = field(default_factory=list)
    constants: dict[str, Callable[[], Result]] = field(default_factory=dict)
    """A function that reads each constant. Weights are read only when a layer needs them."""
    shapes: dict[str, PartialShape] = field(default_factory=dict)
    """The shapes that the file states for its tensors."""


AnyLayer = TypeVar("AnyLayer", bound=SourceLayer)


def require_few_layers(count: int, path: Path) -> None:
    if count > MAX_SOURCE_LAYERS:
        raise ModelError(f"{path.name} has {count:,} layers; the limit is {MAX_SOURCE_LAYERS:,}.")


def needed_layers(layers: Sequence[AnyLayer], outputs: Iterable[str]) -> list[AnyLayer]:
    """Return the layers that the outputs depend on, in the file's order as far as that can run."""
    writers = {name: index for index, layer in enumerate(layers) for name in layer.outputs if name}
    sources: dict[int, list[int]] = {}
    waiting = [writers[name] for name in outputs if name in writers]
    while waiting:
        index = waiting.pop()
        if index not in sources:
            sources[index] = [writers[name] for name in layers[index].inputs if name in writers]
            waiting += sources[index]
    sorter = TopologicalSorter(sources)
    try:
        sorter.prepare()
    except CycleError:
        raise ModelError("The model's layers form a cycle.") from None
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        index = heapq.heappop(ready)
        ordered.append(layers[index])
        sorter.done(index)
    return ordered
