"""Time Layerscope and its peers in turn, from host array to host array, and print the ratios.

    python -m tests.benchmarks.speed five wide --device pocl
    python -m tests.benchmarks.speed wide --device gpu --precision fp16 --batch 1 32 --together
    python -m tests.benchmarks.speed densenet121 some.onnx other.tflite

On a CPU the peer is the fastest of ONNX Runtime, OpenVINO and LiteRT that reads the file, in fp32.
For bf16 it is OpenVINO at its default precision. On a GPU it is PyTorch with cuDNN.
"""

import argparse
import itertools
import math
import multiprocessing
import statistics
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

import engine
from engine.devices import select
from engine.devices.opencl import building
from engine.formats import write_onnx
from engine.graph.reference import relative_error
from engine.profiling.roofline import headroom
from engine.runtime.inputs import sample_of
from engine.runtime.tuning import tune
from engine.storage import cache_folder, replacing
from engine.timing import by_wall_clock, time_in_turns
from tests.benchmarks import peers

FIVE = ["parking-mobilenet", "mobilenet-v2", "resnet18", "resnet50", "yolov1"]
WIDE = [
    "efficientnet_b0", "regnety_008", "resnext50_32x4d", "convnext_tiny", "vit_small_patch16_224",
    "swin_tiny_patch4_window7_224", "deeplabv3",
]  # fmt: skip
TOLERANCE = {"fp32": 1e-3, "fp16": 5e-2, "tf32": 5e-2, "bf16": 1e-1}
"""Random weights amplify rounding far more than trained ones do, in the peer too."""
CPU_PEERS = {
    ".onnx": {"ONNX Runtime": peers.onnx_runtime, "OpenVINO": peers.openvino},
    ".tflite": {"LiteRT": peers.litert, "OpenVINO": peers.openvino},
    ".xml": {"OpenVINO": peers.openvino},
}


def exported(name):
    """A model's own file, or the ONNX file of a network, which is made once."""
    if Path(name).is_file():
        return Path(name)
    path = cache_folder() / "benchmarks" / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        if name in FIVE:
            from tests.benchmarks import networks

            networks.export(name, path.parent)
        else:
            from tests.benchmarks import wide

            with replacing(path) as draft:
                wide.export(name, draft)
    return path


def in_pytorch(name):
    from tests.benchmarks import networks, wide

    return (networks if name in FIVE else wide).build(name)[0]


def medians(runners, rounds, rest):
    """Each runner's median milliseconds. They take turns, so that all meet the same noise."""
    seconds = (rest or 0.03) * rounds * len(runners)
    contenders = [by_wall_clock(run) for run in runners.values()]
    times = time_in_turns(contenders, seconds, rounds=rounds, pause_s=rest / 3)
    return {name: each.median_ms for name, each in zip(runners, times, strict=True)}


def cpu_rivals(path, model, arrays, threads, precision):
    """The peers that read a file, and the right answer. Darknet's files reach them as ONNX."""
    if path.suffix not in CPU_PEERS:
        path = cache_folder() / "benchmarks" / f"{path.stem}.onnx"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        write_onnx(model, path)
    rivals = {}
    for name, peer in CPU_PEERS[path.suffix].items():
        try:
            rivals[name] = peer(path, arrays, threads)
        except RuntimeError as error:
            print(f"{name} cannot run {path.name}: {str(error).strip().splitlines()[-1]}")
        if rivals and precision == "bf16":
            right = rivals[name]()
            return {"OpenVINO": peers.openvino(path, arrays, threads, fp32=False)}, right
    return rivals, next(iter(rivals.values()))()


def gpu_rivals(name, x, precision, compiled):
    """The peers, and the right answer."""
    import torch

    model = in_pytorch(name)
    torch.backends.cudnn.allow_tf32 = False
    with torch.no_grad():
        right = model.cuda()(torch.from_numpy(x).cuda()).cpu().numpy()
    rivals = {"cuDNN": peers.cudnn(model, x, precision, name in FIVE)}
    if name in compiled:
        rivals["torch.compile"] = peers.cudnn(model, x, precision, False, compiled=True)
    return rivals, [right]


def error_of(outputs, right):
    """The first right output's error. Engines order a model's outputs differently."""
    alike = [y.reshape(right[0].shape) for y in outputs if y.size == right[0].size]
    return min((relative_error(y, right[0]) for y in alike), default=math.inf)


def compare(name, precision, batch, arguments, ready=None, turn=None):
    """Print one network's figures; return our time over each kind of peer's."""
    try:
        device, path = select(arguments.device), exported(name)
        network = engine.compile(engine.load(path), device, precision, batch)
        if arguments.tune:
            with network:
                tuned = replace(network.model, pins=tune(network, arguments.tune).pins)
            network = engine.compile(tuned, device, precision, batch)
        model, graph = network.model, network.model.graph
        sample = sample_of(model, arguments.picture).arrays(model, batch=batch)
        arrays = [
            np.ascontiguousarray(graph.as_declared(*pair))
            for pair in zip(graph.inputs, sample, strict=True)
        ]
        if device.kind == "cpu":
            rivals, right = cpu_rivals(path, model, arrays, device.compute_units, precision)
        else:
            rivals, right = gpu_rivals(name, arrays[0].copy(), precision, arguments.compile)
        if len(arrays) == 1:  # Like the peers, we read the input where it lies.
            network.input[...] = arrays[0]
            arrays = [network.input]
        runners = {"Layerscope": lambda: network.run(*arrays), **rivals}
        errors = {who: error_of(run(), right) for who, run in runners.items()}
    finally:
        if ready:
            ready.wait()
    limit = max(TOLERANCE[precision], 1e-2 if right[0].dtype == np.float16 else 0)
    if precision == "bf16":  # Some seeded networks amplify its rounding past any limit.
        limit = max(limit, errors["OpenVINO"])
    with turn or nullcontext(), network:
        ms = medians(runners, arguments.rounds, 0.3 if device.kind == "cpu" else 0)
        profile = engine.profile(network, seconds=0.5, runs=None if device.kind == "cpu" else 10)
    if arguments.reports:
        report = arguments.reports / f"{path.stem}-{precision}-{batch}.json"
        engine.write_report(profile, report)
    ours, kinds = ms.pop("Layerscope"), Counter()
    best = {"the faster peer": min(ms.values())} if device.kind == "cpu" else ms
    for step in profile.layers:
        kinds[step.kind] += step.known_ms
    floor_ms = sum(room.floor_ms for room in headroom(profile) if room)
    print(
        f"{path.stem:.20} {precision} x{batch}: {ours:.3f} ms ({errors['Layerscope']:.0e})"
        + "".join(
            f", {peer} {ms[peer]:.3f} ({errors[peer]:.0e}) = {ours / ms[peer]:.2f}" for peer in ms
        )
        + f"\n    {len(profile.layers)} steps {profile.kernels_ms:.3f}, floor {floor_ms:.3f}: "
        + ", ".join(f"{kind} {total:.2f}" for kind, total in kinds.most_common(5)),
        flush=True,
    )
    assert errors["Layerscope"] < limit, f"{name}: the outputs differ: {errors}"
    return {peer: ours / theirs for peer, theirs in best.items()}


def build_alone():
    building.MAX_BUILDERS = 1


def processes(count):
    """They fill the cores, so none starts others to help it build."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), build_alone)


def together(cases, arguments):
    """A process each, which all get ready at once and are then timed one by one."""
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, processes(len(cases)) as pool:
        list(pool.map(exported, {name for name, _, _ in cases}))
        shared = arguments, manager.Barrier(len(cases)), manager.Lock()
        return [job.result() for job in [pool.submit(compare, *case, *shared) for case in cases]]


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "models", nargs="+", help="five, wide, timm's names, or on a CPU model files"
    )
    parser.add_argument("--device")
    parser.add_argument("--picture", help="the input; noise without one")
    parser.add_argument("--precision", nargs="+", default=["fp32"])
    parser.add_argument("--batch", nargs="+", type=int, default=[1])
    parser.add_argument("--compile", nargs="+", default=[], help="models for torch.compile too")
    parser.add_argument("--tune", type=float, default=0, help="seconds of tuning for each model")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--together", action="store_true", help="prepare on many cores at once")
    parser.add_argument("--reports", type=Path, help="a folder for the profiles")
    arguments = parser.parse_args(words)
    sets = {word: {"five": FIVE, "wide": WIDE}.get(word, [word]) for word in arguments.models}
    names = list(dict.fromkeys(itertools.chain(*sets.values())))
    cases = [
        (n, p, b) for p, b, n in itertools.product(arguments.precision, arguments.batch, names)
    ]
    print(f"{select(arguments.device).label}; in brackets, the relative error")
    alone = (compare(*case, arguments) for case in cases)
    groups = {}
    for (name, precision, batch), ratios in zip(
        cases, together(cases, arguments) if arguments.together else alone, strict=True
    ):
        for peer, ratio in ratios.items():
            title = "five" if name in FIVE and peer != "torch.compile" else "others"
            groups.setdefault(f"{title}, {precision} x{batch}, against {peer}", []).append(ratio)
    for title, ratios in groups.items():
        mean = statistics.geometric_mean(ratios)
        print(f"{title}: geometric mean {mean:.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
