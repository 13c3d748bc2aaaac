"""Each step against the device's measured limits: what holds it back, and what could be won."""

from dataclasses import astuple, dataclass, replace
from typing import Literal

from engine.devices import Peaks
from engine.profiling.records import Profile, TimedStep

Bound = Literal["compute", "memory", "launch"]


@dataclass(frozen=True)
class Headroom:
    bound: Bound
    """The limit that would take the longest even with a perfect kernel."""
    floor_ms: float
    """The step's time at that limit."""
    could_win_ms: float


@dataclass(frozen=True)
class Roof:
    """A roofline: a slope of `gb_per_s` that flattens at `gflops`."""

    label: str
    gb_per_s: float
    gflops: float

    def outline(self, left: float, right: float) -> tuple[list[float], list[float]]:
        """Its corners between two intensities, as FLOP per byte and GFLOP/s."""
        intensities = [left, min(max(self.gflops / self.gb_per_s, left), right), right]
        return intensities, [min(self.gflops, x * self.gb_per_s) for x in intensities]


@dataclass(frozen=True)
class Roofline:
    roofs: tuple[Roof, ...]
    points: dict[int, tuple[float, float]]
    """FLOP per byte and GFLOP/s, by step. A step that computes nothing has no point."""

    @property
    def intensities(self) -> tuple[float, float]:
        """A range that holds every point and every roof's corner."""
        marks = [x for x, _ in self.points.values()] + [r.gflops / r.gb_per_s for r in self.roofs]
        return min(marks, default=1) / 2, max(marks, default=1) * 2


def headroom(profile: Profile) -> list[Headroom | None]:
    """For each step; None without a time, or without peaks for its device that can be believed."""
    if profile.peaks is None or _beats_a_floor(profile):
        return [None] * len(profile.layers)
    peaks, footprint = _raised(profile.peaks, profile), sum(astuple(profile.memory))
    return [_judge(s, peaks, footprint) if _comparable(s) else None for s in profile.layers]


def roofline_of(profile: Profile) -> Roofline:
    steps = {index: step for index, step in enumerate(profile.layers) if _comparable(step)}
    points = {
        index: (step.device_flops / step.bytes, step.gflops)
        for index, step in steps.items()
        if step.bytes and step.gflops
    }
    if profile.peaks is None:
        return Roofline((), points)
    peaks = _raised(profile.peaks, profile)
    gflops, memory = peaks.gflops, peaks.memory_gbps
    # A small step may live in a cache that is faster than any that was measured.
    reached = [step.gb_per_s or 0 for step in steps.values()]
    cache = max([memory, *(rate for _, rate in peaks.cache_gbps), *reached])
    roofs = [Roof(f"{gflops:,.0f} GFLOP/s, memory {memory:,.0f} GB/s", memory, gflops)]
    if cache > memory:
        roofs.append(Roof(f"cache {cache:,.0f} GB/s", cache, gflops))
    if peaks.tensor_gflops:
        label = f"tensor cores {peaks.tensor_gflops:,.0f} GFLOP/s"
        roofs.append(Roof(label, cache, peaks.tensor_gflops))
    rates = (
        s.tensor_rate * (peaks.tensor_gflops or 0) if s.tensor_cores else s.plain_rate * gflops
        for s in steps.values()
        if s.dtype == "int8"
    )
    if (integers := max(rates, default=0)) > gflops:
        roofs.append(Roof(f"int8 {integers:,.0f} GOP/s", cache, integers))
    return Roofline(tuple(roofs), points)


def outran_peaks(profile: Profile) -> bool:
    """Whether a step was so much faster than a measured limit that they should be redone."""
    peaks = profile.peaks
    if peaks is None:
        return False
    return _raised(peaks, profile).gflops > 1.15 * peaks.gflops or _beats_a_floor(profile)


def _beats_a_floor(profile: Profile) -> bool:
    """By more than an unmeasured cache explains, or a launch that overlaps the kernel before."""
    assert profile.peaks
    footprint = sum(astuple(profile.memory))
    for step in filter(_comparable, profile.layers):
        floors, ms = _floors(step, profile.peaks, footprint), max(step.known_ms, 0.002)
        if floors["memory"] > 5 * ms or floors["launch"] > 20 * ms:
            return True
    return False


def _comparable(step: TimedStep) -> bool:
    return step.known_ms > 0 and step.device is None and step.kind != "custom"


def _raised(peaks: Peaks, profile: Profile) -> Peaks:
    """A step that outruns a peak proves that the peak was measured on a busy device."""
    steps = [step for step in profile.layers if _comparable(step)]
    plain = [(step.gflops or 0) / step.plain_rate for step in steps if not step.tensor_cores]
    tensor = [(step.gflops or 0) / step.tensor_rate for step in steps if step.tensor_cores]
    return replace(
        peaks,
        gflops=max([peaks.gflops, *plain]),
        tensor_gflops=max(peaks.tensor_gflops or peaks.gflops, *tensor) if tensor else None,
    )


def _judge(step: TimedStep, peaks: Peaks, footprint: int) -> Headroom:
    floors = _floors(step, peaks, footprint)
    bound = max(floors, key=floors.__getitem__)
    floor = min(floors[bound], step.known_ms)
    return Headroom(bound, floor, step.known_ms - floor)


def _floors(step: TimedStep, peaks: Peaks, footprint: int) -> dict[Bound, float]:
    # Activations were written just before, so they are in any cache that holds them. Weights
    # were last read a whole run ago, so they are only in one that holds the whole network.
    activations = step.bytes - step.weight_bytes
    moving_ns = activations / peaks.bandwidth(activations)
    moving_ns += step.weight_bytes / peaks.bandwidth(footprint)
    gflops = step.tensor_cores * step.tensor_rate * (peaks.tensor_gflops or 0)
    gflops = gflops or step.plain_rate * peaks.gflops
    return {
        "compute": step.device_flops / gflops / 1e6,
        "memory": moving_ns / 1e6,
        "launch": len(step.launches) * peaks.launch_us / 1e3,
    }
