"""What `engine.compile` returns: a model that is ready to run, on one device or on two."""

import copy
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any, Self

from engine.devices import (
    check_not_forked,
    is_device_array,
    is_in_context,
    queue_of,
    to_device,
    to_host,
)
from engine.errors import InputError, Overflow
from engine.graph import Graph
from engine.graph.ops import Array
from engine.model import Model
from engine.planning.pins import named_candidate
from engine.planning.plan import Memory, Options, Step
from engine.progress import Progress, silent
from engine.runtime.execution import stepping
from engine.runtime.execution.device_arrays import DeviceArrays, warn_of_host_copy
from engine.runtime.execution.executor import Executor
from engine.runtime.execution.persistent_trial import try_persistent_kernels
from engine.runtime.execution.records import Startup, Trace, Visit
from engine.runtime.execution.split_traces import concatenated
from engine.runtime.frames.path import Candidates, FramePath, can_preprocess_on_device
from engine.runtime.later_builds import LaterBuilds
from engine.runtime.stage_networks import StageNetworks
from engine.vision.preprocessing.fitting import FittedImage


class Network:
    """A compiled model. Several threads may use it, one at a time. Close it when done.

    A split network has two `parts`. The first one's results are the second one's inputs, or
    outputs of the model that are complete before the split.
    """

    def __init__(
        self,
        model: Model,
        options: Options,
        graph: Graph,
        parts: Sequence[Executor],
        brief: bool = False,
    ) -> None:
        self._model = model
        self._graph = graph
        self.options = options
        self.parts = tuple(parts)
        self.device = parts[0].device
        self.startup = Startup(*map(sum, zip(*(astuple(p.startup) for p in parts), strict=True)))
        self.in_agent = any(part.driver.in_agent for part in parts)
        self.kept: Mapping[str, Array] = {}
        """The tensors of the layers named in `keep`, from the last run."""
        self.then: StageNetworks[Network] | None = None
        """The networks of the model's next stage, which close with this one."""
        self.other_batches: LaterBuilds[Network] | None = None
        """Builds of this model at a larger batch, for tiles. It is None if the batch is fixed."""
        self._lock = threading.RLock()
        self._is_simple = len(parts) == 1 and not (options.keep or graph.tail)
        takes_frames = len(parts) == 1 and can_preprocess_on_device(model, parts[0].plan)
        self.frames = FramePath(parts[0], brief) if takes_frames else None
        """Preprocesses images on the device. It is None if the network's input rules that out."""
        self.runs_beside_host = not (self.in_agent or any(p.plan.target.cpu for p in parts))
        """Whether a run leaves the host's cores idle, so that other work should overlap it."""
        self._device_arrays: DeviceArrays | None = None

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
        if model.stages[1:2] not in ((), self._model.stages[1:2]):
            raise InputError(f"{model.name} has another second stage. Compile it instead.")
        view = copy.copy(self)
        view._model = model
        view.kept = {}
        return view

    def run(self, *arrays: Array) -> list[Array]:
        """Return the model's outputs as new float32 arrays. Passing `input` saves a copy.

        For `pyopencl.array`s, it returns such arrays. It raises `Overflow` rather than answer from
        a value that a half could not hold.
        """
        if arrays and is_device_array(arrays[0]):
            return self._run_device_arrays(arrays)
        return self._run(arrays, checked=not self.model.timing_only)

    def run_images(
        self, images: Sequence[FittedImage], further: Sequence[Array], floor: float | None
    ) -> list[Array] | Candidates | None:
        """Run up to a batch of images, with their preprocessing on the device.

        `further` are the other inputs. With a `floor`, a detector may return its likely candidates
        in place of its outputs. None means that the images must go through `run`.
        """
        check_not_forked()
        if not self.frames:
            return None
        with self._lock:
            outputs = self.frames.run(self.model, images, further, floor)
        return (
            self._graph.tail(outputs) if self._graph.tail and isinstance(outputs, list) else outputs
        )

    def preprocess(self, images: Sequence[FittedImage]) -> bool:
        """Do only the preprocessing of `run_images`, and return whether the device could."""
        with self._lock:
            return bool(self.frames and self.frames.preprocess(self.model, images))

    def run_unchecked(self, *arrays: Array) -> list[Array]:
        """Run like `run`, but ignore an overflow. This is for timing and for finding faults."""
        return self._run(arrays, checked=False)

    def overflow(self, *arrays: Array) -> str | None:
        """Return a sentence that names the step in which a half overflows, if one does."""
        with self._lock:
            for part, inputs in self._parts_with_inputs(arrays):
                if part.plan.overflow_at is None:
                    continue
                if step := stepping.first_overflow(part, inputs):
                    return (
                        f"fp16 overflow in step '{step}': a value passes 65504, where a half ends, "
                        "so the outputs would be wrong. Check the preprocessing, or use fp32."
                    )
        return None

    def use_persistent_kernels(self, progress: Progress = silent) -> None:
        """Use persistent kernels where they are faster.

        `compile` does this unless it is `brief`.
        """
        with self._lock:
            for part in self.parts:
                try_persistent_kernels(part, progress)

    def clock_ms(self) -> float:
        """Return the wall-clock time, less all the time spent on transfers to and from an agent."""
        return time.perf_counter() * 1e3 - self.link_ms

    @property
    def link_ms(self) -> float:
        """The time that all runs so far have spent on the way to an agent and back."""
        own_ms = sum(part.driver.link_ms for part in self.parts)
        return own_ms + sum(each.link_ms for each in (self.then, self.other_batches) if each)

    def time(self, arrays: Sequence[Array], repeats: int) -> list[float]:
        """Return the milliseconds of each of `repeats` runs. An agent makes them in one call."""
        if self.in_agent:
            return [trace.wall_ms for trace in self.traces(arrays, repeats, events=False)]
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            self._run(arrays, checked=False)
            times.append((time.perf_counter() - start) * 1e3)
        return times

    def traces(self, arrays: Sequence[Array], repeats: int, events: bool = True) -> list[Trace]:
        """Return a trace of each of `repeats` runs.

        `events` times every command, at a small cost.
        """
        traces: list[Trace] = []
        with self._lock:
            tensors = dict(zip(self._graph.inputs, arrays, strict=False))
            earlier_steps = 0
            for part in self.parts:
                graph = part.plan.graph
                began = time.perf_counter()
                given = [tensors[name] for name in graph.inputs] if traces else arrays
                staged = part.take(given).inputs
                copy_ms = 0 if self.in_agent else (time.perf_counter() - began) * 1e3
                timings, outputs = part.time(staged, repeats, events)
                tensors |= zip(graph.outputs, outputs, strict=False)
                own_traces = [
                    Trace(copy_ms + t.ms, 0, tuple(part.events(t) if events else ()), t.began_ms)
                    for t in timings
                ]
                if traces:
                    pairs = zip(traces, own_traces, strict=True)
                    traces = [concatenated(a, copy_ms, b, earlier_steps) for a, b in pairs]
                else:
                    traces = own_traces
                earlier_steps += len(part.plan.steps)
            if self._graph.tail:
                traces = [self._with_host_layers(trace, tensors) for trace in traces]
        return traces

    def walk(self, *arrays: Array) -> Iterator[Visit]:
        """Run step by step. No other run may come in between."""
        for part, inputs in self._parts_with_inputs(arrays):
            yield from stepping.walk(part, inputs)

    def use(self, index: int, label: str) -> None:
        """Switch a step to another candidate. End its label in `group=N` for a work-group size."""
        with self._lock:
            positions = [(part, n) for part in self.parts for n in range(len(part.plan.steps))]
            part, position = positions[index]
            steps = list(part.bound.steps)
            candidate = named_candidate(steps[position].step.candidates, label)
            steps[position] = part.prepare(position, candidate)
            part.adopt(steps)

    @property
    def input(self) -> Array:
        """An array in pinned memory. Fill it and pass it to `run`."""
        return self.parts[0].staging.inputs[0]

    @property
    def queue(self) -> Any:
        """The `pyopencl.CommandQueue` of its runs. Arrays in its context stay on the device."""
        queue = queue_of(self.parts[0].driver)
        if queue is None:
            raise InputError(f"{self.device.label} runs in another process, so it has no queue.")
        return queue

    @property
    def graph(self) -> Graph:
        """The model's graph as it runs: at its batch, after the layers that normalise pixels."""
        if not self.model.own_size:
            return self._graph
        shapes = dict(self._graph.shapes)
        for graph in (part.plan.graph for part in self.parts):
            tensors = (name for node in graph.nodes for name in node.outputs)
            shapes |= {name: graph.shapes[name] for name in (*graph.inputs, *tensors)}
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
        """Release the device's memory. Closing twice does no harm."""
        with self._lock:
            for part in self.parts:
                part.close()
            if self.then:
                self.then.close()
            if self.other_batches:
                self.other_batches.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, arrays: Sequence[Array], checked: bool) -> list[Array]:
        check_not_forked()
        if self._is_simple:  # The general path below would show in a small network's time.
            with self._lock:
                results, overflowed = self.parts[0].run(arrays)
            if not overflowed:
                return results
        tensors: dict[str, Array] = {}
        kept: dict[str, Array] = {}
        with self._lock:
            for part in self.parts:
                own = [tensors[name] for name in part.plan.graph.inputs] if tensors else arrays
                results, overflowed = part.run(own)
                # An earlier unchecked run may have set the flag, so a second run confirms it.
                if overflowed and checked and (sentence := self.overflow(*arrays)):
                    raise Overflow(sentence)
                names = part.plan.graph.outputs
                tensors.update(zip(names, results, strict=False))
                kept.update(zip(part.plan.kept, results[len(names) :], strict=True))
            self.kept = {layer: kept[layer] for layer in self.options.keep}
        return self._finish(tensors)

    def _run_device_arrays(self, arrays: Sequence[Any]) -> list[Any]:
        check_not_forked()
        part = self.parts[0]
        if len(arrays) != len(part.plan.inputs) or not all(map(is_device_array, arrays)):
            names = ", ".join(part.plan.graph.inputs)
            raise InputError(f"Give a pyopencl array for each of the model's inputs: {names}.")
        if not all(is_in_context(part.driver, array) for array in arrays):
            warn_of_host_copy("they are not in the context of `network.queue`")
        elif self.model.own_size or not self._is_simple:
            warn_of_host_copy("a part of this network needs the host")
        else:
            with self._lock:
                self._device_arrays = self._device_arrays or DeviceArrays(part)
                if outputs := self._device_arrays.run(arrays):
                    return outputs
        # After an overflow, this names the step.
        return [to_device(arrays[0].queue, y) for y in self.run(*map(to_host, arrays))]

    def _with_host_layers(self, trace: Trace, tensors: Mapping[str, Array]) -> Trace:
        """Run the layers that are placed on the host, and add their time to the trace."""
        began = time.perf_counter()
        self._finish(tensors)
        ms = (time.perf_counter() - began) * 1e3
        return replace(trace, wall_ms=trace.wall_ms + ms, host_tail_ms=ms)

    def _finish(self, tensors: Mapping[str, Array]) -> list[Array]:
        outputs = [tensors[name] for name in self._graph.outputs]
        return self._graph.tail(outputs) if self._graph.tail else outputs

    def _parts_with_inputs(
        self, arrays: Sequence[Array]
    ) -> Iterator[tuple[Executor, Sequence[Array]]]:
        first, *others = self.parts
        yield first, arrays
        for second in others:
            tensors = dict(zip(first.plan.graph.outputs, first.run(arrays)[0], strict=False))
            yield second, [tensors[name] for name in second.plan.graph.inputs]


def _normalisation(model: Model) -> tuple[object, ...]:
    """Return the settings that are part of the graph of a network that takes pixels."""
    settings = model.preprocessing
    return settings.scale, settings.mean, settings.std, settings.channels_last
