"""Try another kernel for one step, and see what it does to the time."""

from dataclasses import dataclass
from itertools import islice

from engine.graph.ops import Array
from engine.graph.reference import relative_error
from engine.profiling.measure import profile
from engine.profiling.records import TimedStep
from engine.progress import Progress, silent
from engine.runtime.inputs import arrays_for, sample_of
from engine.runtime.network import Network
from engine.tolerances import TOLERANCES

SECONDS = 0.6


@dataclass(frozen=True)
class Trial:
    """A step with its own kernel and with another, each timed within whole runs."""

    before: TimedStep
    after: TimedStep
    agrees: bool
    """Whether the two wrote the same tensor, within the precision's tolerance."""

    @property
    def change(self) -> float | None:
        """In percent. Positive is slower."""
        before, after = self.before.ms, self.after.ms
        return 100 * (after / before - 1) if before and after else None


def try_kernel(network: Network, index: int, label: str, progress: Progress = silent) -> Trial:
    """The network has its own kernel again afterwards."""
    own, arrays = (
        network.steps[index].candidate.label,
        arrays_for(network, sample_of(network.model, None)),
    )

    def observe() -> tuple[TimedStep, Array]:
        written = next(islice(network.walk(*arrays), index, None)).output
        timed = profile(network, seconds=SECONDS, limits=False, progress=progress)
        return timed.layers[index], written

    progress(f"Building {label}", None)
    network.use(index, label)
    try:
        after, theirs = observe()
    finally:
        network.use(index, own)
    before, ours = observe()
    limit = TOLERANCES[network.options.precision].step
    if (kind := network.graph.type(network.steps[index].output)).quantised:
        return Trial(
            before, after, bool((abs(theirs - ours) < 1.5 * kind.broadcast_scale(ours.ndim)).all())
        )
    return Trial(before, after, relative_error(theirs, ours) <= limit)
