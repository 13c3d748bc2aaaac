"""The bundle, built as docs/windows.md says, and used far from the checkout."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from engine.examples import EXAMPLES
from tests.conftest import ROOT
from tests.windows.programs import BOOTSTRAP, IS_BOOTSTRAPPED

pytestmark = pytest.mark.timeout(3600)
GUI_SUBSYSTEM, CONSOLE_SUBSYSTEM, ICON_RESOURCE = 2, 3, 3


@pytest.fixture(scope="module")
def bundle(exhaustive):
    if not (exhaustive and IS_BOOTSTRAPPED):
        pytest.skip("it builds for minutes, so it needs --exhaustive and the checkout's .venv")
    subprocess.run([*BOOTSTRAP, "install", "bundle"], check=True)
    pyinstaller = [ROOT / ".venv/Scripts/pyinstaller", "--noconfirm", "packaging/layerscope.spec"]
    subprocess.run(pyinstaller, cwd=ROOT, check=True)
    return ROOT / "dist" / "layerscope"


@pytest.fixture(autouse=True)
def _elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES["shapes"].samples[0], "写真.jpg")


@pytest.mark.parametrize(
    ("name", "subsystem"),
    [("layerscope.exe", CONSOLE_SUBSYSTEM), ("layerscope-window.exe", GUI_SUBSYSTEM)],
)
def test_each_program_has_our_icon_and_only_one_a_console(bundle, name, subsystem):
    import pefile

    with pefile.PE(bundle / name) as program:
        assert program.OPTIONAL_HEADER.Subsystem == subsystem
        resources = program.DIRECTORY_ENTRY_RESOURCE.entries
        (icons,) = (each.directory.entries for each in resources if each.id == ICON_RESOURCE)
        places = [icon.directory.entries[0].data.struct for icon in icons]
        images = [program.get_data(place.OffsetToData, place.Size) for place in places]
    ours = (ROOT / "build/layerscope/layerscope.ico").read_bytes()
    assert len(images) > 3 and all(image in ours for image in images)


def test_the_commands_work(bundle):
    def printed(*arguments):
        return subprocess.check_output([bundle / "layerscope", *arguments], text=True)

    (result,) = json.loads(printed("run", "shapes", "*.jpg", "--json"))
    assert len(result["detections"]) == 6
    Path("clip.avi").write_bytes(2 * Path("写真.jpg").read_bytes())
    printed("run", "shapes", "clip.avi", "--track", "--video", "clip.mp4")
    assert Path("clip.mp4").stat().st_size
    printed("optimize", "shapes", "写真.jpg", "best", "--seconds", "1")
    assert Path("best/best.toml").is_file()


def test_the_window_program_needs_no_streams_and_serves_as_its_own_agent(bundle):
    """`start` gives a program no standard streams, as Explorer does."""
    words = "run shapes 写真.jpg --host local --results r.json"
    subprocess.run(f'start "" /wait "{bundle / "layerscope-window.exe"}" {words}', shell=True)
    assert len(json.loads(Path("r.json").read_text())["results"][0]["detections"]) == 6


def test_the_window_starts_and_builds_a_models_kernels(bundle, empty_cache):
    with subprocess.Popen([bundle / "layerscope-window.exe", "shapes", "写真.jpg"]) as window:
        try:
            while not any(empty_cache.glob("programs/*")):
                assert window.poll() is None
                time.sleep(1)
        finally:
            window.kill()
