"""Where the time goes, in parts that add up."""

from dataclasses import dataclass

from engine.profiling.records import Profile

_TERMS = {
    "Read the model": ("Model load", "Reading its files"),
    "Plan": ("Planning", "Fusing layers, and choosing layouts and kernels"),
    "Kernels built": ("Kernel build", "Compiling the programs, or reading them from the cache"),
    "Upload weights": ("Weight upload", "Packing the weights, and copying them to the device"),
    "First launch": ("First inference", "A driver may finish its compiling here"),
    "First run": ("Time to first result", "The sum of the above"),
    "Upload": ("Host to device", "Copying the input"),
    "Kernels": ("Kernels", "The sum of the steps, by the device's clock"),
    "Between devices": ("Device to device", "Copying tensors where the network is split"),
    "Idle gaps": ("Device idle", "Between one command's end and the next one's start"),
    "Read-back": ("Device to host", "Copying the outputs"),
    "Layers on the host": ("Host layers", "The model's last layers, such as NMS, run on the CPU"),
    "Enqueue and wait": ("Host overhead", "Before the first command, and after the last"),
    "Unaccounted": ("Other", "What no timer covers. Medians also do not add up exactly"),
    "With profiling on": ("Profiled latency", "A run with every command timed"),
    "Less the cost of profiling": ("Profiler overhead", "Taken off, as plain runs do not pay it"),
    "Less joining": ("Joined launches", "What plain runs save by making many steps in one launch"),
    "Latency": ("Latency", "The median from host tensor to host tensor, with profiling off"),
    "Link": ("Link", "A run's way to the agent that has the device, and back"),
    "Decode image": ("Image decoding", "From the file to pixels"),
    "Preprocess": ("Preprocessing", "Resizing and normalising"),
    "Decode classes or boxes": ("Postprocessing", "From the outputs to classes or boxes, with NMS"),
    "End to end": ("End to end", "From a file to its prediction"),
}  # fmt: skip
"""The term and its meaning, by the key that JSON reports have."""


@dataclass(frozen=True)
class Entry:
    key: str
    ms: float
    total: bool = False
    """Whether it is the sum of the last total and the entries since."""
    detail: str = ""

    @property
    def label(self) -> str:
        return _TERMS[self.key][0] + f" ({self.detail})" * bool(self.detail)

    @property
    def help(self) -> str:
        return _TERMS[self.key][1]


def first_run(profile: Profile) -> list[Entry]:
    first = profile.first_run
    programs = f"{first.programs_built} built, {first.programs_cached} cached"
    return [
        Entry("Read the model", first.read_ms),
        Entry("Plan", first.plan_ms),
        Entry("Kernels built", first.build_ms, detail=programs),
        Entry("Upload weights", first.upload_ms),
        Entry("First launch", first.launch_ms),
        Entry("First run", first.total_ms, total=True),
    ]


def steady_state(profile: Profile) -> list[Entry]:
    """From a profiled run's parts to the latency, and on to whole pictures where they were timed.

    Medians do not add up, and what was not timed is in no part. Both are "Other".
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
    saved_ms = stages.joining[2] if stages.joining else 0.0
    around = {
        "Link": stages.link_ms,
        "Decode image": stages.decode_ms,
        "Preprocess": stages.preprocess_ms,
        "Decode classes or boxes": stages.head_ms,
    }
    return [
        *_summed(0.0, inside, "With profiling on", stages.profiled_ms),
        *([Entry("Less joining", -saved_ms)] if stages.joining else []),
        Entry("Less the cost of profiling", latency - stages.profiled_ms + saved_ms),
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
