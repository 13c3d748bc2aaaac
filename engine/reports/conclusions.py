"""A profile in words: how fast, where the time goes, the headroom, whether OpenCL pays."""

from dataclasses import asdict

from engine.checking.reference_runtimes.timing import HostRun
from engine.graph.ops import show
from engine.profiling import sustained as course
from engine.profiling.records import Profile
from engine.profiling.roofline import headroom, outran_peaks
from engine.reports.tables import kind_totals
from engine.tables import Column, Table
from engine.wording import counted, duration, rate


def findings(profile: Profile) -> list[str]:
    latency = profile.latency_ms
    runs = counted(len(profile.run_ms), "run")
    return [
        f"Latency is {duration(latency.median)}, or {rate(profile.images_per_s)} (median of "
        f"{runs}; min {duration(latency.min)}, p95 {duration(latency.p95)}, max "
        f"{duration(latency.max)}). The first run took {duration(profile.first_run.total_ms)}.",
        *course.account(profile.course),
        *_where(profile),
        *_headroom(profile),
        *_remarks(profile),
        *(_against_host(baseline, latency.median) for baseline in profile.baselines),
    ]


def setup(profile: Profile) -> dict[str, str]:
    """What someone needs in order to measure the same again."""
    model, device = profile.model, profile.device
    weights = "random weights, timing only" if model.timing_only else ", ".join(model.files)
    return {
        "Model": f"{model.name} ({weights})" if weights else model.name,
        "Input": f"{show(model.input_shape)}, {model.parameters:,} parameters",
        "Model hash": model.sha256,
        "Device": f"{device.name}, {device.compute_units} compute units",
        **({"Host": profile.host} if profile.host else {}),
        "Driver": f"{device.platform} {device.driver}, {device.version}",
        "Options": profile.set_up,
        **model.settings,
        "Runs": f"{len(profile.run_ms):,}",
        "Versions": ", ".join(f"{name} {version}" for name, version in profile.versions.items()),
        "Measured": profile.created,
    }


def setup_changes(a: Profile, b: Profile) -> Table:
    """All that differs in how the two were measured."""
    ours, theirs = (
        setup(profile) | {k.replace("_", " ").capitalize(): v for k, v in _parts(profile).items()}
        for profile in (a, b)
    )
    names = [n for n in ours | theirs if n not in ("Options", "Versions", "Runs", "Measured")]
    rows = [
        (name, ours.get(name, "not recorded"), theirs.get(name, "not recorded")) for name in names
    ]
    return Table((Column("Set-up"), Column("A"), Column("B")), [r for r in rows if r[1] != r[2]])


def _parts(profile: Profile) -> dict[str, str]:
    options = {"8-bit input" if k == "pixels" else k: v for k, v in asdict(profile.options).items()}
    words = {
        k: ("no", "yes")[v] if type(v) is bool else str(v) or "none" for k, v in options.items()
    }
    return words | profile.versions


def _where(profile: Profile) -> list[str]:
    if not (total_ms := profile.kernels_ms):
        return []
    kind, ms = next(iter(kind_totals(profile).items()))
    slowest = max(profile.layers, key=lambda step: step.known_ms)
    return [
        f"Kernels take {duration(total_ms)}, {ms / total_ms:.0%} of it in {kind}. The slowest "
        f"step is {slowest.name}, with {slowest.known_ms / total_ms:.0%}."
    ]


def _headroom(profile: Profile) -> list[str]:
    judged = [(s, room) for s, room in zip(profile.layers, headroom(profile), strict=True) if room]
    stale = " A step outran the device's measured limits, so measure it again." * outran_peaks(
        profile
    )
    if profile.peaks and not profile.peaks.steady:
        stale += " The limits were measured on a busy machine, so they may be too low."
    if not judged:
        return [stale.strip()] if stale else []
    step, most = max(judged, key=lambda pair: pair[1].could_win_ms)
    total_ms = sum(room.could_win_ms for _, room in judged)
    return [
        f"The headroom to the device's measured limits is {duration(total_ms)}; most is in "
        f"{step.name} ({duration(most.could_win_ms)}, {most.bound}-bound).{stale}"
    ]


def _remarks(profile: Profile) -> list[str]:
    remarks = []
    if joining := profile.stages.joining:
        remarks.append(
            f"A run joins its {joining[0]:,} launches into {joining[1]:,}, which saves "
            f"{duration(max(joining[2], 0))}. Steps are timed apart, so their sum may "
            "exceed the latency."
        )
    if (link_ms := profile.stages.link_ms) is not None:
        remarks.append(f"The link adds {duration(link_ms)} to a run, which the latency leaves out.")
    if profile.on_board and (
        profile.stages.tail_ms or profile.stages.end_to_end_ms or profile.baselines
    ):
        remarks.append("Work without OpenCL was timed on the desktop. The board's CPU will differ.")
    if second := [step for step in profile.layers if step.device]:
        ms = sum(step.known_ms for step in second)
        remarks.append(
            f"Kernels take {duration(profile.kernels_ms - ms)} on {profile.device.name} and "
            f"{duration(ms)} on {second[0].device}, and the transfer takes "
            f"{duration(profile.stages.transfer_ms or 0)}. Limits are those of the first "
            "device alone."
        )
    if custom := [step.name for step in profile.layers if step.kind == "custom"]:
        names = ", ".join(custom)
        remarks.append(
            f"A custom kernel's arithmetic is not known, so it has no limit here: {names}."
        )
    return remarks


def _against_host(baseline: HostRun, latency_ms: float) -> str:
    if baseline.ms is None:
        return f"Without OpenCL, {baseline.engine} gave no time: {baseline.problem}"
    ratio = baseline.ms / latency_ms
    verdict = f"{ratio:.2f}x as fast" if ratio >= 1 else f"slower, taking {1 / ratio:.2f}x as long"
    said = f"Without OpenCL, {baseline.engine} takes {duration(baseline.ms)}: OpenCL is {verdict}."
    return f"{said} {baseline.problem}" if baseline.problem else said
