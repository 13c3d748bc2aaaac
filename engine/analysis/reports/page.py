"""The report that people read: one HTML page that needs no other file and runs no script."""

import base64
from pathlib import Path

from engine.analysis import account, tables
from engine.analysis.conclusions import findings, setup
from engine.analysis.profile import Profile
from engine.analysis.reports.charts import PROFILE_CHARTS, render
from engine.wording import duration, rate


def write_page(profile: Profile, path: Path) -> None:
    import jinja2

    source = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    steps = tables.steps_table(profile).filled()
    page = template.render(
        profile=profile,
        figures={
            "median latency": duration(profile.latency_ms.median),
            "95th percentile": duration(profile.latency_ms.p95),
            "throughput": rate(profile.images_per_s),
            "first run": duration(profile.first_run.total_ms),
        },
        findings=findings(profile),
        setup=setup(profile),
        steady=tables.account_table("Every run", account.steady_state(profile)),
        first=tables.account_table("Paid once", account.first_run(profile)),
        memory=tables.memory_table(profile.memory),
        kinds=tables.kinds_table(profile),
        wins=tables.wins_table(profile, 10),
        times=steps.only(
            "#", "Step", "Kind", "ms", "Min ms", "p95 ms", "%", "GFLOP/s", "GB/s", "Bound",
            "Could win ms",
        ),
        kernels=steps.only(
            "#", "Source layers", "Shape", "MFLOP", "MB", "Kernel", "Work-group", "Device"
        ),
        charts={
            name: base64.b64encode(render(draw, profile, "svg")).decode()
            for name, draw in PROFILE_CHARTS.items()
        },
    )  # fmt: skip
    path.write_text(page, encoding="utf-8", errors="replace")
