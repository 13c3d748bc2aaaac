"""Describe the profile of a pipeline: each of its stages, and its latency by number of objects."""

from engine.profiling.profile import Profile
from engine.tables import Column, Table
from engine.wording import counted, duration

_GROWTH_COLUMNS = (
    Column("Objects", "d"),
    Column("Whole ms", ",.2f", "From the decoded image to the last stage's results"),
    Column("First network ms", ",.2f"),
    Column("Later networks ms", ",.2f", "All crops in batches, with any resizing on the device"),
    Column("Host ms", ",.2f", "Cropping, other resizing, and decoding the outputs"),
)
_STAGE_COLUMNS = (
    Column("Stage", "d"),
    Column("Model"),
    Column("Input"),
    Column("Precision"),
    Column("Steps", "d"),
    Column("MFLOP", ",.1f"),
    Column("ms", ",.3f", "The network's median latency for one image or one crop"),
)


def stages_table(profile: Profile) -> Table:
    """Return a row for each network of a pipeline. A single network has no rows."""
    rows = [
        (
            number,
            stage.model.name,
            "x".join(map(str, stage.model.size)),
            stage.options.precision,
            len(stage.layers),
            sum(step.flops for step in stage.layers) / stage.options.batch / 1e6,
            stage.latency_ms.median / stage.options.batch,
        )
        for number, stage in enumerate(profile.chain, 1)
    ]
    return Table(_STAGE_COLUMNS, rows if profile.then else [])


def growth_table(profile: Profile) -> Table:
    """Return a pipeline's times for each number of objects. A single network has no rows."""
    loads = profile.pipeline.loads if profile.pipeline else ()
    rows = [(n.objects, n.total_ms, n.first_ms, n.then_ms, n.host_ms) for n in loads]
    return Table(_GROWTH_COLUMNS, rows)


def pipeline_sentences(profile: Profile) -> list[str]:
    """Say how a pipeline's latency divides among its stages, and what each object adds."""
    times = profile.pipeline
    if not (times and profile.then):
        return []
    load = times.stated
    later = " and ".join(stage.model.name for stage in profile.chain[1:])
    text = (
        f"With {counted(load.objects, 'object')}{' in this input' if times.is_found else ''}, the "
        f"pipeline takes {duration(load.total_ms)}: {duration(load.first_ms)} in "
        f"{profile.model.name}, {duration(load.then_ms)} in {later}, and {duration(load.host_ms)} "
        "on the host."
    )
    if times.ms_per_object is not None:
        text += f" Each object adds about {duration(times.ms_per_object)}."
    if not times.has_real_crops:
        text += " The crops that were timed are synthetic."
    return [text, f"The figures that follow are those of {profile.model.name} alone."]
