"""Time and peak memory of `layerscope run`, cold and warm, beside an ONNX Runtime script.

python -m tests.benchmarks.startup --device pocl
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from engine.reports import read_report
from tests.benchmarks.speed import exported

PICTURE = Path(__file__).parents[2] / "engine" / "examples" / "shapes" / "shapes-1.jpg"
PEER = """
import sys, cv2, numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
(declared,) = session.get_inputs()
picture = cv2.resize(cv2.imread(sys.argv[2], cv2.IMREAD_COLOR_RGB), declared.shape[:1:-1])
x = picture.transpose(2, 0, 1)[None].astype(np.float32) / 255
print(np.argsort(-session.run(None, {declared.name: x})[0][0])[:5])
"""


def measure(command, environment, program=sys.executable):
    """Seconds, and the peak resident megabytes."""
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen([program, *command], env=environment, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def c_seconds(model, arguments, environment, folder):
    """Of a later start, on the same picture. It prints the export's latency beside Python's."""
    export = ["-m", "app", "export", model, folder / "c", "--format", "c"]
    measure([*export, "--device", arguments.device], environment)
    subprocess.run(["make", "-sC", folder / "c"], check=True)
    Image.open(PICTURE).save(folder / "a.ppm")
    command = ["--picture", folder / "a.ppm"]
    times = [
        measure(command, environment, folder / "c/run")[0] for _ in range(arguments.rounds + 1)
    ]
    measure(["--report", folder / "c.json"], environment, folder / "c/run")
    profile = ["-m", "app", "profile", model, "--runs", "30", "--report", folder / "python.json"]
    measure([*profile, "--device", arguments.device], environment)
    in_c, in_python = (read_report(folder / f"{x}.json").latency_ms.median for x in ("c", "python"))
    print(f"Latency: {in_c:.3g} ms in C, {in_python:.3g} ms in Python")
    return statistics.median(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=["resnet50", "yolov1"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--c", action="store_true", help="also time the C export")
    arguments = parser.parse_args()
    for package in "app", "engine":  # As pip does, and as the peer has.
        compileall.compile_dir(PICTURE.parents[3] / package, quiet=1)
    for name in arguments.models:
        ours = ["-m", "app", "run", exported(name), PICTURE, "--device", arguments.device]
        peer = ["-c", PEER, exported(name), PICTURE]
        with tempfile.TemporaryDirectory() as cache:
            caches = ("LAYERSCOPE_CACHE", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")
            environment = os.environ | {variable: f"{cache}/{variable}" for variable in caches}
            first, _ = measure(ours, environment)
            rounds = [
                (*measure(ours, environment), *measure(peer, environment))
                for _ in range(arguments.rounds)
            ]
            in_c = arguments.c and c_seconds(exported(name), arguments, environment, Path(cache))
        seconds, mb, peer_seconds, peer_mb = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{name}: first start {first:.1f} s; later {seconds:.2f} s and {mb:.0f} MB; "
            f"ONNX Runtime {peer_seconds:.2f} s and {peer_mb:.0f} MB; "
            f"ratios {seconds / peer_seconds:.2f} and {mb / peer_mb:.2f}"
            + (f"; the C export {in_c:.2f} s" if in_c else "")
        )


if __name__ == "__main__":
    main()
