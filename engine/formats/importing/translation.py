"""Visit a file's layers in order, and import each one or record why it is refused."""

import logging
import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from engine.errors import ModelError
from engine.formats.importing.operators.movement import channels_first_source
from engine.formats.importing.refusals import Problems
from engine.formats.importing.source import Result, SourceGraph, SourceLayer, needed_layers
from engine.formats.importing.stated_shapes import PartialShape, StatedShapes
from engine.formats.importing.values import QuantisedWeights, Symbol, Value
from engine.graph import HostTail
from engine.graph.graph import check_shape
from engine.graph.listing import INPUT, Lister, Listing
from engine.graph.ops import Array, Shape
from engine.graph.ops.base import require
from engine.progress import Progress

log = logging.getLogger(__name__)

CHANNELS_FIRST = ":nchw"
"""The suffix of a tensor that is NHWC in the file, but that the graph holds as NCHW."""


class Imported(NamedTuple):
    """The results of one layer of the file, with the names that the graph should give them."""

    layer: str
    names: Sequence[str]
    values: Sequence[Value]


class Translation:
    """The values of a file's tensors by name, and the problems that were met in computing them.

    As it is, it calls each layer's `importer`. A format with more to decide overrides `supports`
    and `translate`.
    """

    def __init__(self, source: SourceGraph) -> None:
        self.source = source
        self.problems = Problems()
        self.imported: list[Imported] = []
        self.weight_scales: dict[str, Array] = {}
        """The scales of the constants that were stored as quantised integers."""
        self.stated = StatedShapes(source.shapes)
        self._values: dict[str, Value | Callable[[], Result]] = dict(source.constants)
        self._lost: dict[str, bool] = {}
        """The tensors that depend on a problem, each with whether it would have been constant."""
        self._needed: set[str] = set()
        for x in source.inputs:
            self._values[x.name] = Symbol(x.shape, type=x.type)
            self.stated.add_input(x.name, x.shape)

    def run(self, progress: Progress) -> None:
        self.walk(
            needed_layers(self.source.layers, self.source.outputs), self.source.outputs, progress
        )

    def walk(
        self, layers: Sequence[SourceLayer], outputs: Sequence[str], progress: Progress
    ) -> None:
        """Visit layers that are in execution order."""
        self._needed.update(outputs, *(layer.inputs for layer in layers))
        for index, layer in enumerate(layers):
            progress(f"Reading {self.source.path.name}", index / len(layers))
            self.visit(layer)
        self._report_missing(outputs)

    def visit(self, layer: SourceLayer) -> None:
        """Import one layer. If that fails, record the problem, so that the walk can go on."""
        self._report_missing(layer.inputs)
        try:
            if not self.supports(layer):
                self.problems.refuse(layer)
            elif self._lost.keys().isdisjoint(layer.inputs):
                with np.errstate(all="ignore"):
                    self.translate(layer)
                self._check_shapes(layer)
                return
        except ModelError as error:
            self.problems.refuse(layer, str(error))
        except MemoryError:
            self.problems.refuse(layer, "the host has too little free memory for it")
        except Exception as error:  # A malformed layer can make NumPy raise errors of any kind.
            log.debug("Cannot import %s", layer.operator, exc_info=True)
            detail = textwrap.shorten(str(error), 100)
            self.problems.refuse(layer, f"its inputs or attributes are not valid ({detail})")
        is_constant = self.gives_constants(layer)
        for name in filter(None, layer.outputs):
            self.lose(name, is_constant)

    def supports(self, layer: SourceLayer) -> bool:
        return layer.importer is not None

    def gives_constants(self, layer: SourceLayer) -> bool:
        """Return whether a layer's outputs are known at load."""
        return all(self.is_constant(name) for name in layer.inputs if name)

    def translate(self, layer: SourceLayer) -> None:
        """Compute a layer's outputs, and record them with `define` and in `imported`."""
        assert layer.importer
        inputs = [self.value(name) if name else None for name in layer.inputs]
        scaled = [name for name in layer.inputs[:2] if name in self.weight_scales]
        scales = self.weight_scales[scaled[0]] if scaled else None
        results = layer.importer(inputs, scales)
        self.require_needed_outputs(layer, len(results))
        names = []
        values = []
        for name, result in zip(layer.outputs, results, strict=False):
            if scales is not None and self.gives_constants(layer):
                self.weight_scales[name] = scales  # The weights were only rearranged.
            value = self.define(name, result)
            # The transposes between NHWC layers cancel, so it is the NCHW tensor that is named.
            image = channels_first_source(value)
            if image is not None:
                names.append(name + CHANNELS_FIRST)
                values.append(image)
            if image is None or name in self.source.outputs:
                names.append(name)
                values.append(value)
        self.imported.append(Imported(layer.name, names, values))

    def require_needed_outputs(self, layer: SourceLayer, count: int) -> None:
        """Refuse a layer if the model uses more than the `count` outputs that were computed."""
        unmade = self._needed.intersection(filter(None, layer.outputs[count:]))
        require(not unmade, "only its first output is supported")

    def define(self, name: str, result: Result) -> Value:
        """Set a tensor's value."""
        value = self._unpacked(name, result)
        if isinstance(value, Symbol):
            check_shape(value.shape, "its output")
        self._values[name] = value
        return value

    def define_lazily(self, name: str, read: Callable[[], Result]) -> None:
        """Set the function that reads a constant."""
        self._values[name] = read

    def alias(self, name: str, original: str) -> None:
        """Give a tensor a second name, without reading it."""
        self._values[name] = self._values[original]

    def lose(self, name: str, is_constant: bool) -> None:
        """Record that a tensor depends on a problem. Its readers are then skipped."""
        self._lost[name] = is_constant

    def has_value(self, name: str) -> bool:
        return name in self._values

    def value(self, name: str) -> Value:
        """Return a tensor's value. Weights are read each time, so only the graph keeps a copy."""
        value = self._values[name]
        return self._unpacked(name, value()) if callable(value) else value

    def symbol(self, name: str) -> Symbol | None:
        """Return a tensor's value if it is computed at run time, without reading any weights."""
        value = self._values.get(name)
        return value if isinstance(value, Symbol) else None

    def is_constant(self, name: str) -> bool:
        if name in self._values:
            return not self.symbol(name)
        return self._lost.get(name, False)

    def is_known(self, name: str) -> bool:
        """Return whether the file has defined a tensor by now."""
        return name in self._values or name in self._lost

    def is_stale(self, layer: SourceLayer, output: str, shape: Shape) -> bool:
        """Return whether the file is wrong about an output, where it differs from our `shape`."""
        return False

    def host_tail(self) -> HostTail | None:
        """Return the last layers, if the graph's operators cannot express them."""
        return None

    def graph_output(self, name: str) -> Value:
        """Return the value of a tensor that is a result or an input of the host tail."""
        return self.value(name)

    def declared_types(self) -> dict[str, str]:
        """Return the NumPy types of the model's inputs and outputs."""
        return {**{x.name: x.dtype for x in self.source.inputs}, **self.source.output_types}

    def listed_shapes(self) -> dict[str, PartialShape]:
        """Return the shapes that are known without the translation, for a refused model."""
        return self.source.shapes

    def listing(self) -> Listing:
        """List a refused model's layers. Those that only compute constants are left out."""
        shapes = {
            name: tuple(length or 1 for length in shape)
            for name, shape in self.listed_shapes().items()
            if shape and all(shape[1:])
        }
        shapes |= {name: x.shape for name, x in self._values.items() if isinstance(x, Symbol)}
        lister = Lister()
        for x in self.source.inputs:
            lister.add(x.name, INPUT, (), [x.name], shape=x.shape)
        for layer in needed_layers(self.source.layers, self.source.outputs):
            problem = self.problems.reason(layer)
            if problem or not all(map(self.is_constant, layer.outputs)):
                weights = [x for x in layer.inputs if x in self.source.constants and x in shapes]
                lister.add(
                    layer.name,
                    layer.operator,
                    layer.inputs,
                    layer.outputs,
                    shape=shapes.get(layer.outputs[0]),
                    problem=problem,
                    parameters=sum(math.prod(shapes[name]) for name in weights),
                    attributes=textwrap.shorten(layer.describe_attributes(), 400),
                )
        return lister.listing

    def _unpacked(self, name: str, result: Result) -> Value:
        if isinstance(result, QuantisedWeights):
            self.weight_scales[name] = result.scales
            return result.values
        return result if isinstance(result, Symbol) else np.asarray(result)

    def _report_missing(self, names: Iterable[str]) -> None:
        for name in names:
            if name and not self.is_known(name):
                self.problems.add(f"No layer of the model makes the tensor '{name}'.")
                self.lose(name, is_constant=False)

    def _check_shapes(self, layer: SourceLayer) -> None:
        values = {name: self._values.get(name) for name in layer.outputs}
        shapes = {name: y.shape for name, y in values.items() if isinstance(y, Symbol | np.ndarray)}
        self.stated.check(layer.inputs, shapes, lambda y: self.is_stale(layer, y, shapes[y]))
