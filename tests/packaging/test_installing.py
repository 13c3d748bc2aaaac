"""The commands of docs/install.md give a working Layerscope, in a clone of the last commit."""

import os
import re
import shutil
import subprocess
import sys
import venv

import pytest

from tests.packaging.test_install_page import PAGE, ROOT

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="try_installed.sh needs Xvfb"),
    pytest.mark.timeout(3600),
]


@pytest.fixture
def clone(exhaustive, tmp_path):
    if not exhaustive:
        pytest.skip("downloads for minutes, so it needs --exhaustive")
    folder = tmp_path / "clone"
    subprocess.check_call(["git", "clone", "-q", ROOT, folder])
    yield folder
    shutil.rmtree(folder)  # Gigabytes, which pytest would keep.


def assert_works(program):
    script = ROOT / "packaging/try_installed.sh"
    assert "Every command works" in subprocess.check_output(["bash", script, program], text=True)


@pytest.mark.parametrize("line", re.findall(r"^\$ (pip install \S+)", PAGE, re.MULTILINE))
def test_pip(clone, line):
    venv.create(clone / ".venv", with_pip=True)
    programs = clone / ".venv/bin"
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    line = line.replace("URL", clone.as_uri())
    subprocess.check_call(line, shell=True, cwd=clone, env=environment)
    assert_works(programs / "layerscope")


def test_the_bundle(clone):
    section = PAGE.partition("## A bundle")[2].partition("```\n\n")[0]
    *building, program = re.findall(r"^\$ (.*)", section, re.MULTILINE)
    for line in building:
        subprocess.check_call(line, shell=True, cwd=clone)
    assert_works(clone / program)
