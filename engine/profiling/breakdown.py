"""Break a profile's start-up and its latency down into parts that add up."""

from dataclasses import dataclass

from engine.profiling.profile import Profile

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
    "Less joining": ("Persistent kernels", "What plain runs save by running steps in one launch"),
    "Latency": ("Latency", "The median from host tensor to host tensor, with profiling off"),
    "Link": ("Link", "The trip to the agent that has the device, and back"),
    "Decode image": ("Image decoding", "From the file to pixels"),
    "Preprocess": ("Preprocessing", "Resizing and normalising"),
    "Decode classes or boxes": ("Postprocessing", "From the outputs to classes or boxes, with NMS"),
    "End to end": ("End to end", "From a file to its prediction"),
}  # fmt: skip
"""Each entry's label and explanation, by the key under which JSON reports store it."""


@dataclass(frozen=True)
class Entry:
    """One line of a breakdown."""

    key: str
    ms: float
    total: bool = False
    """Whether it is the sum of the previous total and the entries after that."""
    detail: str = ""

    @property
    def label(self) -> str:
        label = _TERMS[self.key][0]
        return f"{label} ({self.detail})" if self.detail else label

    @property
    def help(self) -> str:
        return _TERMS[self.key][1]


def first_run(profile: Profile) -> list[Entry]:
    """Return the parts of the time to the first result."""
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
    """Return the parts of the latency and, if an image was timed, of the end-to-end time."""
    stages = profile.stages
    latency_ms = profile.latency_ms.median
    has_step_times = any(step.ms is not None for step in profile.layers)
    within_a_run = {
        "Upload": stages.upload_ms,
        "Kernels": profile.kernels_ms if has_step_times else None,
        "Between devices": stages.transfer_ms or None,
        "Idle gaps": stages.gaps_ms,
        "Read-back": stages.download_ms,
        "Layers on the host": stages.tail_ms or None,
        "Enqueue and wait": stages.waiting_ms,
    }
    entries = _adding_up(0.0, within_a_run, "With profiling on", stages.profiled_ms)

    saved_ms = 0.0
    if stages.joining:
        _, _, saved_ms = stages.joining
        entries.append(Entry("Less joining", -saved_ms))
    entries.append(Entry("Less the cost of profiling", latency_ms - stages.profiled_ms + saved_ms))
    entries.append(Entry("Latency", latency_ms, total=True))

    around_a_run = {
        "Link": stages.link_ms,
        "Decode image": stages.decode_ms,
        "Preprocess": stages.preprocess_ms,
        "Decode classes or boxes": stages.head_ms,
    }
    return entries + _adding_up(latency_ms, around_a_run, "End to end", stages.end_to_end_ms)


def _adding_up(
    start_ms: float, parts: dict[str, float | None], total_key: str, total_ms: float | None
) -> list[Entry]:
    """Return the measured parts, then a remainder that makes them add up, and then their total.

    There is a remainder because medians do not add up, and because some work has no timer.
    """
    entries = [Entry(key, ms) for key, ms in parts.items() if ms is not None]
    if total_ms is None:
        return entries
    remainder_ms = total_ms - start_ms - sum(entry.ms for entry in entries)
    return [*entries, Entry("Unaccounted", remainder_ms), Entry(total_key, total_ms, total=True)]
