"""Try another kernel for one step, and measure what it does to the step's time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from engine.graph.ops import Array
from engine.profiling.clock import read_events
from engine.profiling.events import step_run_ms, timed_step
from engine.profiling.timings import TimedStep
from engine.progress import Progress, silent
from engine.runtime.execution.records import Trace
from engine.runtime.inputs import arrays_for, sample_of
from engine.runtime.network import Network
from engine.timing import noise_percent, relative_margin, time_in_turns
from engine.tolerances import compare_step_outputs

SECONDS = 1.0
_MAX_RUNS = 200


@dataclass(frozen=True)
class Trial:
    """A step with its own kernel and with another, each timed within whole runs."""

    before: TimedStep
    after: TimedStep
    agrees: bool
    """Whether the two kernels wrote the same tensor, within the precision's tolerance."""
    noise: float
    """The change in percent that the scatter of the runs could cause."""

    @property
    def change(self) -> float | None:
        """The change in time, in percent. Positive is slower."""
        if not (self.before.ms and self.after.ms):
            return None
        return 100 * (self.after.ms / self.before.ms - 1)


def try_kernel(network: Network, index: int, label: str, progress: Progress = silent) -> Trial:
    """Time a step with its own kernel and with the one that `label` names, in turns.

    The network has its own kernel again afterwards.
    """
    own_label = network.steps[index].candidate.label
    arrays = arrays_for(network, sample_of(network.model, None))
    own_traces: list[Trace] = []
    other_traces: list[Trace] = []

    def run(kernel_label: str, kept: list[Trace], count: int) -> list[float]:
        network.use(index, kernel_label)
        traces = network.traces(arrays, count)
        kept += traces[1:] or traces  # The first run after a switch of kernels is not typical.
        return [trace.wall_ms for trace in traces]

    progress(f"Building {label}", None)
    network.use(index, label)
    try:
        contenders = [partial(run, own_label, own_traces), partial(run, label, other_traces)]
        time_in_turns(contenders, SECONDS, max_runs=_MAX_RUNS, progress=progress)
        after, after_margin, actual = _observe(network, index, arrays, other_traces)
    finally:
        network.use(index, own_label)
    before, before_margin, expected = _observe(network, index, arrays, own_traces)
    output_type = network.graph.type(network.steps[index].output)
    agreement = compare_step_outputs(actual, expected, network.options.precision, output_type)
    return Trial(before, after, agreement.passed, noise_percent(before_margin, after_margin))


def _observe(
    network: Network, index: int, arrays: Sequence[Array], traces: Sequence[Trace]
) -> tuple[TimedStep, float, Array]:
    """Return the record, the relative margin and the output of a step with its present kernel."""
    step = network.steps[index]
    traces = traces[1:]  # The timer's first call only estimates the length of a run.
    readings = read_events(traces, network.device.timer_ns)
    run_ms = step_run_ms(traces, readings, index)
    margin = relative_margin(run_ms.tolist()) if run_ms.size else 0.0
    output = next(islice(network.walk(*arrays), index, None)).output
    return timed_step(step, run_ms, readings, step.device != network.device), margin, output
