import base64
import csv
import errno
import json
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from engine.checking.reference_runtimes.speed import HostRun
from engine.errors import InputError, OutputError
from engine.profiling import breakdown as account
from engine.profiling.comparison import compare
from engine.reports import charts, palette, read_report, write_report, write_trace
from engine.reports.conclusions import findings
from engine.reports.tables import steps_table
from tests.engine.profiling.profiles import profile_of, step

MARKUP = "<script>alert(1)</script> $x_$ \x01 测试"
PROFILE = profile_of(
    step("=HYPERLINK(1)", 2, ["conv", "relu"]),
    step(MARKUP, 1, kind="maxpool2d", launches=2),
    name=MARKUP,
    baselines=(HostRun("OpenCV dnn", 6.44), HostRun("ONNX Runtime", None, "It lacks an op.")),
    warnings=("<b>Doubt</b>",),
)


@pytest.mark.parametrize("profiled_ms", [0.1, 3.4])
def test_every_total_of_the_account_is_the_sum_of_what_precedes_it(profiled_ms):
    profile = replace(PROFILE, stages=replace(PROFILE.stages, profiled_ms=profiled_ms))
    for entries in account.first_run(profile), account.steady_state(profile):
        running = 0
        for entry in entries:
            assert not entry.total or entry.ms == pytest.approx(running)
            running += 0 if entry.total else entry.ms
    totals = {entry.label: entry.ms for entry in entries if entry.total}
    assert totals["Latency"] == profile.latency_ms.median
    assert totals["End to end"] == profile.stages.end_to_end_ms


def test_the_findings_say_whether_opencl_pays():
    assert findings(PROFILE)[-2:] == [
        "Without OpenCL, OpenCV dnn takes 6.44 ms: OpenCL is 2.00x as fast.",
        "Without OpenCL, ONNX Runtime gave no time: It lacks an op.",
    ]
    slower = replace(PROFILE, baselines=(HostRun("OpenCV dnn", 1.61),))
    assert findings(slower)[-1].endswith("OpenCL is slower, taking 2.00x as long.")


def test_json_has_the_promised_keys_and_opens_as_the_same_profile(tmp_path):
    path = tmp_path / "Größe 测试.JSON"
    write_report(PROFILE, path)
    report = json.loads(path.read_text())
    assert (report["format"], report["device"]["name"], report["runs"]) == (1, "Board GPU", 3)
    assert report["latency_ms"]["median"] == pytest.approx(3.22)
    assert [(row["name"], row["ms"], row["bound"]) for row in report["layers"]] == [
        ("=HYPERLINK(1)", 2, "compute"),
        (MARKUP, 1, "compute"),
    ]
    assert read_report(path) == PROFILE


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_that_an_editor_saved_again_opens(tmp_path, encoding):
    write_report(PROFILE, path := tmp_path / "a.json")
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert read_report(path) == PROFILE


def test_a_report_of_the_first_format_still_opens():
    profile = read_report(Path(__file__).with_name("report-format-1.json"))
    assert [(each.name, each.ms) for each in profile.layers] == [("conv", 2), ("pool", 1)]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda r: r.update(format=2), "has format 2, and this Layerscope reads format 1"),
        (lambda r: r.pop("format"), "not a profile's report"),
        (lambda r: r["latency_ms"].update(median=0), "damaged at latency_ms.median"),
        (lambda r: r["layers"][1].update(ms=float("nan")), "damaged at layers.1.ms"),
        (lambda r: r["layers"][0].pop("name"), "damaged at layers.0.name"),
        (lambda r: r["layers"].pop(), "names a step that it lacks"),
        (lambda r: r["peaks"].update(gflops=0), "damaged"),
    ],
)
def test_a_damaged_report_is_refused_with_the_place(tmp_path, damage, message):
    write_report(PROFILE, path := tmp_path / "a.json")
    damage(report := json.loads(path.read_text()))
    path.write_text(json.dumps(report))
    with pytest.raises(InputError, match=message):
        read_report(path)


@pytest.mark.parametrize(
    "content", [b"", b"\xff\xfe\xfd", b"<html>", b'{"format": 1', b"[" * 10**5]
)
def test_another_file_is_not_taken_for_a_report(tmp_path, content):
    (path := tmp_path / "a.json").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.json is not a JSON report"):
        read_report(path)


def test_a_mutated_report_is_refused_or_can_be_shown(tmp_path):
    write_report(PROFILE, path := tmp_path / "a.json")
    lines, random = path.read_text().splitlines(), np.random.default_rng(0)
    places = [n for n, line in enumerate(lines) if re.search(r"[\d.]+,$", line)]
    outcomes = set()
    for place in random.choice(places, 120):
        value = random.choice(["0", "-1", "1e308", "1e-320", "null", '"x"', "[]", "9" * 30])
        changed = re.sub(r"[\d.e-]+,$", f"{value},", lines[place])
        path.write_text("\n".join([*lines[:place], changed, *lines[place + 1 :]]))
        try:
            profile = read_report(path)
        except InputError:
            outcomes.add("refused")
        else:
            assert (
                findings(profile)
                and steps_table(profile).texts()
                and str(compare(profile, PROFILE))
            )
            outcomes.add("shown")
    assert outcomes == {"refused", "shown"}


def test_csv_is_one_table_in_which_no_name_is_a_formula(tmp_path):
    write_report(PROFILE, path := tmp_path / "a.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["Step"], second["Step"]) == ("'=HYPERLINK(1)", MARKUP)
    assert (first["ms"], first["Source layers"], second["Work-group"]) == (
        "2",
        "conv, relu",
        "8x1 + 8x1",
    )
    assert (first["Latency median ms"], first["Model hash"], first["Runs"]) == (
        "3.22",
        "ab" * 32,
        "3",
    )
    assert "r7" in first["Driver"] and "Layerscope 0.1.0" in first["Versions"]


def test_the_page_stands_alone_and_names_stay_text(tmp_path):
    write_report(PROFILE, path := tmp_path / "a.html")
    page = path.read_text(encoding="utf-8")
    assert "<script" not in page and "<b>Doubt" not in page
    assert "&lt;script&gt;alert(1)" in page and "ab" * 32 in page
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(links) == 4
    for link in links:
        svg = base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ElementTree.fromstring(svg).tag.endswith("svg")


def test_the_trace_covers_the_run_without_a_hole(tmp_path):
    write_trace(PROFILE, path := tmp_path / "trace.json")
    events = [e for e in json.loads(path.read_text())["traceEvents"] if e["ph"] == "X"]
    assert [(event["cat"], event["ts"], event["dur"]) for event in events] == [
        ("copies", 0, 100), ("idle", 100, 10), ("kernels", 110, 2000),
        ("idle", 2110, 10), ("kernels", 2120, 1000), ("copies", 3120, 50),
    ]  # fmt: skip
    assert events[2]["args"]["Source layers"] == "conv, relu"


def test_a_chart_shows_the_bars_in_proportion(tmp_path):
    charts.write_chart(charts.draw_layers, PROFILE, path := tmp_path / "a.png")
    pixels = np.asarray(Image.open(path).convert("RGB"))
    colours = (list(bytes.fromhex(colour[1:])) for colour in palette.step_colours(PROFILE)[:2])
    first, second = ((pixels == rgb).all(axis=2).sum() for rgb in colours)
    assert first / second == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize("name", charts.PROFILE_CHARTS)
def test_charts_are_valid_svg_even_without_layer_times_or_peaks(tmp_path, name):
    profile = profile_of(step("a", 0), name=MARKUP, peaks=None, timeline=())
    charts.write_chart(charts.PROFILE_CHARTS[name], profile, path := tmp_path / "a.svg")
    assert ElementTree.parse(path).getroot().tag.endswith("svg")


def test_a_full_disk_keeps_the_old_report(tmp_path, monkeypatch):
    (path := tmp_path / "a.json").write_text("old")

    def fill_up(draft, text, **_):
        draft.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_up)
    with pytest.raises(OutputError, match="No space left"):
        write_report(PROFILE, path, overwrite=True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.json", "old")]
