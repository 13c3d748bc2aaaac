"""Made-up profiles, for tests of what is derived from one."""

from dataclasses import replace

from engine.devices import Peaks
from engine.planning import Options
from engine.profiling import Profile
from engine.profiling.facts import DeviceFacts, MemoryFacts, ModelFacts
from engine.profiling.timings import FirstRun, LaunchFacts, Span, Spread, Stages, TimedStep

PEAKS = Peaks(
    gflops=100, memory_gbps=10, upload_gbps=5, download_gbps=5, launch_us=5, round_trip_us=20,
    cache_gbps=((1_000_000, 50),),
)  # fmt: skip


def step(name, ms=1.0, layers=None, kind="conv2d", flops=10**7, launches=1, **fields):
    made = TimedStep(
        name, kind, (name,) if layers is None else tuple(layers), (1, 8, 4, 4), "direct 4x2",
        (LaunchFacts("conv", (64, 4), (8, 1)),) * launches, flops, flops, 10**5, 0,
        ms, 0.9 * ms, 1.2 * ms,
    )  # fmt: skip
    return replace(made, **fields)


def profile_of(*steps, latency=None, name="net", batch=1, **fields):
    """Its run is an upload of 0.1 ms, the steps with 0.01 ms before each, and a read-back."""
    spans, now = [Span("upload", "x", None, 0, 0.1)], 0.1
    for index, each in enumerate(steps):
        spans.append(Span("kernel", "conv", index, now + 0.01, each.ms))
        now += 0.01 + each.ms
    spans.append(Span("download", "y", None, now, 0.05))
    latency = latency or now + 0.1
    run_ms = (latency, 0.95 * latency, 1.1 * latency)
    made = Profile(
        created="2026-01-02T03:04:05+00:00",
        versions={"Layerscope": "0.1.0"},
        model=ModelFacts(name, "ab" * 32, ("net.onnx",), (batch, 3, 8, 8), 1234, False),
        device=DeviceFacts("Board GPU", "Board CL", "Boards", "gpu", "OpenCL 1.2", "r7", 4),
        options=Options("fp32", batch),
        latency_ms=Spread.of(run_ms),
        first_run=FirstRun(20, 3, 900, 7, 70, 4, 1),
        stages=Stages(
            0.1, 0, 0.01 * len(steps), 0.05, 0, 0.15, now + 0.25, 2.0, 0.5, 0.25, now + 3
        ),
        memory=MemoryFacts(10**5, 2 * 10**5, 0),
        layers=steps,
        timeline=tuple(spans),
        run_ms=run_ms,
        peaks=PEAKS,
    )
    return replace(made, **fields)
