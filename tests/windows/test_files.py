"""Windows' kinds of path, its wildcards, and files that another program holds open."""

import _winapi
import json
import stat
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from engine.errors import OutputError
from engine.examples import EXAMPLES
from engine.overwriting import FileKind
from engine.vision import Video
from tests.app.window import files
from tests.windows import linux

NAME = "Zoë's 写真 [1] & co"
NOTE = FileKind("note", "a note", (".json",))


@pytest.fixture(params=["drive", "forward slashes", "another drive", "share", "long prefix"])
def folder(request, tmp_path):
    """A new folder, by one of the ways of naming it."""
    if request.param == "another drive":
        if not linux.IS_WINE:
            pytest.skip("only wine's drive D: is ours to write to")
        with tempfile.TemporaryDirectory(NAME, dir="D:\\") as other:
            yield other
        return
    (path := tmp_path / NAME).mkdir()
    yield {
        "drive": str(path),
        "forward slashes": path.as_posix(),
        "share": rf"\\localhost\{path.drive[0]}${str(path)[2:]}",
        "long prefix": rf"\\?\{path}",
    }[request.param]


def test_every_kind_of_file_is_read_and_written(folder, layerscope):
    def inside(name):
        return folder + ("/" if "/" in folder else "\\") + name

    def succeeds(*arguments):
        outcome = layerscope(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome

    files.classifier(Path(folder), "模型")
    model = inside("模型.toml")
    for colour in files.COLOURS:
        files.picture(Path(folder, "données", colour, "é 一.png"), colour)
    Path(folder, "一覧.txt").write_text("données\\blue\\é 一.png\n", encoding="utf-8-sig")
    Path(folder, "映像.avi").write_bytes(2 * EXAMPLES["shapes"].samples[0].read_bytes())

    saved = ["--results", inside("結果.csv"), "--annotated", inside("出力")]
    for _ in range(2):  # The second run replaces the files of the first.
        results = succeeds("run", model, inside("données"), "--json", *saved).json
        assert [each["classes"][0]["label"] for each in results] == sorted(files.COLOURS)
    assert "é 一.png" in Path(folder, "結果.csv").read_text(encoding="utf-8-sig")
    assert Path(folder, "出力", "red", "é 一.annotated.png").is_file()
    assert "blue" in succeeds("run", model, inside("一覧.txt")).out
    succeeds("run", model, inside("映像.avi"), "--video", inside("映像.mp4"))
    with Video(Path(folder, "映像.mp4")) as video:
        assert video.frame_count == 2
    succeeds("export", model, inside("模型.onnx"))
    succeeds("verify", inside("模型.onnx"))
    succeeds("evaluate", inside("模型.onnx"), inside("données"), "--min-score", 1)
    # The definition lies on another drive, or under another name of this one, than its files.
    succeeds("optimize", model, inside("données"), "best", "--seconds", 1)
    assert "blue" in succeeds("run", "best/best.toml", inside("一覧.txt")).out


def test_a_drive_that_is_absent_and_a_name_that_is_forbidden_are_named(layerscope):
    model = files.classifier(Path())
    for flag, name in ("--annotated", r"Q:\out"), ("--results", r"Q:\a.json"):
        outcome = layerscope("run", model, "ones", flag, name)
        assert outcome.status == 2 and "there is no folder Q:\\" in outcome.err
    outcome = layerscope("run", model, "ones", "--results", "what?.json")
    assert outcome.status == 2 and "Cannot write what?.json" in outcome.err


def test_wildcards_are_expanded(layerscope):
    for name in "b.png", "a.png", "c.jpg":
        files.picture(Path("[set]", name), "red")
    model = files.classifier(Path())
    results = layerscope("run", model, r"[set]\*.png", "--json").json
    assert [Path(each["input"]).name for each in results] == ["a.png", "b.png"]
    outcome = layerscope("run", model, "*.bmp")
    assert outcome.status == 2 and "*.bmp does not exist" in outcome.err


@contextmanager
def locked(path):
    """Hold a file as a program does that lets nobody else read it."""
    handle = _winapi.CreateFile(str(path), _winapi.GENERIC_READ, 0, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        yield
    finally:
        _winapi.CloseHandle(handle)


def test_a_locked_input_is_not_called_damaged(layerscope):
    model, photo = files.classifier(Path()), files.picture(Path("a.png"), "red")
    for path in photo, model, model.with_suffix(".bin"):
        with locked(path):
            outcome = layerscope("run", model, photo)
        assert outcome.status and "another program has locked it" in outcome.out + outcome.err


def test_an_open_result_is_refused_before_the_run(layerscope):
    command = "run", files.classifier(Path()), "ones", "--results", "r.csv", "--overwrite"
    assert layerscope(*command).status == 0
    with Path("r.csv").open("rb") as held:
        outcome = layerscope(*command)
        assert b"ones" in held.read()
    assert (outcome.status, outcome.out) == (2, "")
    assert "Cannot write r.csv: another program has it open." in outcome.err


def write(path, value, overwrite=False):
    with NOTE.writing(path, overwrite) as draft:
        draft.write_text(json.dumps({"value": value}))


def value_in(path):
    return json.loads(path.read_text())["value"]


def test_a_result_whose_file_was_opened_meanwhile_gets_another_name(tmp_path):
    write(path := tmp_path / "a.json", 1)
    with path.open(), pytest.raises(OutputError, match=r"has it open.*saved as .*a-2\.json"):
        write(path, 2)
    assert {each.name: value_in(each) for each in tmp_path.iterdir()} == {
        "a.json": 1,
        "a-2.json": 2,
    }


def test_a_virus_scanner_is_waited_for(tmp_path):
    write(path := tmp_path / "a.json", 1)
    threading.Timer(0.1, path.open().close).start()
    write(path, 2)
    assert value_in(path) == 2


def test_an_export_with_one_open_file_changes_nothing(layerscope):
    def contents():
        return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    command = "export", files.classifier(Path()), "out", "--format", "c"
    assert layerscope(*command).status == 0
    before = contents()
    with Path("out/weights.bin").open():
        outcome = layerscope(*command, "--precision", "fp16")
    assert outcome.status == 2 and "weights.bin: another program has it open" in outcome.err
    assert contents() == before


def test_overwrite_replaces_a_read_only_file_and_leaves_no_draft(tmp_path):
    write(path := tmp_path / "a.json", 1)
    path.chmod(stat.S_IREAD)
    with pytest.raises(OutputError, match="write-protected"):
        write(path, 2)
    write(path, 3, overwrite=True)
    assert value_in(path) == 3 and list(tmp_path.iterdir()) == [path]
