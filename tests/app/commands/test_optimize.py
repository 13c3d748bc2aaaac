import csv
import json

import pytest

from engine.examples import EXAMPLES
from engine.reports import read_report
from tests import brief_search
from tests.engine.vision import labelled


def test_best_toml_is_the_very_variant_that_was_measured(layerscope, tmp_path, monkeypatch):
    brief_search.shorten(monkeypatch, int8=True)
    brief_search.time_by_work(monkeypatch)
    data = labelled.yolo(tmp_path / "set", 12)
    goal = "--speed-up", 3, "--max-drop", 0.6
    more = "--calibrate", *EXAMPLES["shapes"].samples[:2], "--report", "a.json", "a.csv"
    done = layerscope("optimize", "shapes", data, "out", *goal, "--json", *more)
    best = done.json["best"]
    assert done.status == 0 and best["int8"] and best["input_size"] == [96, 96]
    assert best["speed_up"] == pytest.approx(
        done.json["variants"][0]["latency_ms"] / best["latency_ms"]
    )
    assert "too few images to confirm" in done.err and "also scored on" not in done.err
    assert {file.name for file in (tmp_path / "out").iterdir()} == {
        "best.toml", "best.onnx", "report.html",
    }  # fmt: skip
    assert (
        layerscope("evaluate", "out/best.toml", data, "--json").json["metrics"] == best["metrics"]
    )
    assert read_report(tmp_path / "a.json").score.metrics == best["metrics"]
    assert json.loads((tmp_path / "a.json").read_text())["best"] == best
    roles = [row["Role"] for row in csv.DictReader((tmp_path / "a.csv").open(encoding="utf-8-sig"))]
    assert roles[0] == "original" and roles.count("winner") == 1
    assert "The winner is int8" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")

    missed = layerscope("optimize", "shapes", data, "out", "--speed-up", 500, "--json", *more[:3])
    assert missed.status == 1 and missed.json["best"] is None and missed.json["variants"]
    assert "The nearest" in missed.err and "is from an earlier run" in missed.err


def test_an_interrupted_search_saves_its_leader(layerscope, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    brief_search.shorten(monkeypatch)
    brief_search.time_by_work(monkeypatch)
    monkeypatch.setattr("engine.variants.optimizing.search._Search._tune", interrupt)
    done = layerscope("optimize", "shapes", labelled.yolo(tmp_path, 4), "out", "--speed-up", 1.5)
    assert done.status == 130 and "The leader so far" in done.out and "not finished" in done.err
    assert "96, 96" in (tmp_path / "out" / "best.toml").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent", "out"], "absent"),
        (["in", "out", "--max-drop", "5"], "from 0 to 1"),
        (["in", "out", "--target", "5", "--speed-up", "2"], "not both"),
        (["in", "out", "--seconds", "0"], "above 0"),
        (["in", "out", "extra"], "one too many"),
        (["in", "mine"], "--overwrite"),
        (["in", "out", "--report", "a.txt"], "ends in"),
        (["mine", "out"], "mine"),
    ],
)
def test_bad_input_is_refused_before_the_search(layerscope, tmp_path, arguments, cause):
    labelled.draw(tmp_path / "in", 1)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "best.toml").write_text("# my own")
    done = layerscope("optimize", "shapes", *arguments)
    assert done.status == 2 and cause in done.err and not (tmp_path / "out").exists()
    assert (tmp_path / "mine" / "best.toml").read_text() == "# my own"
