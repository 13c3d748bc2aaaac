"""The report that people read: one HTML page that needs no other file and runs no script."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.checking.verdict import Verdict
from engine.profiling.blocks import tree_of
from engine.profiling.comparison import compare
from engine.profiling.records import Profile
from engine.reports import tables
from engine.reports.advice import advise
from engine.reports.charts import PROFILE_CHARTS, draw_comparison, draw_decision, render
from engine.reports.conclusions import findings, setup, setup_changes
from engine.reports.diagram.colouring import colouring
from engine.reports.diagram.layout import lay_out
from engine.reports.diagram.svg import as_svg
from engine.reports.selection import (
    classes_table,
    decision,
    decision_table,
    scope_facts,
    score_sentences,
)
from engine.vision.exports.drawing import annotated_image
from engine.vision.results import Result
from engine.wording import duration, rate

SAMPLE_PX = 900
MOST_BOXES = 40
"""Of the graph, whose deeper blocks stay folded."""


@dataclass(frozen=True)
class Evidence:
    """What a page shows beside its profile, of the same network."""

    samples: Sequence[Result] = ()
    """With their pictures."""
    verdict: Verdict | None = None
    baseline: Profile | None = None
    variants: Sequence[Profile] = ()
    """For the table of variants, in which the first is the baseline."""


def write_page(profile: Profile, path: Path, evidence: Evidence) -> None:
    steps, (steady, first) = tables.steps_table(profile).filled(), tables.account_tables(profile)
    tree = tree_of(profile.network, profile.layers)
    diagram = lay_out(tree, tree.unfolded_to(MOST_BOXES))
    charts = {name: render(draw, profile, "svg") for name, draw in PROFILE_CHARTS.items()}
    charts["graph"] = as_svg(diagram, colouring(diagram, "time", profile))
    if comparison := evidence.baseline and compare(evidence.baseline, profile):
        charts["comparison"] = render(draw_comparison, comparison, "svg")
    variants = evidence.variants if evidence.variants[1:] else ()
    if sum(each.score is not None for each in variants) > 1:
        charts["decision"] = render(draw_decision, variants, "svg")
    _fill(
        path, charts,
        decision=variants and (decision(variants), decision_table(variants)),
        accuracy=profile.score and (score_sentences(profile.score), classes_table(profile.score)),
        scope=scope_facts(profile.score) if profile.score else {},
        profile=profile,
        figures={
            "median latency": duration(profile.latency_ms.median),
            "95th percentile": duration(profile.latency_ms.p95),
            "throughput": rate(profile.images_per_s),
            "time to first result": duration(profile.first_run.total_ms),
        },
        advice=advise(profile),
        samples=list(_samples(evidence.samples)),
        verdict=evidence.verdict,
        comparison=comparison,
        compared=comparison and (
            setup_changes(comparison.a, profile), tables.totals_table(comparison),
            tables.comparison_table(comparison),
        ),
        findings=findings(profile),
        setup=setup(profile),
        steady=steady,
        first=first,
        memory=tables.memory_table(profile.memory),
        kinds=tables.kinds_table(profile),
        blocks=tables.blocks_table(profile, tree.parts).filled(),
        wins=tables.wins_table(profile, 10),
        times=steps.only(
            "#", "Step", "Kind", "ms", "Min ms", "p95 ms", "%", "GFLOP/s", "GB/s", "Bound",
            "Headroom ms",
        ),
        kernels=steps.only(
            "#", "Source layers", "Shape", "MFLOP", "MB", "Kernel", "Work-group", "Device"
        ),
    )  # fmt: skip


def _fill(path: Path, charts: dict[str, bytes], **values: Any) -> None:
    """`charts` are SVG files."""
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    encoded = {name: base64.b64encode(svg).decode() for name, svg in charts.items()}
    page = pages.get_template("profile.html.jinja").render(charts=encoded, **values)
    path.write_text(page, encoding="utf-8", errors="replace")


def _samples(results: Sequence[Result]) -> Iterator[tuple[str, str]]:
    """A caption and a JPEG file for each."""
    for result in results:
        if result.prediction and (image := annotated_image(result, result.selection)):
            found, file = result.findings(result.selection), io.BytesIO()
            image.thumbnail((SAMPLE_PX, SAMPLE_PX))
            image.save(file, "JPEG", quality=85)
            said = ", ".join(finding.caption for finding in found[:5]) + ", …" * (len(found) > 5)
            said = said or result.prediction.summary(found, result.selection)
            yield f"{result.source.path.name}: {said}", base64.b64encode(file.getvalue()).decode()
