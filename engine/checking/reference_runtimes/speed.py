"""Time a model on the host's CPU without OpenCL, to show whether the device is worth using."""

import logging
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from engine.checking.reference_runtimes.exported import exported_bytes, output_error
from engine.checking.reference_runtimes.runtimes import (
    RuntimeSession,
    has_onnx_runtime,
    start_onnx_runtime,
    start_opencv,
)
from engine.errors import Cancelled, ModelError
from engine.graph import Graph
from engine.graph.ops import Array
from engine.graph.passes.batching import with_batch
from engine.graph.reference import evaluate
from engine.model import Model
from engine.progress import Progress, silent
from engine.quantities import Positive
from engine.timing import by_wall_clock, time_in_turns
from engine.tolerances import QUANTISED_NOISE_LIMIT, TOLERANCES

log = logging.getLogger(__name__)

MAX_RUNS = 20
_MAX_SECONDS = 10.0
"""A slow runtime gets fewer runs than were asked for, so that it takes about this long."""
_MAX_ERROR_CHARACTERS = 300


@dataclass(frozen=True)
class HostRun:
    """Another runtime's median time for the same model, on the host's CPU."""

    engine: str
    """The runtime's name and version."""
    ms: Positive | None
    problem: str | None = None
    """Why it has no time, or how far its outputs differ from ours."""


def time_baselines(
    model: Model,
    arrays: Sequence[Array],
    expected: Sequence[Array],
    *,
    precision: str = "fp32",
    runs: int = MAX_RUNS,
    progress: Progress = silent,
) -> tuple[HostRun, ...]:
    """Time OpenCV's dnn, and ONNX Runtime if it is installed.

    `expected` are our outputs for `arrays`, computed in `precision`. The runtimes are timed one
    after the other, because each keeps its threads spinning after a run.
    """
    starters: dict[str, Callable[[bytes, Graph], RuntimeSession]] = {"OpenCV dnn": start_opencv}
    if has_onnx_runtime():
        starters["ONNX Runtime"] = partial(start_onnx_runtime, exact=False)

    progress("Preparing the model for other runtimes", None)
    graph = model.graph
    if arrays[0].shape != graph.input_shape:
        graph = with_batch(graph, len(arrays[0]))
    device_part = replace(graph, tail=None, declared={})
    try:
        data = exported_bytes(model, device_part)
    except ModelError as error:
        return tuple(HostRun(name, None, str(error)) for name in starters)
    if graph.tail:  # Rounding reorders near ties, so the host layers' inputs are compared.
        expected = evaluate(device_part, *arrays)
    limit = QUANTISED_NOISE_LIMIT if graph.quantised else TOLERANCES[precision].network

    baselines = []
    for name, start in starters.items():
        progress(f"Starting {name}", None)
        try:
            session = start(data, device_part)
            distance = output_error(session.run(arrays), expected)
            contender = by_wall_clock(partial(_run_whole_model, session, graph, arrays))
            (times,) = time_in_turns(
                [contender],
                _MAX_SECONDS,
                max_runs=runs,
                progress=progress,
                message=f"Timing {name}",
            )
        except Cancelled:
            raise
        except Exception as error:  # Each runtime has errors of its own, with no common base class.
            log.debug("%s failed", name, exc_info=True)
            reason = textwrap.shorten(str(error), _MAX_ERROR_CHARACTERS)
            baselines.append(HostRun(name, None, f"It cannot run this model: {reason}"))
            continue
        problem = None
        if distance > limit:
            problem = f"Its outputs differ from ours by {distance:.2g} (relative L2)."
        baselines.append(HostRun(session.title, times.median_ms, problem))
    return tuple(baselines)


def _run_whole_model(session: RuntimeSession, graph: Graph, arrays: Sequence[Array]) -> None:
    """Run the runtime, and then the host layers that our own latency includes too."""
    outputs = session.run(arrays)
    if graph.tail:
        graph.tail([outputs[name] for name in graph.outputs])
