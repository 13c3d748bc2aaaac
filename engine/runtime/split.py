"""A model on two devices: two ordinary networks, and the host's memory between them."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import astuple, replace

from engine.graph import Graph
from engine.graph.ops import Array
from engine.model import Model
from engine.planning.plan import Options, Plan
from engine.planning.planner import whole_graph
from engine.progress import Progress
from engine.runtime.device_network import DeviceNetwork
from engine.runtime.network import Event, Network, Startup, Walk


class SplitNetwork(Network):
    """The first part's results are the second's inputs, or outputs that are finished early."""

    def __init__(
        self,
        model: Model,
        options: Options,
        plans: Sequence[Plan],
        plan_ms: float,
        progress: Progress,
    ) -> None:
        self._whole = whole_graph(model, options)
        super().__init__(model, plans[0].target.device, options, self._whole.tail)
        with ExitStack() as stack:
            self._first = stack.enter_context(DeviceNetwork(model, plans[0], plan_ms, progress))
            self._second = stack.enter_context(DeviceNetwork(model, plans[1], 0.0, progress))
            self._open = stack.pop_all()
        startups = zip(*(astuple(part.startup) for part in self.parts), strict=True)
        self.startup = Startup(*map(sum, startups))

    @property
    def parts(self) -> tuple[DeviceNetwork, ...]:
        return self._first, self._second

    @property
    def graph(self) -> Graph:
        """With the parts' shapes, which may follow the picture's size."""
        first, second = self._first.graph, self._second.graph
        late = {node.output: second.shapes[node.output] for node in second.nodes}
        return replace(self._whole, shapes={**self._whole.shapes, **first.shapes, **late})

    @property
    def results(self) -> list[Array]:
        made = _named_results(self._first) | _named_results(self._second)
        return [made[name] for name in self._whole.outputs]

    def launch(self, *arrays: Array) -> None:
        self._first.launch(*arrays)
        self._second.launch(*self._crossing())
        self._gather_kept()

    def launch_timed(self, *arrays: Array) -> Callable[[], list[Event]]:
        early = self._first.launch_timed(*arrays)
        handing = time.perf_counter()
        self._second.take(*self._crossing())
        copy_ns = round((time.perf_counter() - handing) * 1e9)
        late = self._second.launch_timed(*self._second.staging.inputs)
        self._gather_kept()
        return lambda: _joined(early(), copy_ns, late(), len(self._first.steps))

    def walk(self, *arrays: Array) -> Walk:
        yield from self._first.walk(*arrays)
        self._first.launch(*arrays)
        yield from self._second.walk(*self._crossing())

    def use(self, index: int, label: str) -> None:
        steps = len(self._first.steps)
        if index < steps:
            self._first.use(index, label)
        else:
            self._second.use(index - steps, label)

    def close(self) -> None:
        self._open.close()

    def _crossing(self) -> list[Array]:
        made = _named_results(self._first)
        return [made[name] for name in self._second.graph.inputs]

    def _gather_kept(self) -> None:
        both = {**self._first.kept, **self._second.kept}
        self.kept = {layer: both[layer] for layer in self.options.keep}


def _named_results(part: DeviceNetwork) -> dict[str, Array]:
    return dict(zip(part.graph.outputs, part.results, strict=True))


def _joined(early: list[Event], copy_ns: int, late: list[Event], early_steps: int) -> list[Event]:
    """The devices share no clock, so the second's events are put right after the first's."""
    end_ns = max(event.end_ns for event in early)
    origin = min((event.start_ns for event in late if event.start_ns > 0), default=0)
    shift_ns = end_ns + copy_ns - origin
    return [
        *(_as_transfer(event, "download") for event in early),
        Event("transfer", None, "transfer: host copy", end_ns, end_ns + copy_ns),
        *(_as_transfer(_moved(event, early_steps, shift_ns), "upload") for event in late),
    ]


def _as_transfer(event: Event, role: str) -> Event:
    return (
        replace(event, role="transfer", name=f"transfer: {role}") if event.role == role else event
    )


def _moved(event: Event, steps: int, shift_ns: int) -> Event:
    """An event that the driver did not stamp stays so, and the profile says it."""
    shift_ns *= event.start_ns > 0
    step = None if event.step is None else event.step + steps
    return Event(event.role, step, event.name, event.start_ns + shift_ns, event.end_ns + shift_ns)
