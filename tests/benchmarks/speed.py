"""Time Layerscope and its peers in turn, from host array to host array, and print the ratios.

    python -m tests.benchmarks.speed --device pocl --tune 40
    python -m tests.benchmarks.speed --device gpu --precision fp32 fp16 --batch 1 32
    python -m tests.benchmarks.speed some.onnx other.onnx

Without files it takes the five networks of networks.py. On a CPU the peer is the faster of ONNX
Runtime and OpenVINO; on a GPU it is PyTorch with cuDNN.
"""

import argparse
import itertools
import statistics
import time
from pathlib import Path

import numpy as np

import engine
from engine.analysis.roofline import headroom
from engine.devices import select
from engine.graph.reference import relative_error
from engine.runtime.tuning import tune
from engine.storage import cache_folder
from tests.benchmarks import peers

NAMES = ["parking-mobilenet", "mobilenet-v2", "resnet18", "resnet50", "yolov1"]
TOLERANCE = {"fp32": 1e-3, "fp16": 5e-2}
"""Random weights amplify fp16's rounding far more than trained ones do, in the peer too."""


def exported(name):
    """The ONNX file of one of the five networks, made once."""
    path = cache_folder() / "benchmarks" / f"{name}.onnx"
    if not path.with_suffix(".output.npy").exists():
        from tests.benchmarks import networks

        path.parent.mkdir(parents=True, exist_ok=True)
        networks.export(name, path.parent)
    return path


def medians(runners, rounds, seconds=0.25):
    """Each runner's median milliseconds. They take turns, so that all meet the same noise."""
    times = {name: [] for name in runners}
    for _, (name, run) in itertools.product(range(rounds), runners.items()):
        time.sleep(0.15)  # The previous engine's threads spin for a while.
        run()
        end = time.perf_counter() + seconds
        while (started := time.perf_counter()) < end:
            run()
            times[name].append((time.perf_counter() - started) * 1e3)
    return {name: statistics.median(values) for name, values in times.items()}


def compare(source, device, precision, batch, arguments):
    """Print one row; return our time over the best peer's."""
    path = exported(source) if source in NAMES else Path(source)
    with engine.compile(engine.load(path), device, precision, batch) as network:
        x = network.input
        if arguments.tune:
            tune(network, arguments.tune)
        x[...] = np.random.default_rng(0).random(x.shape, np.float32)
        if device.kind == "cpu":
            rivals = {
                "ONNX Runtime": peers.onnx_runtime(path, x.copy(), device.compute_units),
                "OpenVINO": peers.openvino(path, x.copy(), device.compute_units),
            }
            right = rivals["ONNX Runtime"]()
        else:
            from tests.benchmarks import networks

            model = networks.build(source)[0]
            rivals = {"cuDNN": peers.cudnn(model, x.copy(), precision)}
            right = peers.cudnn(model, x.copy(), "fp32")()
        runners = {"Layerscope": lambda: network.run(x)[0], **rivals}
        errors = {name: relative_error(run(), right) for name, run in runners.items()}
        limit = max(TOLERANCE[precision], 1e-2 if right.dtype == np.float16 else 0)
        assert errors["Layerscope"] < limit, f"{source}: the outputs differ: {errors}"
        ms = medians(runners, arguments.rounds)
        time.sleep(0.2)
        profile = engine.profile(network, x, seconds=1.0)
    floor_ms = sum(room.floor_ms for room in headroom(profile) if room)
    ratio = ms["Layerscope"] / min(ms[name] for name in rivals)
    cells = "".join(f"  {name} {ms[name]:8.3f} ms ({errors[name]:.0e})" for name in runners)
    print(f"{path.stem:20.20}{cells}  ratio {ratio:.2f}")
    print(
        f"{'':22}{len(profile.layers)} steps take {profile.kernels_ms:.3f} ms of a run's "
        f"{profile.latency_ms.median:.3f}; at the device's limits they would take {floor_ms:.3f}",
        flush=True,
    )
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=NAMES, help="names, or ONNX files on a CPU")
    parser.add_argument("--device")
    parser.add_argument("--precision", nargs="+", default=["fp32"])
    parser.add_argument("--batch", nargs="+", type=int, default=[1])
    parser.add_argument("--tune", type=float, default=0, help="seconds of tuning for each model")
    parser.add_argument("--rounds", type=int, default=8)
    arguments = parser.parse_args()
    device = select(arguments.device)
    for precision, batch in itertools.product(arguments.precision, arguments.batch):
        print(f"\n{device.label}, {precision}, batch {batch}; in brackets, the relative error")
        ratios = [compare(name, device, precision, batch, arguments) for name in arguments.models]
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
