"""The same network on the host's CPU, without OpenCL: is the device worth using?"""

import importlib.util
import logging
import statistics
import textwrap
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.errors import Cancelled, ModelError
from engine.graph import Graph
from engine.graph.batching import with_batch
from engine.graph.ops import Array
from engine.graph.reference import evaluate, relative_error
from engine.model import Model
from engine.progress import Progress, silent

log = logging.getLogger(__name__)

WARM_UP_RUNS = 2
SECONDS = 10.0
"""After this long an engine gets no more runs, if it has had three."""
MAX_DISAGREEMENT = 0.05
"""Above what a device in half precision adds."""

Run = Callable[[Sequence[Array]], Sequence[Array]]
Start = Callable[[bytes, Graph], tuple[str, Run]]
"""Loads an ONNX file's bytes. Returns the engine's version, and how to run it."""


@dataclass(frozen=True)
class Baseline:
    """One other engine's times, from host array to host array."""

    engine: str
    version: str = ""
    times_ms: tuple[float, ...] = ()
    error: float | None = None
    """The largest relative L2 distance of its outputs from ours."""
    problem: str = ""
    """Why there are no times, or why they are not to be trusted."""

    @property
    def median_ms(self) -> float | None:
        return statistics.median(self.times_ms) if self.times_ms else None


def time_baselines(
    model: Model,
    arrays: Sequence[Array],
    expected: Sequence[Array],
    *,
    runs: int = 20,
    progress: Progress = silent,
) -> tuple[Baseline, ...]:
    """Time OpenCV's dnn, and ONNX Runtime if installed, on inputs that gave us `expected`."""
    engines: dict[str, Start] = {"OpenCV dnn": _start_opencv}
    if has_onnx_runtime():
        engines["ONNX Runtime"] = _start_onnx_runtime
    progress("Preparing the model for other engines", None)
    graph = model.graph
    if arrays[0].shape != graph.input_shape:
        graph = with_batch(graph, len(arrays[0]))
    body = replace(graph, tail=None)
    try:
        data = _as_onnx(model, body)
    except ModelError as error:
        return tuple(Baseline(name, problem=str(error)) for name in engines)
    if graph.tail:  # Rounding reorders near ties, so what goes into the tail is compared.
        expected = evaluate(body, *arrays)
    baselines = []
    for name, start in engines.items():
        progress(f"Starting {name}", None)
        try:
            version, run = start(data, body)
            distance = _distance(run(arrays), expected)
            times = _time(run, graph, arrays, runs, progress, f"Timing {name}")
        except Cancelled:
            raise
        except Exception as error:  # Each engine has errors of its own, with no common base.
            log.debug("%s failed", name, exc_info=True)
            problem = f"It cannot run this model: {textwrap.shorten(str(error), 300)}"
            baselines.append(Baseline(name, problem=problem))
            continue
        problem = f"Its outputs differ from ours by {distance:.2g} (relative L2)."
        agrees = distance <= MAX_DISAGREEMENT
        baselines.append(Baseline(name, version, times, distance, "" if agrees else problem))
    return tuple(baselines)


def has_onnx_runtime() -> bool:
    return importlib.util.find_spec("onnxruntime") is not None


def export_distance(model: Model) -> float:
    """How far ONNX Runtime's outputs for the exported model lie from the NumPy reference's."""
    body, random = replace(model.graph, tail=None), np.random.default_rng(0)
    arrays = [random.random(body.shapes[name], np.float32) for name in body.inputs]
    data = _as_onnx(model, body)
    try:
        outputs = _start_onnx_runtime(data, body)[1](arrays)
    except Exception as error:
        raise ModelError(f"ONNX Runtime cannot run the exported model: {error}") from error
    return _distance(outputs, evaluate(body, *arrays))


def _as_onnx(model: Model, graph: Graph) -> bytes:
    from engine.formats.onnx import to_onnx

    return to_onnx(replace(model, graph=graph)).SerializeToString()


def _distance(outputs: Sequence[Array], expected: Sequence[Array]) -> float:
    pairs = zip(outputs, expected, strict=True)
    return float(np.max([relative_error(y.reshape(e.shape), e) for y, e in pairs]))


def _time(
    run: Run, graph: Graph, arrays: Sequence[Array], runs: int, progress: Progress, doing: str
) -> tuple[float, ...]:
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
    return tuple(times)


def _start_opencv(data: bytes, graph: Graph) -> tuple[str, Run]:
    import cv2

    cv2.ocl.setUseOpenCL(False)
    network = cv2.dnn.readNetFromONNX(np.frombuffer(data, np.uint8))

    def run(arrays: Sequence[Array]) -> Sequence[Array]:
        for name, array in zip(graph.inputs, arrays, strict=True):
            network.setInput(array, name)
        return network.forward(list(graph.outputs))

    return cv2.__version__, run


def _start_onnx_runtime(data: bytes, graph: Graph) -> tuple[str, Run]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])

    def run(arrays: Sequence[Array]) -> Sequence[Array]:
        return session.run(None, dict(zip(graph.inputs, arrays, strict=True)))

    return onnxruntime.__version__, run
