from pathlib import Path

import pytest

from engine.reports import write_report
from tests.engine.profiling.profiles import profile_of, step


@pytest.mark.parametrize(
    ("latency", "flags", "status"),
    [
        (12, [], 0),
        (12, ["--fail-above", 10], 1),
        (11, ["--fail-above", 10], 0),
        (5, ["--fail-above", 0], 0),
    ],
)
def test_only_a_slowdown_over_the_limit_fails(layerscope, latency, flags, status):
    write_report(profile_of(step("conv\x1b[2J", 2), latency=10), "a.json")
    write_report(profile_of(step("conv\x1b[2J", 3), latency=latency), "b.json")
    outcome = layerscope("compare", "a.json", "b.json", *flags)
    assert outcome.status == status and ("20.0% slower" in outcome.err) == bool(status)
    assert outcome.out.splitlines()[1].split()[1:6] == [
        r"conv\x1b[2J",
        "2.000",
        "3.000",
        "+1.000",
        "+50.0",
    ]


def test_the_chart_is_saved_and_a_bad_report_is_named(layerscope):
    write_report(profile_of(step("conv")), "a.json")
    assert layerscope("compare", "a.json", "a.json", "--chart", "c.png").status == 0
    assert Path("c.png").read_bytes().startswith(b"\x89PNG")
    for name in "absent.json", "c.png":
        outcome = layerscope("compare", "a.json", name)
        assert outcome.status == 2 and name in outcome.err
