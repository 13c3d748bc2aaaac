from pathlib import Path

import pytest

from engine.reports import write_report
from engine.vision import Score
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


def write_scored(name, top1, latency=10, fingerprint="same"):
    score = Score("set", fingerprint, 100, {"top1": top1, "top5": 1.0}, (), (top1,) * 40)
    write_report(profile_of(step("conv"), latency=latency, score=score), name)


@pytest.mark.parametrize(("top1", "status"), [(0.44, 1), (0.899, 1), (0.9, 0), (0.95, 0)])
def test_only_a_drop_over_the_limit_fails(layerscope, top1, status):
    write_scored("a.json", 0.91)
    write_scored("b.json", top1)
    outcome = layerscope("compare", "a.json", "b.json", "--max-drop", 0.01)
    assert outcome.status == status and ("of Top-1, from 0.9100" in outcome.err) == bool(status)


def test_a_drop_that_cannot_be_measured_does_not_pass(layerscope):
    write_scored("a.json", 0.91)
    write_scored("other.json", 0.95, fingerprint="other")
    write_report(profile_of(step("conv")), "timed.json")
    for files, message in [
        (("a.json", "other.json"), "other images"),
        (("a.json", "timed.json"), "B has no score"),
        (("timed.json", "a.json"), "A has no score"),
    ]:
        outcome = layerscope("compare", *files, "--max-drop", 0.5, "--json")
        assert outcome.status == 2 and message in outcome.err and not outcome.out
    assert "from 0 to 1" in layerscope("compare", "a.json", "a.json", "--max-drop", 2).err


def test_json_holds_each_report_and_the_limits_that_it_breaks(layerscope):
    write_scored("a.json", 0.91)
    write_scored("fast.json", 0.91, latency=5)
    write_scored("bad.json", 0.44, latency=20)
    limits = "--max-drop", 0.01, "--fail-above", 10
    outcome = layerscope("compare", "a.json", "fast.json", "bad.json", *limits, "--json")
    fast, bad = outcome.json["reports"]
    assert outcome.status == 1 and outcome.json["passed"] is False
    assert outcome.json["baseline"]["metrics"]["top1"] == 0.91
    assert (fast["file"], fast["speed_up"], fast["failures"]) == ("fast.json", 2, [])
    assert bad["score_change"] == pytest.approx(-0.47) and bad["score_verdict"] == "worse"
    assert bad["latency_change_percent"] == 100 and len(bad["failures"]) == 2
    assert layerscope("compare", "a.json", "bad.json", "--json").json["passed"] is True
