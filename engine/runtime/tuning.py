"""Tune a network: find faster kernels for its steps by timing their candidates.

`tune` only returns what it found. `store_tuning` makes such a result the device's default for
later compilations, and `tune_and_store` does both, as `layerscope tune` does.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from engine.devices import Device
from engine.errors import InputError, OutputError
from engine.model import Model
from engine.planning.planner import pins_for_tuned
from engine.progress import Progress, silent
from engine.runtime.findings.tuning_store import Timings, add_timings, stored_tuning
from engine.runtime.kernel_search import KernelChange, KernelSearch
from engine.runtime.network import Network
from engine.wording import counted, duration

USUAL_SECONDS = 40
"""The time that tuning gets where the user does not name one."""


@dataclass(frozen=True)
class TuningResult:
    """What tuning found."""

    pins: dict[str, str]
    """The kernel choices, as labels by step name, including the model's own pins.

    `replace(model, pins=pins)` compiles to the tuned network, whatever is stored. The labels are
    valid for the devices, options and input size that were tuned.
    """
    before_ms: float
    """The time of a whole run with the network's own kernels."""
    after_ms: float
    tried: int
    """The number of candidates that were tried."""
    remaining: int
    """The number of promising candidates for which the time did not suffice."""
    changes: tuple[KernelChange, ...]
    timings: tuple[tuple[Device, Timings], ...]
    """The measurements on each of the network's devices, which `store_tuning` keeps."""
    problem: str | None = None
    """Why `tune_and_store` could not store the result, if it could not."""

    def sentences(self, model: Model) -> list[str]:
        tried = f"{counted(self.tried, 'kernel')} tried"
        if self.changes:
            times = f"{duration(self.before_ms)} to {duration(self.after_ms)}"
            sentences = [
                f"{tried}, {counted(len(self.changes), 'step')} improved. "
                f"A run went from {times} ({self.after_ms / self.before_ms - 1:+.0%})."
            ]
        else:
            sentences = [
                f"{tried}, and none made a whole run clearly faster. A run takes "
                f"{duration(self.after_ms)}."
            ]
        if self.remaining:
            sentences.append(f"Tune again to go on with {counted(self.remaining, 'more kernel')}.")
        if model.graph.custom:
            sentences.append("Custom kernels are left as they are.")
        return sentences


def tune(
    network: Network,
    seconds: float,
    progress: Progress = silent,
    *,
    earlier: Sequence[tuple[Device, Timings]] = (),
    on_interrupt: Callable[[TuningResult], None] | None = None,
) -> TuningResult:
    """Search for `seconds`, and return the best kernels found. Nothing is stored.

    The network has its own kernels again afterwards. Pinned steps are left alone, and two devices
    get half of the time each. With the `timings` of an `earlier` result, the search goes on where
    that one ended. If it is cancelled or fails, `on_interrupt` gets what it has found so far.
    """
    if not seconds > 0:
        raise InputError(f"Tuning needs a positive number of seconds, not {seconds:g}.")
    part_count = len(network.parts)
    searches: list[KernelSearch] = []

    def overall_progress(message: str, fraction: float | None) -> None:
        finished = len(searches) - 1
        progress(message, None if fraction is None else (finished + fraction) / part_count)

    try:
        for part in network.parts:
            known = dict(earlier).get(part.device, Timings())
            with part.doing("tuning"):
                searches.append(KernelSearch(part, seconds / part_count, known, overall_progress))
                searches[-1].run()
    except BaseException:
        if on_interrupt:
            on_interrupt(_result(network, searches))
        raise
    return _result(network, searches)


def store_tuning(result: TuningResult) -> None:
    """Keep a result in the cache, so that `engine.compile` uses its kernels on these devices.

    Raises `OutputError` if the cache cannot be written.
    """
    for device, timings in result.timings:
        add_timings(device, timings)


def tune_and_store(network: Network, seconds: float, progress: Progress = silent) -> TuningResult:
    """Continue the tuning that is stored for the network's devices, and store what is found.

    What was found before a cancellation is stored too. Compile the model again to use the result.
    """

    def store_partial_result(result: TuningResult) -> None:
        with suppress(OutputError):  # The interruption is the error to report.
            store_tuning(result)

    earlier = [(part.device, stored_tuning(part.device)) for part in network.parts]
    result = tune(network, seconds, progress, earlier=earlier, on_interrupt=store_partial_result)
    try:
        store_tuning(result)
    except OutputError as error:
        return replace(result, problem=str(error))
    return result


def _result(network: Network, searches: Sequence[KernelSearch]) -> TuningResult:
    plans = [search.best_plan for search in searches]
    plans += [part.plan for part in network.parts[len(searches) :]]
    return TuningResult(
        pins=pins_for_tuned(network.model, network.options, plans),
        before_ms=sum(search.before_ms for search in searches),
        after_ms=sum(search.after_ms for search in searches),
        tried=sum(search.tried for search in searches),
        remaining=sum(search.remaining for search in searches),
        changes=tuple(change for search in searches for change in search.changes),
        timings=tuple((search.executor.device, search.timings) for search in searches),
    )
