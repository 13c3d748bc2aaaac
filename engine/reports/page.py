"""Write a profile as one HTML page, which needs no other file and runs no script."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.checking.scoring import Scored
from engine.checking.verdict import Verdict
from engine.profiling.blocks import Tree, tree_of
from engine.profiling.comparison import Comparison, compare
from engine.profiling.profile import Profile
from engine.reports import tables
from engine.reports.advice import advise
from engine.reports.charts import PROFILE_CHARTS, draw_comparison, draw_decision, render
from engine.reports.conclusions import findings, setup, setup_changes
from engine.reports.diagram.colouring import colouring
from engine.reports.diagram.layout import lay_out
from engine.reports.diagram.stages import in_stages
from engine.reports.diagram.svg import as_svg
from engine.reports.error_analysis.changes import changes_between
from engine.reports.error_analysis.conclusions import thresholds_sentence
from engine.reports.error_analysis.page import CaptionedImage, errors_section, jpeg_text
from engine.reports.pipelines import growth_table, stages_table
from engine.reports.scores import classes_table, scope_facts, score_sentences
from engine.reports.selection import decision, decision_table
from engine.tables import Table
from engine.vision.exports.drawing import annotated_image
from engine.vision.results import Result
from engine.wording import duration, rate

_MAX_CAPTION_FINDINGS = 5
_MAX_HEADROOM_ROWS = 10
_MAX_GRAPH_BOXES = 40
"""The graph's deeper blocks stay folded, so that it has about this many boxes."""
_KERNEL_COLUMNS = "#", "Source layers", "Shape", "MFLOP", "MB", "Kernel", "Work-group", "Device"


@dataclass(frozen=True)
class Evidence:
    """Further results for the profiled network, which a page shows beside the profile."""

    samples: Sequence[Result] = ()
    """Predictions that still have their images."""
    verdict: Verdict | None = None
    baseline: Profile | None = None
    variants: Sequence[Profile] = ()
    """The rows of the table of variants, which are compared with the first."""
    scored: Scored | None = None
    """The profile's score with the details of each image, from which its mistakes are drawn."""
    heat_maps: Sequence[CaptionedImage] = ()


def write_page(profile: Profile, path: Path, evidence: Evidence) -> None:
    tree = tree_of(profile.network, profile.layers)
    comparison = compare(evidence.baseline, profile) if evidence.baseline else None
    variants = evidence.variants if len(evidence.variants) > 1 else ()

    charts = {name: render(draw, profile, "svg") for name, draw in PROFILE_CHARTS.items()}
    stages = in_stages(tree)
    diagram = lay_out(stages, stages.unfolded_to(_MAX_GRAPH_BOXES))
    charts["graph"] = as_svg(diagram, colouring(diagram, "time", profile))
    if comparison:
        charts["comparison"] = render(draw_comparison, comparison, "svg")
    if sum(each.score is not None for each in variants) > 1:
        charts["decision"] = render(draw_decision, variants, "svg")

    score = profile.score
    errors = None
    if score and score.analysis:
        errors = errors_section(score.analysis, evidence.scored, evidence.heat_maps)
    baseline = variants[0] if variants else evidence.baseline
    is_other = baseline and baseline.score is not score
    page = render_page(
        "profile.html.jinja",
        profile=profile,
        charts={name: base64.b64encode(svg).decode() for name, svg in charts.items()},
        decision=(decision(variants), decision_table(variants)) if variants else None,
        accuracy=(score_sentences(score), classes_table(score)) if score else None,
        thresholds=thresholds_sentence(score) if score else "",
        errors=errors,
        changes=changes_between(baseline.score, score) if baseline and is_other else None,
        scope=scope_facts(score) if score else {},
        figures={
            "median latency": duration(profile.whole_ms),
            **({} if profile.pipeline else {"95th percentile": duration(profile.latency_ms.p95)}),
            "throughput": rate(profile.images_per_s),
            "time to first result": duration(profile.first_run.total_ms),
        },
        advice=advise(profile),
        samples=list(_samples(evidence.samples)),
        verdict=evidence.verdict,
        comparison=comparison,
        compared=_comparison_tables(comparison) if comparison else (),
        findings=findings(profile),
        later_steps=[(each.model.name, tables.step_times(each)) for each in profile.chain[1:]],
        setup=setup(profile),
        **_profile_tables(profile, tree),
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def render_page(template: str, **values: object) -> str:
    """Fill one of this folder's templates. Every value is escaped."""
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return templates.get_template(template).render(**values)


def _profile_tables(profile: Profile, tree: Tree) -> dict[str, Table]:
    """Return the tables that every page has, by their names in the template."""
    steps = tables.steps_table(profile).filled()
    per_inference, start_up = tables.breakdown_tables(profile)
    return {
        "per_inference": per_inference,
        "start_up": start_up,
        "stages": stages_table(profile),
        "growth": growth_table(profile),
        "memory": tables.memory_table(profile.memory),
        "kinds": tables.kinds_table(profile),
        "blocks": tables.blocks_table(profile, tree.parts).filled(),
        "headroom": tables.headroom_table(profile, _MAX_HEADROOM_ROWS),
        "times": tables.step_times(profile),
        "kernels": steps.only(*_KERNEL_COLUMNS),
    }


def _comparison_tables(comparison: Comparison) -> tuple[Table, Table, Table]:
    changes = setup_changes(comparison.a, comparison.b)
    return changes, tables.totals_table(comparison), tables.comparison_table(comparison)


def _samples(results: Sequence[Result]) -> Iterator[CaptionedImage]:
    """Yield a caption and a JPEG file in base 64 for each prediction that can be drawn."""
    for result in results:
        image = annotated_image(result, result.selection) if result.prediction else None
        if not (result.prediction and image):
            continue
        found = result.findings(result.selection)
        captions = [finding.caption for finding in found[:_MAX_CAPTION_FINDINGS]]
        if len(found) > _MAX_CAPTION_FINDINGS:
            captions.append("…")
        text = ", ".join(captions) or result.prediction.summary(found, result.selection)
        yield f"{result.source.path.name}: {text}", jpeg_text(image)
