import csv
import json
import os
import tomllib
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from PIL import Image

import engine
from engine import stamps
from engine.errors import OutputError, WouldReplace
from engine.model import Selection
from engine.overwriting import FileKind, OutputFiles
from engine.stamps import History

KIND = FileKind("test", "a test file", ())
PIXELS = np.random.default_rng(0).integers(0, 256, (9, 7, 3), np.uint8)


def write(path, data, **keywords):
    with KIND.writing(path, **keywords) as draft:
        draft.write_bytes(data)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rows(text):
    return [row[:-1] for row in csv.reader(text.splitlines())]


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    ("name", "text", "parse"),
    [
        ("a.json", '{\n "a": [1]\n}\n', lambda text: json.loads(text)["a"]),
        ("a.json", '[\n {"a": 1}\n]\n', json.loads),
        ("a.json", "[\n]\n", json.loads),
        ("a.csv", "a,Checksum\r\n1,\r\n2,\r\n", rows),
        ("a.toml", "[a]\nb = 1\n", tomllib.loads),
        ("a.SVG", "<svg>\n<g/></svg>", ElementTree.canonicalize),
    ],
)
def test_a_stamp_in_text_changes_no_value_and_survives_git(tmp_path, name, text, parse, line_end):
    write(tmp_path / name, text.encode())
    stamped = (tmp_path / name).read_bytes()
    assert parse(stamped.decode()) == parse(text)
    copy = tmp_path / f"copy-{name}"
    copy.write_bytes(stamped.replace(b"\r\n", b"\n").replace(b"\n", line_end))
    assert KIND.objection(copy) is None
    for edited in b" " + stamped, stamped + b"\n# A note", stamped[:-3]:
        copy.write_bytes(edited)
        assert KIND.objection(copy)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_stamp_in_an_image_changes_no_pixel(tmp_path, name):
    Image.fromarray(PIXELS).save(plain := tmp_path / f"plain-{name}")
    write(path := tmp_path / name, plain.read_bytes())
    assert next(stamps.stamps_of(path))[1] and path.stat().st_size > plain.stat().st_size
    with Image.open(path) as image:
        image.verify()
    for read in cv2.imread, engine.vision.read_image:
        assert np.array_equal(read(path), read(plain))


@pytest.mark.parametrize("lost", ["attribute", "settings"])
def test_either_record_vouches_for_a_file_that_holds_no_stamp(tmp_path, monkeypatch, lost):
    write(path := tmp_path / "a.txt", b"first")
    if lost == "attribute":
        path.unlink()
        path.write_bytes(b"first")
    elif hasattr(os, "listxattr") and os.listxattr(path):
        monkeypatch.setenv("LAYERSCOPE_SETTINGS", str(tmp_path / "other"))
    else:
        pytest.skip("this file system has no extended attributes")
    write(path, b"second")
    path.write_bytes(b"edited")
    with pytest.raises(WouldReplace, match="has changed since"):
        write(path, b"third")


def test_a_damaged_record_is_no_evidence_and_no_error(tmp_path):
    (engine.settings_folder() / "written.sqlite").write_bytes(b"damaged" * 100)
    write(tmp_path / "a.txt", b"ours")
    (theirs := tmp_path / "b.txt").write_bytes(b"theirs")
    assert "not known to be" in KIND.objection(theirs)


def test_a_file_that_is_edited_during_the_work_is_kept(tmp_path):
    write(path := tmp_path / "a.json", b"[1]")
    with pytest.raises(WouldReplace), KIND.writing(path) as draft:
        draft.write_bytes(b"[2]")
        path.write_bytes(b"[3]")
    assert contents(tmp_path) == {path: b"[3]"}


def test_two_recordings_to_one_name_both_survive(tmp_path):
    path = tmp_path / "a.json"
    with (
        pytest.raises(OutputError, match=r"saved as .*a-2\.json"),
        KIND.writing(path, history=History.LIVE) as draft,
    ):
        draft.write_bytes(b"[2]")
        write(path, b"[1]", history=History.LIVE)
    assert sorted(map(json.loads, contents(tmp_path).values())) == [[1], [2]]


@pytest.mark.parametrize("error", [PermissionError, KeyboardInterrupt])
@pytest.mark.parametrize("failing", range(6))
def test_a_failure_at_any_rename_changes_nothing(tmp_path, monkeypatch, failing, error):
    for name in "a.json", "b.json", "stale.json":
        write(tmp_path / name, b"[1]")
    before = contents(tmp_path)
    rename = Path.replace
    calls = iter(range(100))

    def unreliable(self, target):
        if next(calls) == failing:
            raise error
        return rename(self, target)

    monkeypatch.setattr(Path, "replace", unreliable)
    with pytest.raises((OutputError, KeyboardInterrupt)), closing(OutputFiles()) as files:
        files.remove(tmp_path / "stale.json", KIND)
        for name in "a.json", "new/folder/c.json", "b.json":
            files.draft(tmp_path / name, KIND).write_bytes(b"[2]")
        files.commit()
    assert contents(tmp_path) == before


def test_a_definition_is_not_saved_over_edits(tmp_path):
    def with_threshold(model, threshold):
        return replace(model, selection=Selection(threshold=threshold))

    path = tmp_path / "a.toml"
    example = engine.load("shapes")
    for threshold in 0.3, 0.4:
        engine.save_definition(with_threshold(example, threshold), path)
        engine.save_definition(engine.load(path), path)
    opened = engine.load(path)
    path.write_text(edited := "# Mine\n" + path.read_text().replace("0.4", "0.5"))
    for model in example, opened:
        with pytest.raises(WouldReplace, match="has changed"):
            engine.save_definition(model, path)
    assert path.read_text() == edited
    reopened = engine.load(path)
    for threshold in 0.6, 0.7:
        engine.save_definition(with_threshold(reopened, threshold), path)
    assert path.read_text().startswith("# Mine") and engine.load(path).selection.threshold == 0.7
    with pytest.raises(WouldReplace, match="your own work"):
        engine.save_definition(example, path)
