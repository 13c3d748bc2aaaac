"""A plan carried out on one device."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl

from engine import devices
from engine.devices.opencl.status import errors
from engine.errors import DeviceError, Error
from engine.graph import Graph
from engine.graph.ops import Array, Shape, show
from engine.graph.passes.editing import with_inputs
from engine.kernels.launch import Candidate
from engine.model import Model
from engine.planning.memory import check_memory
from engine.planning.plan import Plan, Step
from engine.planning.planner import plan_graph
from engine.planning.ranking import named_candidate
from engine.progress import Progress, silent
from engine.runtime import direct
from engine.runtime.binding import Bound, Call, bind
from engine.runtime.buffers import Buffers
from engine.runtime.network import Event, Network, Role, Startup, Walk
from engine.runtime.programs import Programs
from engine.runtime.replay import enqueue_with_events, prepare_replay
from engine.runtime.staging import Staging

ON_THE_DEVICE = ("buffers", "programs", "queue", "profiling_queue")
"""The attributes that hold a driver's memory, which goes with their last reference."""

log = logging.getLogger(__name__)


class DeviceNetwork(Network):
    """Each step has its kernels built, its weights uploaded and its arguments set in `bound`."""

    def __init__(self, model: Model, plan: Plan, plan_ms: float, progress: Progress) -> None:
        super().__init__(model, plan.target.device, plan.options, plan.graph.tail)
        self.plan = plan
        self.bound: list[Bound] = []
        self._staging: Staging | None = None
        self._replay: Callable[[], object] | None = None
        self._open = ExitStack()
        self._open.enter_context(devices.in_use(self.device))
        try:
            with errors(f"preparing {model.name} on {self.device.name}"):
                self.startup = self._start(plan_ms, progress)
        except BaseException:
            self.close()
            raise

    @property
    def parts(self) -> "tuple[DeviceNetwork, ...]":
        return (self,)

    @property
    def graph(self) -> Graph:
        return self.plan.graph

    @property
    def results(self) -> list[Array]:
        return self.staging.results

    @property
    def staging(self) -> Staging:
        return self._check_open()

    def take(self, *arrays: Array) -> None:
        """Copy arrays to where a run starts from."""
        if self.model.own_size and (shapes := self.staging.other_size(arrays)):
            self._resize(shapes)
        self.staging.take(arrays)

    def launch(self, *arrays: Array) -> None:
        self.take(*arrays)
        with errors("running the network"):
            self._replay = self._replay or prepare_replay(self.queue, self.staging, self._calls())
            self._replay()
            self._read_kept()

    def launch_timed(self, *arrays: Array) -> Callable[[], list[Event]]:
        self.take(*arrays)
        with errors("profiling the network"):
            stamps = enqueue_with_events(self.profiling_queue, self.staging, self._calls())
            self._read_kept()
        return lambda: self._events(stamps)

    def walk(self, *arrays: Array) -> Walk:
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
        self.take(*arrays)
        with errors("running the network"):
            for buffer, host in self.staging.uploads:
                cl.enqueue_copy(self.queue, buffer, host)
            for bound in self.bound[:index]:
                bound.enqueue(self.queue)
            self.queue.finish()

    def use(self, index: int, label: str) -> None:
        self._check_open()
        candidate = named_candidate(self.plan.steps[index].candidates, label)
        self.adopt(index, self.bind(index, candidate))

    def bind(self, index: int, candidate: Candidate) -> Bound:
        """Make a step's candidate ready to run, without using it yet."""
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
        self.bound, self._staging, self._replay = [], None, None
        for name in ON_THE_DEVICE:
            self.__dict__.pop(name, None)
        self._open.close()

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
        for array, (buffer, host) in zip(self.staging.inputs, self.staging.uploads, strict=True):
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
        self._staging = Staging(self.buffers, plan)

    def _resize(self, shapes: Sequence[Shape]) -> None:
        """Plan for a picture of another size. The programs stay; a refusal changes nothing."""
        old, graph = self.plan, with_inputs(self.graph, shapes)
        plan = plan_graph(graph, self.model, self.device, self.options, tensor_cores=False)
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

    def _check_open(self) -> Staging:
        if not self._staging:
            raise Error("This network is closed. Compile the model again.")
        return self._staging

    def _calls(self) -> list[Call]:
        return [call for bound in self.bound for call in bound.calls]

    def _read_kept(self) -> None:
        self.kept = {layer: self.buffers.read(tensor) for layer, tensor in self.plan.kept.items()}

    def _events(self, stamps: Sequence[Any]) -> list[Event]:
        names: list[tuple[Role, int | None, str]] = []
        names += [("upload", None, "upload")] * len(self.staging.uploads)
        for index, bound in enumerate(self.bound):
            names += [("kernel", index, call.name) for call in bound.calls]
        names += [("download", None, "download")] * len(self.staging.downloads)
        with errors("reading the device's clock"):
            pairs = zip(names, stamps, strict=True)
            return [Event(*name, stamp.profile.start, stamp.profile.end) for name, stamp in pairs]
