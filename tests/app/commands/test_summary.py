import os
import subprocess
import sys
from pathlib import Path


def test_it_gives_shapes_parameters_flops_and_memory(layerscope, tmp_path):
    (tmp_path / "net.toml").write_text(
        'format = 1\nname = "tiny"\n'
        'layers = [{ name = "first", type = "conv2d", filters = 40, kernel = 3 }]\n'
        "[input]\nshape = [3, 52, 52]\n"
    )
    outcome = layerscope("summary", "net.toml", "--batch", 2)
    rows = {line.split()[0]: line.split()[1:] for line in outcome.out.splitlines() if line}
    assert outcome.status == 0 and rows["first"] == ["conv2d", "2x40x50x50", "1,120", "10.80"]
    assert float(rows["Activations"][0]) >= 0.8


def test_an_absent_device_is_an_error_only_if_it_was_asked_for(layerscope):
    assert layerscope("summary", "shapes", "--device", "no such thing").status == 3
    done = subprocess.run(
        [sys.executable, "-m", "app", "summary", "shapes"],
        env={key: value for key, value in os.environ.items() if key != "PYOPENCL_CTX"}
        | {"LAYERSCOPE_DRIVERS": ""},
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "depends on the device" in done.stderr
    assert "1x3x128x128" in done.stdout and "Device memory: at least" in done.stdout
