"""Choose each step's kernel from the candidates that the kernel families offer."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from engine.errors import DeviceError, InputError, ModelError
from engine.graph import Graph
from engine.kernels import families
from engine.kernels.launch import Candidate
from engine.planning.limits import obstacle
from engine.planning.pins import Pin, named_candidate
from engine.planning.plan import Placed, Step


def ranked_step(
    graph: Graph, placed: Placed, pin: Pin | None, tuned_labels: Mapping[str, str]
) -> Step:
    """Return the step with its candidates, and with one of them chosen.

    A pin comes first. Next is the label that tuning stored for the task's signature, if that
    candidate fits the device. Otherwise the shortest predicted time wins.
    """
    candidates = families.candidates(placed.task)
    tuned = False
    if pin:
        chosen = _pinned_candidate(placed, pin, candidates)
    else:
        chosen = _fastest_candidate(placed, candidates)
        if label := tuned_labels.get(placed.task.signature):
            with suppress(InputError):
                preferred = named_candidate(candidates, label)
                tuned = preferred is not chosen
                chosen = preferred
    return Step(
        **vars(placed),
        flops=sum(graph.flops(node) for node in placed.nodes),
        candidates=tuple(candidates),
        candidate=chosen,
        tuned=tuned,
    )


def first_that_fits(candidates: Sequence[Candidate]) -> Candidate | None:
    return next((candidate for candidate in candidates if not obstacle(candidate)), None)


def _pinned_candidate(placed: Placed, pin: Pin, candidates: Sequence[Candidate]) -> Candidate:
    try:
        return pin.choose(candidates)
    except InputError as error:
        raise ModelError(f"The kernel pinned for '{placed.name}' cannot be used. {error}") from None


def _fastest_candidate(placed: Placed, candidates: Sequence[Candidate]) -> Candidate:
    fastest = first_that_fits(candidates)
    if not fastest:
        device = placed.task.target.device
        raise DeviceError(f"'{placed.name}' does not fit {device.name}: {obstacle(candidates[0])}.")
    return fastest
