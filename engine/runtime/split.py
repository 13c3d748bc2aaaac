"""A model on two devices: two ordinary networks, and the host's memory between them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple, replace
from typing import Self

import numpy as np

from engine.graph.ops import Array
from engine.model import Model
from engine.progress import Progress
from engine.runtime.network import Event, Network, Startup, Trace
from engine.runtime.plan import Options, Plan, Step
from engine.runtime.planner import whole_graph


class _First(Network):
    """Its outputs are handed on at once, so they are not copied out of pinned memory first."""

    def _outputs(self) -> list[Array]:
        return self.results


class SplitNetwork:
    """It is used like a `Network`. `device` is the first; each step knows its own."""

    def __init__(
        self,
        model: Model,
        options: Options,
        plans: Sequence[Plan],
        plan_ms: float,
        progress: Progress,
    ) -> None:
        self.model, self.options, self._graph = model, options, whole_graph(model, options)
        with ExitStack() as stack:
            self._first = stack.enter_context(_First(model, plans[0], plan_ms, progress))
            self._second = stack.enter_context(Network(model, plans[1], 0.0, progress))
            self._open = stack.pop_all()
        self.parts, self.device = (self._first, self._second), self._first.device
        startups = zip(*(astuple(part.startup) for part in self.parts), strict=True)
        self.startup = Startup(*map(sum, startups))

    @property
    def input(self) -> Array:
        return self._first.input

    @property
    def kept(self) -> dict[str, Array]:
        both = self._first.kept | self._second.kept
        return {layer: both[layer] for layer in self.options.keep if layer in both}

    @property
    def plan(self) -> Plan:
        """The first part's, with the steps and the memory of both."""
        first, second = self._first.plan, self._second.plan
        shapes = {**self._graph.shapes, **first.graph.shapes}
        shapes |= {node.output: second.graph.shapes[node.output] for node in second.graph.nodes}
        graph = replace(self._graph, shapes=shapes)
        return replace(
            first, graph=graph, options=self.options, steps=first.steps + second.steps,
            views=first.views + second.views, following=second,
        )  # fmt: skip

    def run(self, *arrays: Array) -> list[Array]:
        self._first.run(*arrays)
        return self._finish(self._second.run(*self._crossing()))

    def trace(self, *arrays: Array) -> Trace:
        """The devices share no clock, so the second's events are put right after the first's."""
        started = time.perf_counter()
        early = self._first.trace(*arrays).events
        handing = time.perf_counter()
        self._second.take(self._crossing())
        copy_ns = round((time.perf_counter() - handing) * 1e9)
        late = self._second.trace(*self._second.inputs).events
        returned = time.perf_counter()
        self._finish(self._second.results)
        ended = time.perf_counter()

        end_ns = max(event.end_ns for event in early)
        origin = min((event.start_ns for event in late if event.start_ns > 0), default=0)
        steps, shift = len(self._first.plan.steps), end_ns + copy_ns - origin
        events = (
            *(_as_transfer(event, "download") for event in early),
            Event("transfer", None, "transfer: host copy", end_ns, end_ns + copy_ns),
            *(_as_transfer(_moved(event, steps, shift), "upload") for event in late),
        )
        tail_ms = (ended - returned) * 1e3 if self._graph.tail else 0.0
        return Trace((ended - started) * 1e3, tail_ms, events)

    def walk(self, *arrays: Array) -> Iterator[tuple[Step, dict[str, Array], Array]]:
        yield from self._first.walk(*arrays)
        self._first.run(*arrays)
        yield from self._second.walk(*self._crossing())

    def use(self, index: int, label: str) -> None:
        steps = len(self._first.plan.steps)
        if index < steps:
            self._first.use(index, label)
        else:
            self._second.use(index - steps, label)

    def close(self) -> None:
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _made(self) -> dict[str, Array]:
        return dict(zip(self._first.plan.graph.outputs, self._first.results, strict=True))

    def _crossing(self) -> list[Array]:
        made = self._made()
        return [made[name] for name in self._second.plan.graph.inputs]

    def _finish(self, late: Sequence[Array]) -> list[Array]:
        early, own = self._made(), dict(zip(self._second.plan.graph.outputs, late, strict=True))
        outputs = [
            own[name] if name in own else np.array(early[name], np.float32, order="C")
            for name in self._graph.outputs
        ]
        return self._graph.tail(outputs) if self._graph.tail else outputs


def _as_transfer(event: Event, role: str) -> Event:
    return (
        replace(event, role="transfer", name=f"transfer: {role}") if event.role == role else event
    )


def _moved(event: Event, steps: int, shift_ns: int) -> Event:
    """An event that the driver did not stamp stays so, and the profile says it."""
    shift_ns *= event.start_ns > 0
    step = None if event.step is None else event.step + steps
    return Event(event.role, step, event.name, event.start_ns + shift_ns, event.end_ns + shift_ns)
