import json
from pathlib import Path

from engine.devices import Board, boards
from engine.examples import EXAMPLES
from engine.profiling.sustained import throttling_warnings
from engine.profiling.timings import Interval
from engine.reports import read_report
from tests.boards import HOST, PYTHON, free_port

PHOTO = EXAMPLES["shapes"].samples[0]


def test_every_command_works_through_a_board(layerscope, board):
    def there(*arguments):
        outcome = layerscope(*arguments, "--host", HOST)
        assert outcome.status == 0, outcome.err
        return outcome

    assert there("devices", "--json").json[0]["host"] == HOST
    assert "passed the self-test" in there("doctor").out
    asked = "run", "shapes", PHOTO, "--json", "--layer", "stem.2"
    assert there(*asked).json == layerscope(*asked).json
    assert "Passed." in there("verify", "edges-shapes", PHOTO).out
    there("tune", "shapes", "--seconds", 1)
    there("quantize", "shapes", "int8.onnx", PHOTO)
    assert "The link adds" in there("profile", "int8.onnx", "--runs", 5, "--report", "a.json").out
    assert json.loads(Path("a.json").read_text())["host"] == HOST
    Path("set").mkdir()
    Path("set/a.jpg").write_bytes(PHOTO.read_bytes())
    Path("set/a.txt").write_text("0 0.5 0.5 0.2 0.2")
    assert there("evaluate", "shapes", "set", "--json").json["images"] == 1


def test_a_board_out_of_reach_is_status_3_and_its_settings_are_remembered(layerscope, board):
    board.configure(Port=free_port())
    for command in (
        ["doctor", "--library", "/opt/libmali.so"],
        ["run", "shapes", PHOTO],
        ["summary", "shapes"],
    ):
        outcome = layerscope(*command, "--host", HOST)
        assert outcome.status == 3 and "refused the connection" in outcome.err
    assert boards() == {HOST: Board("/opt/libmali.so", PYTHON)}
    assert layerscope("devices", "--library", "x.so").status == 2


def test_seconds_records_the_course(layerscope):
    outcome = layerscope(
        "profile", "shapes", "--seconds", 1, "--report", "a.json", "--chart", "latency=a.svg"
    )
    profile = read_report("a.json")
    assert outcome.status == 0 and "latency went from" in outcome.out and profile.host is None
    assert profile.course[-1].seconds >= 1 and "Seconds" in Path("a.svg").read_text()
    for wrong in [0], ["nan"], [1, "--runs", 3]:
        assert layerscope("profile", "shapes", "--seconds", *wrong).status == 2


def test_throttling_is_told_from_its_signs():
    def warning(slope, clock):
        moments = [Interval(n, 9, 10 + slope * n, 50 + n, clock(n)) for n in range(30)]
        return "".join(throttling_warnings(moments))

    assert warning(0, lambda n: 1000 - 10 * n) == ""
    assert "is throttling" in warning(0.2, lambda n: 1000 - 10 * n)
    assert "is likely throttling" in warning(0.2, lambda n: None)
    assert "another program" in warning(0.2, lambda n: 1000)
