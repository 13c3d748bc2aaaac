"""A model compiled for one device."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pyopencl as cl

from engine import devices
from engine.devices.opencl import errors
from engine.errors import DeviceError, Error, InputError
from engine.graph.editing import with_inputs
from engine.graph.ops import Array, Shape, show
from engine.kernels.launch import Candidate
from engine.model import Model
from engine.progress import Progress, silent
from engine.runtime import direct
from engine.runtime.binding import Bound, Call, bind
from engine.runtime.buffers import Buffers
from engine.runtime.choice import named_candidate
from engine.runtime.memory import check_memory
from engine.runtime.plan import Plan, Step
from engine.runtime.planner import plan_graph
from engine.runtime.programs import Programs
from engine.runtime.replay import Transfer, enqueue_with_events, prepare_replay
from engine.wording import counted

ON_THE_DEVICE = ("buffers", "programs", "queue", "profiling_queue", "input", "inputs", "results")
"""The attributes that hold a driver's memory, which goes with their last reference."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Startup:
    """What it took to get from a loaded model to the end of its first run."""

    plan_ms: float
    build_ms: float
    programs_built: int
    programs_cached: int
    upload_ms: float
    first_launch_ms: float


@dataclass(frozen=True)
class Event:
    """One command, timed by the device's own clock."""

    role: Literal["upload", "kernel", "transfer", "download"]
    step: int | None
    name: str
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class Trace:
    wall_ms: float
    host_tail_ms: float
    events: tuple[Event, ...]


class Network:
    """Made by `engine.compile`. Use it from one thread at a time, and close it when done."""

    def __init__(self, model: Model, plan: Plan, plan_ms: float, progress: Progress) -> None:
        self.model, self.plan = model, plan
        self.device, self.options = plan.target.device, plan.options
        self.kept: dict[str, Array] = {}
        """The tensors of the layers named in `keep`, from the last run."""
        self._open = ExitStack()
        self._open.enter_context(devices.in_use(self.device))
        self.bound: list[Bound] = []
        self._uploads: list[Transfer] = []
        self._downloads: list[Transfer] = []
        self._replay: Callable[[], object] | None = None
        self._closed = False
        try:
            with errors(f"preparing {model.name} on {self.device.name}"):
                self.startup = self._start(plan_ms, progress)
        except BaseException:
            self.close()
            raise

    @property
    def parts(self) -> "tuple[Network, ...]":
        """One network for each device."""
        return (self,)

    def run(self, *arrays: Array) -> list[Array]:
        """The model's outputs, as new float32 arrays. `input` itself is taken without a copy."""
        self.take(arrays)
        with errors("running the network"):
            self._replay = self._replay or prepare_replay(self.queue, *self._commands())
            self._replay()
        return self._finish()

    def trace(self, *arrays: Array) -> Trace:
        """One run with the device's clock on every command, which makes it a little slower."""
        started = time.perf_counter()
        self.take(arrays)
        with errors("profiling the network"):
            raw = enqueue_with_events(self.profiling_queue, *self._commands())
            returned = time.perf_counter()
            self._finish()
            ended = time.perf_counter()
            names: list[tuple[Any, int | None, str]] = []
            names += [("upload", None, "upload")] * len(self._uploads)
            for index, bound in enumerate(self.bound):
                names += [("kernel", index, call.name) for call in bound.calls]
            names += [("download", None, "download")] * len(self._downloads)
            pairs = zip(names, raw, strict=True)
            events = tuple(Event(*name, e.profile.start, e.profile.end) for name, e in pairs)
        tail_ms = (ended - returned) * 1e3 if self.plan.graph.tail else 0.0
        return Trace((ended - started) * 1e3, tail_ms, events)

    def walk(self, *arrays: Array) -> Iterator[tuple[Step, dict[str, Array], Array]]:
        """Run step by step, giving each with the tensors that it read and the one that it wrote."""
        self.run_until(0, *arrays)
        constants = self.plan.graph.constants
        for index, step in enumerate(self.plan.steps):
            with errors(f"running {step.name}"):
                inputs = {
                    n: constants[n] for node in step.nodes for n in node.inputs if n in constants
                }
                inputs |= {name: self.buffers.read(tensor) for name, tensor in step.inputs.items()}
                if step.custom:  # What it fails to write shows as NaN.
                    self.buffers.spoil(step.result)
                self.bound[index].enqueue(self.queue)
                output = self.buffers.read(step.result)
            yield step, inputs, output

    def run_until(self, index: int, *arrays: Array) -> None:
        """Run the steps before `index`, which leaves that step's inputs on the device."""
        self.take(arrays)
        with errors("running the network"):
            for buffer, host in self._uploads:
                cl.enqueue_copy(self.queue, buffer, host)
            for bound in self.bound[:index]:
                bound.enqueue(self.queue)
            self.queue.finish()

    def use(self, index: int, label: str) -> None:
        """Switch a step to another candidate. End its label in `group=N` for a work-group size."""
        candidate = named_candidate(self.plan.steps[index].candidates, label)
        self.adopt(index, self.bind(index, candidate))

    def bind(self, index: int, candidate: Candidate) -> Bound:
        """Make a step's candidate ready to run, without using it yet."""
        self._check_open()
        step = self.plan.steps[index]
        uploaded = self.bound[index].constants if index < len(self.bound) else {}
        with errors(f"preparing {step.name}"):
            return bind(candidate, step.flops, self.programs, self.buffers, uploaded)

    def adopt(self, index: int, bound: Bound) -> None:
        self.bound[index : index + 1], self._replay = [bound], None
        steps = list(self.plan.steps)
        steps[index] = replace(steps[index], candidate=bound.candidate)
        self.plan = replace(self.plan, steps=tuple(steps))

    def close(self) -> None:
        """Give the device's memory back. Closing twice does no harm."""
        self._closed, self._replay = True, None
        for name in ON_THE_DEVICE:
            vars(self).pop(name, None)
        self.bound, self._uploads, self._downloads = [], [], []
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, plan_ms: float, progress: Progress) -> Startup:
        plan, clock = self.plan, [time.perf_counter()]
        context = cl.Context([devices.handle(self.device)])
        self._open.enter_context(direct.outliving(context))
        self.queue = cl.CommandQueue(context)
        self.profiling_queue = cl.CommandQueue(
            context, properties=cl.command_queue_properties.PROFILING_ENABLE
        )
        self.programs = Programs(context, self.device, self.options.compiler_flags)
        self.programs.prepare((launch for step in plan.steps for launch in step.launches), progress)
        clock.append(time.perf_counter())

        self._load(plan, progress)
        clock.append(time.perf_counter())

        # Some drivers finish compiling here, so it goes step by step, and can be cancelled.
        for array, (buffer, host) in zip(self.inputs, self._uploads, strict=True):
            array[...] = 1
            cl.enqueue_copy(self.queue, buffer, host)
        for index, (step, bound) in enumerate(zip(plan.steps, self.bound, strict=True)):
            progress("First launch", index / len(plan.steps))
            with errors(f"running {step.name}"):
                bound.enqueue(self.queue)
                self.queue.finish()
        clock.append(time.perf_counter())
        build_ms, upload_ms, launch_ms = (float(span) * 1e3 for span in np.diff(clock))
        return Startup(
            plan_ms, build_ms, self.programs.built, self.programs.cached, upload_ms, launch_ms
        )

    def _load(self, plan: Plan, progress: Progress) -> None:
        self.plan, self.bound, self._replay = plan, [], None
        self.buffers = Buffers(self.queue, plan)
        for index, step in enumerate(plan.steps):
            progress("Uploading weights", index / len(plan.steps))
            self.adopt(index, self._first_that_works(index, step))
        self._uploads = [(self.buffers.of(t), self.buffers.pinned(t)) for t in plan.inputs]
        self._downloads = [(self.buffers.of(t), self.buffers.pinned(t)) for t in plan.outputs]
        self.inputs = [
            t.view(host) for t, (_, host) in zip(plan.inputs, self._uploads, strict=True)
        ]
        self.results = [
            t.view(host) for t, (_, host) in zip(plan.outputs, self._downloads, strict=True)
        ]
        self.input = self.inputs[0]
        """An array in pinned memory. Fill it and pass it to `run`."""

    def _resize(self, shapes: Sequence[Shape]) -> None:
        """Plan for a picture of another size. The programs stay; a refusal changes nothing."""
        old, channels = self.plan, 3 if self.options.pixels else 1
        for shape, own in zip(shapes, self.inputs, strict=True):
            fixed = (slice(1), slice(channels, channels + 1))
            if len(shape) != own.ndim or any(shape[axis] != own.shape[axis] for axis in fixed):
                raise InputError(
                    f"The input is {show(shape)}; the model takes {show(own.shape)}, or the same "
                    "at another height and width."
                )
        plan = plan_graph(
            with_inputs(old.graph, shapes), self.model, self.device, self.options, False
        )
        check_memory(self.model.name, plan)
        with errors(f"preparing {self.model.name} for an input of {show(shapes[0])}"):
            try:
                self._load(plan, silent)
            except BaseException:
                self._load(old, silent)
                raise

    def _first_that_works(self, index: int, step: Step) -> Bound:
        others = () if step.name in self.model.pins else step.candidates
        failures = []
        for candidate in dict.fromkeys((step.candidate, *others)):
            try:
                bound = self.bind(index, candidate)
            except DeviceError as error:
                log.info("%s: %s", step.name, error)
                failures.append(error)
            else:
                log.debug("%s: %s", step.name, candidate.label)
                return bound
        raise DeviceError(f"No kernel for '{step.name}' works on {self.device.name}. {failures[0]}")

    def _check_open(self) -> None:
        if self._closed:
            raise Error("This network is closed. Compile the model again.")

    def take(self, arrays: Sequence[Array]) -> None:
        """Copy arrays into `inputs`, the pinned memory from which a run starts."""
        self._check_open()
        if len(arrays) != len(self.inputs):
            wanted = f"{counted(len(self.inputs), 'array')} ({', '.join(self.plan.graph.inputs)})"
            raise InputError(f"The model takes {wanted}, not {len(arrays)}.")
        for given, own in zip(arrays, self.inputs, strict=True):
            if given is own:
                continue
            array = np.asarray(given)
            if array.shape != own.shape:
                if self.model.own_size:
                    self._resize([np.shape(each) for each in arrays])
                    return self.take(arrays)
                raise InputError(
                    f"The input is {show(array.shape)}; the model takes {show(own.shape)}."
                )
            if not np.can_cast(array.dtype, own.dtype, "same_kind"):
                raise InputError(f"The input holds {array.dtype}; the model takes {own.dtype}.")
            np.copyto(own, array)

    def _commands(self) -> tuple[list[Transfer], list[Call], list[Transfer]]:
        return self._uploads, [c for bound in self.bound for c in bound.calls], self._downloads

    def _outputs(self) -> list[Array]:
        return [np.array(result, np.float32, order="C") for result in self.results]

    def _finish(self) -> list[Array]:
        outputs = self._outputs()
        if self.plan.kept:
            with errors("reading a kept layer"):
                self.kept = {layer: self.buffers.read(t) for layer, t in self.plan.kept.items()}
        return self.plan.graph.tail(outputs) if self.plan.graph.tail else outputs
