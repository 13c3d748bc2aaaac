"""The C export, built by MinGW without warnings, and held to `layerscope run`."""

import os
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest

from engine.reports import read_report
from tests.app.commands.test_export_c import PHOTO, assert_same_findings, assert_same_outputs, small
from tests.building import make
from tests.windows import linux
from tests.windows.programs import needs_wine

pytestmark = needs_wine
FOLDER = "net 写真"


@pytest.fixture
def export(layerscope):
    """Export and build. Returns a function that runs the program."""

    def build(model, *flags, with_cmake=False):
        outcome = layerscope("export", model, FOLDER, "--format", "c", *flags)
        assert outcome.status == 0, outcome.err
        if with_cmake:
            compiler = f"-DCMAKE_C_COMPILER={os.environ['LINUX_MINGW']}"
            for step in (
                ["-B", "build", "-DCMAKE_SYSTEM_NAME=Windows", compiler],
                ["--build", "build"],
            ):
                subprocess.run([*linux.COMMAND, "cmake", *step], cwd=FOLDER, check=True)
        else:
            make(FOLDER, "-O2 -Werror")

        def run(*arguments, status=0):
            command = [Path(FOLDER, "run.exe"), *arguments]
            done = subprocess.run(command, capture_output=True, encoding="utf-8")
            assert done.returncode == status, done.stderr
            return done.stderr if status else done.stdout

        return run

    return build


def test_it_answers_as_layerscope_does(export, layerscope, device):
    run = export("shapes")
    assert_same_outputs(run, "shapes", device)
    assert_same_findings(run, layerscope, "shapes", PHOTO)
    run("--report", "報告.json", "--device", device.name.upper())
    profile = read_report("報告.json")
    assert profile.device.name == device.name and profile.first_run.programs_built == 0
    assert "No OpenCL device" in run("--self-test", "--library", "absent.dll", status=3)


def test_it_replaces_only_its_own_files(export, tmp_path):
    run = export(small(tmp_path), "--head", "classify", with_cmake=True)
    for name, value in ("a.raw", 1), ("b.raw", 2):
        np.full(1440, value, np.float32).tofile(name)
    assert "one of the inputs" in run("a.raw", "A.RAW", "--overwrite", status=2)
    run("a.raw", output := Path("出力.raw"))
    first = np.fromfile(output, np.float32)
    with output.open():
        assert "出力.raw: another program has it open" in run("b.raw", output, status=2)
    run("b.raw", output)
    assert np.fromfile(output, np.float32) == pytest.approx(2 * first)
    output.write_text("mine")
    assert "--overwrite" in run("a.raw", output, status=2)
    output.chmod(stat.S_IREAD)
    run("a.raw", output, "--overwrite")
    assert np.array_equal(np.fromfile(output, np.float32), first) and not list(
        Path().glob("*.part")
    )
