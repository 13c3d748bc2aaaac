import os
import subprocess
import sys
import tracemalloc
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


def test_weights_that_do_not_fit_get_the_change_that_would_and_the_layers_counts(
    layerscope, tmp_path
):
    layers = '{ type = "conv2d", name = "stem", filters = 8, kernel = 3 }, { type = "batchnorm" }'
    (tmp_path / "net.toml").write_text(f"layers = [{layers}]\n[input]\nshape = [3, 8, 8]")
    (tmp_path / "net.bin").write_bytes(bytes(4 * (8 * 27 + 32)))
    outcome = layerscope("summary", "net.toml")
    assert outcome.status == 2 and "224" in outcome.out
    assert "8 numbers too few. It would fit with `bias = false` on layer 'stem'." in outcome.err


def test_no_weights_are_made(layerscope, tmp_path):
    layers = '{ type = "dense", units = 30000 }, { type = "dense", units = 30000 }'
    (tmp_path / "net.toml").write_text(f"layers = [{layers}]\n[input]\nshape = [4000]")
    tracemalloc.start()
    outcome = layerscope("summary", "net.toml")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "1,020,060,000 parameters" in outcome.out and peak < 200e6
