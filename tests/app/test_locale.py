"""Starting Qt adopts the user's C locale, in which a driver's compiler may then read numbers."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import locale
from PySide6.QtWidgets import QApplication
import engine
from engine.reports import write_report

application = QApplication([])
assert locale.localeconv()["decimal_point"] == ","
with engine.compile(engine.load("leaky.toml")) as network:
    print(network.run([[-10.0]])[0].item())
    write_report(engine.profile(network, runs=2), "report.csv")
"""


@pytest.fixture
def german(tmp_path):
    """The environment of a user in Germany."""
    command = ["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8"]
    if not shutil.which("localedef") or subprocess.run(command, check=False).returncode:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("the German locale cannot be made; Debian's package is `locales`")
    return {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE.UTF-8"}


@pytest.mark.posix("localedef")
def test_a_decimal_comma_reaches_neither_kernels_nor_csv(german, device, empty_cache, tmp_path):
    (tmp_path / "leaky.toml").write_text(
        'layers = [{ type = "leakyrelu", slope = 0.1 }]\n[input]\nshape = [1]'
    )
    environment = os.environ | german | {
        "PYOPENCL_CTX": device.id,
        "POCL_CACHE_DIR": str(empty_cache / "pocl"),
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }  # fmt: skip
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, text=True
    )
    assert float(printed) == -1
    with (tmp_path / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        assert float(next(csv.DictReader(file))["Latency median ms"]) > 0
