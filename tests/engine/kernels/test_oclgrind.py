"""Every family on a simulated small device, which reports races and stray accesses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.posix("Oclgrind")

LIMITS = ["--local-mem-size", "16384", "--global-mem-size", "268435456"]


@pytest.mark.rotating(2)
@pytest.mark.parametrize(
    ("families", "work_group"),
    [("cpu", 64), ("mobile", 64), ("tensor", 128), ("persistent", 256), ("two-workers", 256)],
)
def test_no_finding(families, work_group, tmp_path, empty_cache):
    assert_no_finding(families, work_group, tmp_path)


@pytest.mark.rotating(1)
@pytest.mark.parametrize("work_group", [224, 64, 1])
def test_no_finding_in_the_tiled_kernels(work_group, tmp_path, empty_cache):
    assert_no_finding("gpu", work_group, tmp_path)


def assert_no_finding(families, work_group, tmp_path):
    if not shutil.which("oclgrind"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "Oclgrind is not installed"
        )
    log = tmp_path / "findings.txt"
    # It knows of no order between work-groups, so races show only where one does all of the work.
    checks = [] if families == "two-workers" else ["--data-races", "--uniform-writes"]
    checks += [
        "--num-threads",
        "1" if families == "persistent" else "2",
        "--check-api",
        "--log",
        log,
    ]
    program = [sys.executable, "-m", "tests.engine.kernels.simulated", families]
    command = ["oclgrind", *checks, *LIMITS, "--max-wgsize", str(work_group), *program]
    environment = {k: v for k, v in os.environ.items() if k != "PYOPENCL_CTX"}
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=Path(__file__).parents[3], env=environment
    )
    assert log.read_text()[:3000] == ""
    assert done.stdout.strip() == "matched", done.stderr[-3000:]
