"""The same network on the host's CPU, without OpenCL: is the device worth using?"""

import logging
import statistics
import textwrap
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.checking.reference_runtimes import exported as peers
from engine.errors import Cancelled, ModelError
from engine.graph import Graph
from engine.graph.ops import Array
from engine.graph.passes.batching import with_batch
from engine.graph.reference import evaluate
from engine.model import Model
from engine.progress import Progress, silent
from engine.quantities import Positive
from engine.tolerances import QUANTISED_NOISE_LIMIT

log = logging.getLogger(__name__)

WARM_UP_RUNS = 2
SECONDS = 10.0
"""After this long an engine gets no more runs, if it has had three."""
MAX_DISAGREEMENT = 0.05
"""Above what a device in half precision adds."""


@dataclass(frozen=True)
class HostRun:
    """The same network on the host's CPU without OpenCL: its median, or why there is none."""

    engine: str
    ms: Positive | None
    problem: str | None = None


def time_baselines(
    model: Model,
    arrays: Sequence[Array],
    expected: Sequence[Array],
    *,
    runs: int = 20,
    progress: Progress = silent,
) -> tuple[HostRun, ...]:
    """Time OpenCV's dnn, and ONNX Runtime if installed, on inputs that gave us `expected`."""
    engines = peers.installed()
    progress("Preparing the model for other engines", None)
    graph = model.graph
    if arrays[0].shape != graph.input_shape:
        graph = with_batch(graph, len(arrays[0]))
    body = replace(graph, tail=None, declared={})
    try:
        data = peers.as_onnx(model, body)
    except ModelError as error:
        return tuple(HostRun(name, None, str(error)) for name in engines)
    if graph.tail:  # Rounding reorders near ties, so what goes into the tail is compared.
        expected = evaluate(body, *arrays)
    baselines = []
    for name, start in engines.items():
        progress(f"Starting {name}", None)
        try:
            version, run = start(data, body)
            distance = peers.distance(run(arrays), expected)
            ms = _median_ms(run, graph, arrays, runs, progress, f"Timing {name}")
        except Cancelled:
            raise
        except Exception as error:  # Each engine has errors of its own, with no common base.
            log.debug("%s failed", name, exc_info=True)
            problem = f"It cannot run this model: {textwrap.shorten(str(error), 300)}"
            baselines.append(HostRun(name, None, problem))
            continue
        problem = f"Its outputs differ from ours by {distance:.2g} (relative L2)."
        agrees = distance <= (QUANTISED_NOISE_LIMIT if graph.quantised else MAX_DISAGREEMENT)
        baselines.append(HostRun(f"{name} {version}", ms, None if agrees else problem))
    return tuple(baselines)


def _median_ms(
    run: peers.Run, graph: Graph, arrays: Sequence[Array], runs: int, progress: Progress, doing: str
) -> float:
    times: list[float] = []
    for index in range(-WARM_UP_RUNS, runs):
        progress(doing, max(index, 0) / runs)
        start = time.perf_counter()
        outputs = run(arrays)
        if graph.tail:
            graph.tail(outputs)
        if index >= 0:
            times.append((time.perf_counter() - start) * 1e3)
        if len(times) >= 3 and sum(times) > SECONDS * 1e3:
            break
    return statistics.median(times)
