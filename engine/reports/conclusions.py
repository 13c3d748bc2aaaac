"""Describe a profile in sentences, and list the set-up in which it was measured."""

from engine.checking.reference_runtimes.speed import HostRun
from engine.devices import is_board
from engine.graph.ops import show
from engine.profiling.profile import Profile
from engine.profiling.roofline import headroom, outran_peaks
from engine.profiling.sustained import sustained_sentences
from engine.reports.pipelines import pipeline_sentences
from engine.reports.tables import kind_totals
from engine.tables import Column, Table
from engine.wording import counted, duration, rate

_STAGE_NAMES = {
    "decoding": "decoding the files",
    "preprocessing": "preprocessing",
    "link": "the link",
    "network": "the network",
    "postprocessing": "postprocessing",
}


def findings(profile: Profile) -> list[str]:
    """Say how fast the network is, where its time goes, and how much could be gained."""
    latency = profile.latency_ms
    runs = counted(len(profile.run_ms), "run")
    images_per_s = 1000 * profile.options.batch / latency.median
    speed = " a run" if profile.runs_per_image > 1 else f", or {rate(images_per_s)}"
    return [
        *pipeline_sentences(profile),
        f"Latency is {duration(latency.median)}{speed} (median of "
        f"{runs}; min {duration(latency.min)}, p95 {duration(latency.p95)}, max "
        f"{duration(latency.max)}). The first run took {duration(profile.first_run.total_ms)}.",
        *whole_job(profile),
        *_tiles(profile),
        *sustained_sentences(profile.course),
        *_where_the_time_goes(profile),
        *_headroom(profile),
        *_remarks(profile),
        *(_against_host(baseline, latency.median) for baseline in profile.baselines),
    ]


def setup(profile: Profile) -> dict[str, str]:
    """Return what someone needs in order to repeat the measurement, as text by heading."""
    model = profile.model
    device = profile.device
    weights = "random weights, timing only" if model.timing_only else ", ".join(model.files)
    return {
        "Model": f"{model.name} ({weights})" if weights else model.name,
        "Input": f"{show(model.input_shape)}, {model.parameters:,} parameters",
        "Model hash": model.sha256,
        "Device": f"{device.name}, {device.compute_units} compute units",
        **({"Host": profile.host} if profile.host else {}),
        "Driver": f"{device.platform} {device.driver}, {device.version}",
        "Options": profile.options_text,
        **model.settings,
        "Runs": f"{len(profile.run_ms):,}",
        "Versions": ", ".join(f"{name} {version}" for name, version in profile.versions.items()),
        "Measured": profile.created,
    }


def setup_changes(a: Profile, b: Profile) -> Table:
    """Return a row for everything that differs in how the two profiles were measured."""
    a_facts = setup(a) | _options_and_versions(a)
    b_facts = setup(b) | _options_and_versions(b)
    rows = []
    for name in a_facts | b_facts:
        a_text = a_facts.get(name, "not recorded")
        b_text = b_facts.get(name, "not recorded")
        if a_text != b_text and name not in ("Options", "Versions", "Runs", "Measured"):
            rows.append((name, a_text, b_text))
    return Table((Column("Set-up"), Column("A"), Column("B")), rows)


def _options_and_versions(profile: Profile) -> dict[str, str]:
    """Return each option and each version under a heading of its own."""

    def yes_or_no(value: bool) -> str:
        return "yes" if value else "no"

    options = profile.options
    return {
        "Precision": options.precision,
        "Batch": str(options.batch),
        "Fuse": yes_or_no(options.fuse),
        "8-bit input": yes_or_no(options.pixels),
        "Fast math": yes_or_no(options.fast_math),
        "Build options": options.build_options or "none",
        "Split": profile.split_text or "none",
        "Tuned steps": str(profile.tuned_steps),
        **profile.versions,
    }


def whole_job(profile: Profile) -> list[str]:
    """Say how fast files become answers, and which stage limits that rate."""
    stages = profile.stages
    has_more_work = profile.pipeline or "Tiles" in profile.model.settings
    if has_more_work or not (stages.images_per_s and stages.limited_by):
        return []
    stage = _STAGE_NAMES[stages.limited_by]
    return [f"From file to result, the rate is {rate(stages.images_per_s)}, limited by {stage}."]


def _tiles(profile: Profile) -> list[str]:
    """Say what an image costs with its tiles."""
    tiled = profile.tiled
    if profile.runs_per_image == 1:
        if "Tiles" not in profile.model.settings or profile.score:
            return []
        return ["That is for one run. To time its tiles, profile an image that is larger than one."]
    network_ms = profile.first_stage_ms
    cost = f"{duration(network_ms)} in the network, or {rate(1000 / network_ms)}"
    if tiled and tiled.batched_ms:
        cost = f"in batches, {cost}"
    if profile.score or not tiled:
        return [f"With its tiles, an image takes {profile.runs_per_image:,.1f} runs: {cost}."]
    text = f"This image of {show(tiled.size)} has {tiled.tiles:,} tiles and takes {tiled.runs:,.0f}"
    text += f" runs: {cost}."
    if tiled.total_ms is not None:
        text += (
            f" With resizing, decoding and merging it takes {duration(tiled.total_ms)}, of which "
            f"{duration(tiled.head_ms or 0)} are for the last two."
        )
    return [text]


def _where_the_time_goes(profile: Profile) -> list[str]:
    total_ms = profile.kernels_ms
    if not total_ms:
        return []
    kind, ms = next(iter(kind_totals(profile).items()))
    slowest = max(profile.layers, key=lambda step: step.known_ms)
    return [
        f"Kernels take {duration(total_ms)}, {ms / total_ms:.0%} of it in {kind}. The slowest "
        f"step is {slowest.name}, with {slowest.known_ms / total_ms:.0%}."
    ]


def _headroom(profile: Profile) -> list[str]:
    sentences = []
    pairs = zip(profile.layers, headroom(profile), strict=True)
    rooms = [(step, room) for step, room in pairs if room]
    if rooms:
        step, largest = max(rooms, key=lambda pair: pair[1].could_win_ms)
        total_ms = sum(room.could_win_ms for _, room in rooms)
        sentences.append(
            f"The headroom to the device's measured limits is {duration(total_ms)}; most is in "
            f"{step.name} ({duration(largest.could_win_ms)}, {largest.bound}-bound)."
        )
    if outran_peaks(profile):
        sentences.append("A step outran the device's measured limits, so measure it again.")
    if profile.peaks and not profile.peaks.steady:
        sentences.append("The limits were measured on a busy machine, so they may be too low.")
    return [" ".join(sentences)] if sentences else []


def _remarks(profile: Profile) -> list[str]:
    """Return what a reader must know about persistent and custom kernels, boards and splits."""
    remarks = []
    stages = profile.stages
    if stages.joining:
        launches, joined_launches, saved_ms = stages.joining
        remarks.append(
            f"Persistent kernels reduce a run's {launches:,} launches to {joined_launches:,}, "
            f"which saves {duration(max(saved_ms, 0))}. Steps are timed separately, so their sum "
            "may exceed the latency."
        )
    if stages.link_ms is not None:
        link = duration(stages.link_ms)
        remarks.append(f"The link adds {link} to a run, which the latency leaves out.")
    if is_board(profile.host) and (stages.tail_ms or stages.end_to_end_ms or profile.baselines):
        remarks.append("Work without OpenCL was timed on the desktop. The board's CPU will differ.")
    on_second_device = [step for step in profile.layers if step.device]
    if on_second_device:
        ms = sum(step.known_ms for step in on_second_device)
        remarks.append(
            f"Kernels take {duration(profile.kernels_ms - ms)} on {profile.device.name} and "
            f"{duration(ms)} on {on_second_device[0].device}, and the transfer takes "
            f"{duration(stages.transfer_ms or 0)}. Limits are those of the first device alone."
        )
    custom = ", ".join(step.name for step in profile.layers if step.kind == "custom")
    if custom:
        remarks.append(
            f"A custom kernel's arithmetic is not known, so it has no limit here: {custom}."
        )
    return remarks


def _against_host(baseline: HostRun, latency_ms: float) -> str:
    if baseline.ms is None:
        return f"Without OpenCL, {baseline.engine} gave no time: {baseline.problem}"
    ratio = baseline.ms / latency_ms
    verdict = f"{ratio:.2f}x as fast" if ratio >= 1 else f"slower, taking {1 / ratio:.2f}x as long"
    text = f"Without OpenCL, {baseline.engine} takes {duration(baseline.ms)}: OpenCL is {verdict}."
    return f"{text} {baseline.problem}" if baseline.problem else text
