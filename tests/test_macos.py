"""What differs on macOS, as far as it can be shown on another system. No Mac has run these."""

import unicodedata
from pathlib import Path

import pytest

from engine.devices.discovery.installed import SYSTEM_LOADER, Library
from engine.devices.discovery.probe import Probe
from engine.devices.doctor import checks, libraries
from engine.vision import read_dataset
from tests.app.commands.conftest import layerscope  # noqa: F401
from tests.app.window import files
from tests.engine.vision.datasets import writing


def decomposed(name):
    """Return a name as macOS's own programs store it."""
    return unicodedata.normalize("NFD", name)


def test_a_folder_with_an_accent_is_its_class(layerscope):  # noqa: F811
    Path("labels.txt").write_text("rosé\ngrün\nblå\n", encoding="utf-8")
    for name, colour in zip(["rosé", "grün", "blå"], files.COLOURS, strict=True):
        files.picture(Path("set", decomposed(name), "a.png"), colour)
    model = files.classifier(Path())
    outcome = layerscope("evaluate", model, "set", "--labels", "labels.txt", "--min-score", 1)
    assert outcome.status == 0, outcome.err


def test_an_image_with_an_accent_finds_its_labels(tmp_path):
    writing.images(tmp_path / "images", "val", prefix=decomposed("é"))
    writing.yolo(tmp_path / "labels", "val", prefix="é")
    writing.names(tmp_path / "classes.txt")
    writing.assert_is(read_dataset(tmp_path), "val")


@pytest.fixture
def on_macos(monkeypatch):
    monkeypatch.setattr(checks, "MACOS", True)
    for module in checks, libraries:
        monkeypatch.setattr(module, "LINUX", False)
    monkeypatch.setattr(libraries, "WINDOWS", False)


def test_the_doctor_gives_no_advice_for_linux(on_macos):
    assert "brew install pocl" in checks.no_driver_fix()
    assert "update macOS" in checks.failure_check(Probe(SYSTEM_LOADER, failure="crashed")).fix
    refused = Probe(Library(__file__, "OCL_ICD_FILENAMES"), load_error="incompatible architecture")
    finding = libraries.why_not_opened(refused)
    assert finding.message.endswith("fails to open.") and finding.output == refused.load_error
