import subprocess

import pytest

from tests.app.driving import command, settle
from tests.building import make


@pytest.mark.parametrize("entry", ["C for this device", "Portable C"])
def test_the_menu_writes_a_folder_that_builds_and_passes(entry, start, answer_dialog, tmp_path):
    window, folder = start("shapes"), tmp_path / "my net"
    folder.mkdir()
    answer_dialog(folder)
    command(window, entry).trigger()
    settle(window)
    make(folder, "-O0")
    assert "Passed" in subprocess.check_output([folder / "run", "--self-test"], text=True)
