"""The roofline model: which of the device's limits bounds each step, and how far off it is."""

from dataclasses import dataclass, replace
from typing import Literal

from engine.devices import Peaks
from engine.profiling.profile import Profile
from engine.profiling.timings import TimedStep

Bound = Literal["compute", "memory", "launch"]

# A step that beats a measured limit by more than these factors shows that the limit is wrong.
# Smaller excesses come from noise, from a cache that was not measured, or from a launch that
# overlaps the kernel before it.
_MAX_COMPUTE_EXCESS = 1.15
_MAX_MEMORY_EXCESS = 5
_MAX_LAUNCH_EXCESS = 20
_SHORTEST_RELIABLE_MS = 0.002


@dataclass(frozen=True)
class Headroom:
    """How much faster a step could be on its device."""

    bound: Bound
    """The limit that would take the longest even with a perfect kernel."""
    floor_ms: float
    """The step's time at that limit."""
    could_win_ms: float
    """The step's measured time less `floor_ms`."""


@dataclass(frozen=True)
class Roof:
    """A roofline: a slope of `gb_per_s` that flattens at `gflops`."""

    label: str
    gb_per_s: float
    gflops: float

    def outline(self, left: float, right: float) -> tuple[list[float], list[float]]:
        """Return the x (FLOP per byte) and y (GFLOP/s) of its corners between two intensities."""
        intensities = [left, min(max(self.gflops / self.gb_per_s, left), right), right]
        return intensities, [min(self.gflops, x * self.gb_per_s) for x in intensities]


@dataclass(frozen=True)
class Roofline:
    """The contents of a roofline chart."""

    roofs: tuple[Roof, ...]
    points: dict[int, tuple[float, float]]
    """FLOP per byte and GFLOP/s, by step. A step that computes nothing has no point."""

    @property
    def intensities(self) -> tuple[float, float]:
        """A range that holds every point and every roof's corner."""
        marks = [x for x, _ in self.points.values()] + [r.gflops / r.gb_per_s for r in self.roofs]
        return min(marks, default=1) / 2, max(marks, default=1) * 2


def headroom(profile: Profile) -> list[Headroom | None]:
    """Return each step's headroom, or None if it has no time or its device no credible peaks."""
    if profile.peaks is None or _beats_a_floor(profile):
        return [None] * len(profile.layers)
    peaks = _raised(profile.peaks, profile)
    return [
        _step_headroom(step, peaks, profile.memory.total) if _comparable(step) else None
        for step in profile.layers
    ]


def roofline_of(profile: Profile) -> Roofline:
    """Return a point for each step, and a roof for each of the device's limits that is known."""
    steps = {index: step for index, step in enumerate(profile.layers) if _comparable(step)}
    points = {
        index: (step.device_flops / step.bytes, step.gflops)
        for index, step in steps.items()
        if step.bytes and step.gflops
    }
    if profile.peaks is None:
        return Roofline((), points)
    peaks = _raised(profile.peaks, profile)
    gflops = peaks.gflops
    memory = peaks.memory_gbps
    # A small step may live in a cache that is faster than any that was measured.
    reached = [step.gb_per_s or 0 for step in steps.values()]
    cache = max([memory, *(rate for _, rate in peaks.cache_gbps), *reached])
    roofs = [Roof(f"{gflops:,.0f} GFLOP/s, memory {memory:,.0f} GB/s", memory, gflops)]
    if cache > memory:
        roofs.append(Roof(f"cache {cache:,.0f} GB/s", cache, gflops))
    if peaks.tensor_gflops:
        label = f"tensor cores {peaks.tensor_gflops:,.0f} GFLOP/s"
        roofs.append(Roof(label, cache, peaks.tensor_gflops))
    int8_steps = (step for step in steps.values() if step.dtype == "int8")
    int8_rate = max((_peak_gflops(step, peaks) for step in int8_steps), default=0)
    if int8_rate > gflops:
        roofs.append(Roof(f"int8 {int8_rate:,.0f} GOP/s", cache, int8_rate))
    return Roofline(tuple(roofs), points)


def outran_peaks(profile: Profile) -> bool:
    """Return whether a step beat a limit by so much that the peaks should be measured again."""
    peaks = profile.peaks
    if peaks is None:
        return False
    beats_compute = _raised(peaks, profile).gflops > _MAX_COMPUTE_EXCESS * peaks.gflops
    return beats_compute or _beats_a_floor(profile)


def _beats_a_floor(profile: Profile) -> bool:
    """Return whether a step was far faster than the memory or the launch cost should allow."""
    assert profile.peaks
    for step in filter(_comparable, profile.layers):
        floors = _floors(step, profile.peaks, profile.memory.total)
        ms = max(step.known_ms, _SHORTEST_RELIABLE_MS)
        if floors["memory"] > _MAX_MEMORY_EXCESS * ms or floors["launch"] > _MAX_LAUNCH_EXCESS * ms:
            return True
    return False


def _comparable(step: TimedStep) -> bool:
    """Return whether the step has a time and known arithmetic, and ran on the first device."""
    return step.known_ms > 0 and step.device is None and step.kind != "custom"


def _raised(peaks: Peaks, profile: Profile) -> Peaks:
    """Raise the compute peaks to any step's rate. A peak that is beaten was measured too low."""
    steps = [step for step in profile.layers if _comparable(step)]
    plain = [(step.gflops or 0) / step.plain_rate for step in steps if not step.tensor_cores]
    tensor = [(step.gflops or 0) / step.tensor_rate for step in steps if step.tensor_cores]
    return replace(
        peaks,
        gflops=max([peaks.gflops, *plain]),
        tensor_gflops=max(peaks.tensor_gflops or peaks.gflops, *tensor) if tensor else None,
    )


def _step_headroom(step: TimedStep, peaks: Peaks, footprint: int) -> Headroom:
    floors = _floors(step, peaks, footprint)
    bound = max(floors, key=floors.__getitem__)
    floor = min(floors[bound], step.known_ms)
    return Headroom(bound, floor, step.known_ms - floor)


def _peak_gflops(step: TimedStep, peaks: Peaks) -> float:
    """Return the peak rate of the instructions that the step uses."""
    if step.tensor_cores and peaks.tensor_gflops:
        return step.tensor_rate * peaks.tensor_gflops
    return step.plain_rate * peaks.gflops


def _floors(step: TimedStep, peaks: Peaks, footprint: int) -> dict[Bound, float]:
    """Return the step's milliseconds at each limit. `footprint` is the whole network's bytes."""
    # Activations were written just before, so they are in any cache that holds them. Weights
    # were last read a whole run ago, so they are only in one that holds the whole network.
    activations = step.bytes - step.weight_bytes
    moving_ns = activations / peaks.bandwidth(activations)
    moving_ns += step.weight_bytes / peaks.bandwidth(footprint)
    return {
        "compute": step.device_flops / _peak_gflops(step, peaks) / 1e6,
        "memory": moving_ns / 1e6,
        "launch": len(step.launches) * peaks.launch_us / 1e3,
    }
