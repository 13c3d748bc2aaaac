"""What `engine.compile` returns: a model that is ready to run, on one device or on two."""

import copy
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from typing import Self

from engine.devices import check_not_forked
from engine.errors import InputError, Overflow
from engine.graph import Graph
from engine.graph.ops import Array
from engine.model import Model
from engine.planning.pins import named_candidate
from engine.planning.plan import Memory, Options, Step
from engine.progress import Progress, silent
from engine.runtime.executor import Executor
from engine.runtime.records import Event, Startup, Trace, Visit


class Network:
    """Threads take turns at it. Close it when done.

    With two `parts`, the first one's results are the second's inputs, or outputs that end early.
    """

    def __init__(
        self, model: Model, options: Options, graph: Graph, parts: Sequence[Executor]
    ) -> None:
        self._model, self.options, self.parts, self._graph = model, options, tuple(parts), graph
        self.device = parts[0].device
        self.startup = Startup(*map(sum, zip(*(astuple(p.startup) for p in parts), strict=True)))
        self.in_agent = any(part.driver.in_agent for part in parts)
        self.kept: Mapping[str, Array] = {}
        """The tensors of the layers named in `keep`, from the last run."""
        self._turn = threading.RLock()
        self._plain = len(parts) == 1 and not (options.keep or graph.tail)

    @property
    def model(self) -> Model:
        return self._model

    def view(self, model: Model) -> Self:
        """Return this compiled network with another model's preprocessing, head and labels.

        `model` must be this network's model with other settings. Nothing is built or copied: the
        view runs the same kernels on the same buffers, and closing either network closes both.
        """
        if model.graph is not self._model.graph or model.pins != self._model.pins:
            raise InputError(
                f"{model.name} has another graph or other pinned kernels than this network. "
                "Compile it instead."
            )
        if self.options.pixels and _normalisation(model) != _normalisation(self._model):
            raise InputError(
                "This network takes pixels, so its scale, mean and std are compiled in. "
                "Compile the model again to change them."
            )
        view = copy.copy(self)
        view._model = model
        view.kept = {}
        return view

    def run(self, *arrays: Array) -> list[Array]:
        """The model's outputs, as new float32 arrays. `input` itself is taken without a copy.

        Raises `Overflow` rather than answer from a value that a half could not hold.
        """
        return self._run(arrays, checked=not self.model.timing_only)

    def run_unchecked(self, *arrays: Array) -> list[Array]:
        """For timing and for finding faults: it goes on after an overflow."""
        return self._run(arrays, checked=False)

    def overflow(self, *arrays: Array) -> str | None:
        """A sentence on where a half overflows for these inputs, if one does."""
        with self._turn:
            for part, own in self._parts_with_inputs(arrays):
                if part.plan.overflow_at is not None and (step := part.first_overflow(own)):
                    return (
                        f"fp16 overflow in step '{step}': a value passes 65504, where a half ends, "
                        "so the outputs would be wrong. Check the preprocessing, or use fp32."
                    )
        return None

    def join(self, progress: Progress = silent) -> None:
        """Join its launches where that pays, unless that has been done."""
        with self._turn:
            for part in self.parts:
                part.join(progress)

    def clock_ms(self) -> float:
        """A wall clock that stands still while a run's data travels to an agent and back."""
        return time.perf_counter() * 1e3 - self.link_ms

    @property
    def link_ms(self) -> float:
        """Of all runs so far."""
        return sum(part.driver.link_ms for part in self.parts)

    def time(self, arrays: Sequence[Array], repeats: int) -> list[float]:
        """Each run's milliseconds. An agent makes them all by itself, in one call."""
        if self.in_agent:
            return [trace.wall_ms for trace in self.traces(arrays, repeats, events=False)]
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            self._run(arrays, checked=False)
            times.append((time.perf_counter() - start) * 1e3)
        return times

    def traces(self, arrays: Sequence[Array], repeats: int, events: bool = True) -> list[Trace]:
        """Runs with the device's clock on every command, which makes them a little slower."""
        traces: list[Trace] = []
        with self._turn:
            made, steps = dict(zip(self._graph.inputs, arrays, strict=False)), 0
            for part in self.parts:
                began = time.perf_counter()
                given = [made[x] for x in part.plan.graph.inputs] if steps else arrays
                own = part.take(given).inputs
                copy_ms = 0 if self.in_agent else (time.perf_counter() - began) * 1e3
                timings, outputs = part.time(own, repeats, events)
                made |= zip(part.plan.graph.outputs, outputs, strict=False)
                later = [
                    Trace(copy_ms + t.ms, 0, tuple(part.events(t) if events else ()), t.began_ms)
                    for t in timings
                ]
                pairs = zip(traces, later, strict=False)
                traces = [_joined(a, copy_ms, b, steps) for a, b in pairs] or later
                steps += len(part.plan.steps)
            for number, trace in enumerate(traces) if self._graph.tail else ():
                began = time.perf_counter()
                self._finish(made)
                ms = (time.perf_counter() - began) * 1e3
                traces[number] = replace(trace, wall_ms=trace.wall_ms + ms, host_tail_ms=ms)
        return traces

    def walk(self, *arrays: Array) -> Iterator[Visit]:
        """Run step by step. No other run may come in between."""
        for part, own in self._parts_with_inputs(arrays):
            yield from part.walk(own)

    def use(self, index: int, label: str) -> None:
        """Switch a step to another candidate. End its label in `group=N` for a work-group size."""
        with self._turn:
            part, place = [(p, n) for p in self.parts for n in range(len(p.plan.steps))][index]
            steps = list(part.bound.steps)
            steps[place] = part.prepare(place, named_candidate(steps[place].step.candidates, label))
            part.adopt(steps)

    @property
    def input(self) -> Array:
        """An array in pinned memory. Fill it and pass it to `run`."""
        return self.parts[0].staging.inputs[0]

    @property
    def graph(self) -> Graph:
        """The model's graph as it runs: at its batch, after the layers that normalise pixels."""
        if not self.model.own_size:
            return self._graph
        shapes = dict(self._graph.shapes)
        for graph in (part.plan.graph for part in self.parts):
            made = (name for node in graph.nodes for name in node.outputs)
            shapes |= {name: graph.shapes[name] for name in (*graph.inputs, *made)}
        return replace(self._graph, shapes=shapes)

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(step for part in self.parts for step in part.plan.steps)

    @property
    def tuned_steps(self) -> int:
        return sum(step.tuned for step in self.steps)

    @property
    def memory(self) -> Memory:
        sizes = (astuple(part.plan.memory) for part in self.parts)
        return Memory(*map(sum, zip(*sizes, strict=True)))

    def close(self) -> None:
        """Give the device's memory back. Closing twice does no harm."""
        with self._turn:
            for part in self.parts:
                part.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, arrays: Sequence[Array], checked: bool) -> list[Array]:
        check_not_forked()
        if self._plain:  # A small network's run is short enough for the rest to show.
            with self._turn:
                results, overflowed = self.parts[0].run(arrays)
            if not overflowed:
                return results
        made: dict[str, Array] = {}
        kept: dict[str, Array] = {}
        with self._turn:
            for part in self.parts:
                own = [made[name] for name in part.plan.graph.inputs] if made else arrays
                results, overflowed = part.run(own)
                # The flag stays up after an unchecked run, so it is only a reason to look.
                if overflowed and checked and (sentence := self.overflow(*arrays)):
                    raise Overflow(sentence)
                names = part.plan.graph.outputs
                made.update(zip(names, results, strict=False))
                kept.update(zip(part.plan.kept, results[len(names) :], strict=True))
            self.kept = {layer: kept[layer] for layer in self.options.keep}
        return self._finish(made)

    def _finish(self, made: Mapping[str, Array]) -> list[Array]:
        outputs = [made[name] for name in self._graph.outputs]
        return self._graph.tail(outputs) if self._graph.tail else outputs

    def _parts_with_inputs(
        self, arrays: Sequence[Array]
    ) -> Iterator[tuple[Executor, Sequence[Array]]]:
        first, *others = self.parts
        yield first, arrays
        for second in others:
            made = dict(zip(first.plan.graph.outputs, first.run(arrays)[0], strict=False))
            yield second, [made[name] for name in second.plan.graph.inputs]


def _normalisation(model: Model) -> tuple[object, ...]:
    """Return the settings that are part of the graph of a network that takes pixels."""
    settings = model.preprocessing
    return settings.scale, settings.mean, settings.std, settings.channels_last


def _joined(early: Trace, copy_ms: float, late: Trace, early_steps: int) -> Trace:
    """The devices share no clock, so the second's events are put right after the first's."""
    end_ns, copy_ns = max((event.end_ns for event in early.events), default=0), round(copy_ms * 1e6)
    origin = min((event.start_ns for event in late.events if event.start_ns > 0), default=0)
    shift_ns = end_ns + copy_ns - origin
    events = (
        *(_as_transfer(event, "download") for event in early.events),
        Event("transfer", None, "transfer: host copy", end_ns, end_ns + copy_ns),
        *(_as_transfer(_moved(event, early_steps, shift_ns), "upload") for event in late.events),
    )
    return replace(early, wall_ms=early.wall_ms + late.wall_ms, events=events)


def _as_transfer(event: Event, role: str) -> Event:
    return (
        replace(event, role="transfer", name=f"transfer: {role}") if event.role == role else event
    )


def _moved(event: Event, steps: int, shift_ns: int) -> Event:
    """An event that the driver did not stamp stays so, and the profile says it."""
    shift_ns *= event.start_ns > 0
    step = None if event.step is None else event.step + steps
    return Event(event.role, step, event.name, event.start_ns + shift_ns, event.end_ns + shift_ns)
