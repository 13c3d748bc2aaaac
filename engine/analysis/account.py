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
    """From a profiled run's parts to the latency, and on to a whole picture where one was timed."""
    stages, latency = profile.stages, profile.latency_ms.median
    parts = [
        Entry("Upload", stages.upload_ms),
        Entry("Kernels", profile.kernels_ms),
        *([Entry("Between devices", stages.transfer_ms)] if stages.transfer_ms else []),
        Entry("Idle gaps", stages.gaps_ms),
        Entry("Read-back", stages.download_ms),
        *([Entry("Layers on the host", stages.tail_ms)] if stages.tail_ms else []),
        Entry("Enqueue and wait", stages.waiting_ms),
    ]
    profiled = stages.profiled_ms
    around = {
        "Decode image": stages.decode_ms,
        "Preprocess": stages.preprocess_ms,
        "Decode classes or boxes": stages.head_ms,
    }
    host = [Entry(label, ms) for label, ms in around.items() if ms is not None]
    whole = Entry("End to end", latency + sum(part.ms for part in host), total=True)
    return [
        *parts,
        # A stall hits another part in each run, so it is in the whole's median and in no part's.
        Entry("Scattered stalls", profiled - sum(part.ms for part in parts)),
        Entry("With profiling on", profiled, total=True),
        Entry("Less the cost of profiling", latency - profiled),
        Entry("Latency", latency, total=True),
        *([*host, whole] if host else []),
    ]
