"""What `engine.compile` returns: a model that is ready to run, on one device or on two."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from engine.devices import Device
from engine.graph import Graph, HostTail
from engine.graph.ops import Array
from engine.model import Model
from engine.planning.plan import Memory, Options, Step

if TYPE_CHECKING:
    from engine.runtime.device_network import DeviceNetwork

Role = Literal["upload", "kernel", "transfer", "download"]
Walk = Iterator[tuple[Step, dict[str, Array], Array]]
"""Each step, with the tensors that it read and the one that it wrote."""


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

    role: Role
    step: int | None
    name: str
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class Trace:
    wall_ms: float
    host_tail_ms: float
    events: tuple[Event, ...]


class Network(ABC):
    """Use it from one thread at a time, and close it when done."""

    startup: Startup

    def __init__(
        self, model: Model, device: Device, options: Options, tail: HostTail | None
    ) -> None:
        self.model, self.device, self.options, self._tail = model, device, options, tail
        self.kept: Mapping[str, Array] = {}
        """The tensors of the layers named in `keep`, from the last run."""

    def run(self, *arrays: Array) -> list[Array]:
        """The model's outputs, as new float32 arrays. `input` itself is taken without a copy."""
        self.launch(*arrays)
        return self._outputs()

    overflow = None
    tuned_steps = 0

    def run_unchecked(self, *arrays: Array) -> list[Array]:
        return self.run(*arrays)

    def trace(self, *arrays: Array) -> Trace:
        """One run with the device's clock on every command, which makes it a little slower."""
        started = time.perf_counter()
        read_events = self.launch_timed(*arrays)
        returned = time.perf_counter()
        self._outputs()
        ended = time.perf_counter()
        tail_ms = (ended - returned) * 1e3 if self._tail else 0.0
        return Trace((ended - started) * 1e3, tail_ms, tuple(read_events()))

    @property
    def input(self) -> Array:
        """An array in pinned memory. Fill it and pass it to `run`."""
        return self.parts[0].staging.inputs[0]

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(step for part in self.parts for step in part.plan.steps)

    @property
    def memory(self) -> Memory:
        sizes = (astuple(part.plan.memory) for part in self.parts)
        return Memory(*map(sum, zip(*sizes, strict=True)))

    @property
    @abstractmethod
    def parts(self) -> "tuple[DeviceNetwork, ...]":
        """One network for each device. `device` is the first one's."""

    @property
    @abstractmethod
    def graph(self) -> Graph:
        """The model's graph as it runs: at its batch, after the layers that normalise pixels."""

    @property
    @abstractmethod
    def results(self) -> Sequence[Array]:
        """The graph's outputs where the last run left them. The next one overwrites them."""

    @abstractmethod
    def launch(self, *arrays: Array) -> None:
        """Run, which fills `results` and `kept`."""

    @abstractmethod
    def launch_timed(self, *arrays: Array) -> Callable[[], list[Event]]:
        """The same with events. Reading them takes time, so a function does that later."""

    @abstractmethod
    def walk(self, *arrays: Array) -> Walk:
        """Run step by step."""

    @abstractmethod
    def use(self, index: int, label: str) -> None:
        """Switch a step to another candidate. End its label in `group=N` for a work-group size."""

    @abstractmethod
    def close(self) -> None:
        """Give the device's memory back. Closing twice does no harm."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _outputs(self) -> list[Array]:
        outputs = [np.array(result, np.float32, order="C") for result in self.results]
        return self._tail(outputs) if self._tail else outputs
