"""Where the time goes, in parts that add up."""

from dataclasses import dataclass

from engine.analysis.profile import Profile


@dataclass(frozen=True)
class Entry:
    label: str
    ms: float
    total: bool = False
    """Whether it is the sum of the last total and the entries since."""


def first_run(profile: Profile) -> list[Entry]:
    first = profile.first_run
    programs = f"{first.programs_built} built, {first.programs_cached} cached"
    return [
        Entry("Read the model", first.read_ms),
        Entry("Plan", first.plan_ms),
        Entry(f"Kernels ({programs})", first.build_ms),
        Entry("Upload weights", first.upload_ms),
        Entry("First launch", first.launch_ms),
        Entry("First run", first.total_ms, total=True),
    ]


def steady_state(profile: Profile) -> list[Entry]:
    """From a profiled run's parts to the latency, and on to whole pictures where they were timed.

    Medians do not add up, and what was not timed is in no part. Both are "Unaccounted".
    """
    stages, latency = profile.stages, profile.latency_ms.median
    timed = any(step.ms is not None for step in profile.layers)
    inside = {
        "Upload": stages.upload_ms,
        "Kernels": profile.kernels_ms if timed else None,
        "Between devices": stages.transfer_ms or None,
        "Idle gaps": stages.gaps_ms,
        "Read-back": stages.download_ms,
        "Layers on the host": stages.tail_ms or None,
        "Enqueue and wait": stages.waiting_ms,
    }
    around = {
        "Decode image": stages.decode_ms,
        "Preprocess": stages.preprocess_ms,
        "Decode classes or boxes": stages.head_ms,
    }
    return [
        *_summed(0.0, inside, "With profiling on", stages.profiled_ms),
        Entry("Less the cost of profiling", latency - stages.profiled_ms),
        Entry("Latency", latency, total=True),
        *_summed(latency, around, "End to end", stages.end_to_end_ms),
    ]


def _summed(
    start: float, parts: dict[str, float | None], label: str, ms: float | None
) -> list[Entry]:
    entries = [Entry(name, part) for name, part in parts.items() if part is not None]
    if ms is None:
        return entries
    rest = ms - start - sum(entry.ms for entry in entries)
    return [*entries, Entry("Unaccounted", rest), Entry(label, ms, total=True)]
