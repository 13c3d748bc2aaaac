"""Time quantised models against their own runtimes, and int8 against our own floats.

python -m tests.benchmarks.integers ../shared/data/tflite/*/*.tflite --quantise resnet50
python -m tests.benchmarks.integers --against fp16 --quantise resnet50 --device gpu --batch 32
"""

import argparse
import statistics
from collections import Counter
from pathlib import Path

import engine
from engine.devices import select
from engine.formats import write_onnx
from engine.runtime.inputs import sample_of
from engine.storage import cache_folder
from engine.variants import calibrate
from tests.benchmarks import peers
from tests.benchmarks.speed import exported, medians

RUNTIMES = {".onnx": peers.onnx_runtime, ".tflite": peers.litert, ".xml": peers.openvino}


def in_int8(source, device):
    """As `layerscope quantize` writes it, but with no layer kept in float."""
    path = cache_folder() / "benchmarks" / f"{source.stem}-int8.onnx"
    if not path.exists():
        model = engine.load(source)
        calibration = calibrate(model, device, [None])
        path.parent.mkdir(parents=True, exist_ok=True)
        write_onnx(calibration.apply(model, float_layers=()), path)
    return path


def ready(path, device, precision, batch, picture):
    """The network, with its input filled."""
    model = engine.load(path)
    network, graph = engine.compile(model, device, precision, batch), model.graph
    (x,) = sample_of(model, picture).arrays(model, batch=batch)
    network.input[...] = graph.as_declared(graph.inputs[0], x)
    return network


def compare(path, source, device, arguments):
    """Print one model's figures, and return our time over the other's."""
    network = ready(path, device, "fp32", arguments.batch, arguments.picture)
    x, memory = network.input, 4 * network.graph.parameters
    if arguments.against:
        floats = ready(source, device, arguments.against, arguments.batch, arguments.picture)
        other, memory = lambda: floats.run(floats.input), floats.memory.weights
    else:
        other = RUNTIMES[path.suffix](path, [x.copy()], device.compute_units)
    runners = {"ours": lambda: network.run(x), "other": other}
    ms, kinds = medians(runners, arguments.rounds, 0.3 * (device.kind == "cpu")), Counter()
    with network:
        profile = engine.profile(network, x, seconds=0.5, limits=False)
    for step in profile.layers:
        kinds[f"{step.kind} {step.dtype}"] += step.known_ms
    if arguments.reports:
        engine.write_report(profile, arguments.reports / f"{path.stem}-{arguments.batch}.json")
    print(
        f"{path.parent.name}/{path.stem:.30}: {ms['ours']:.3f} ms / {ms['other']:.3f} = "
        f"{ms['ours'] / ms['other']:.2f}, weights {network.memory.weights / memory:.2f}\n    "
        + ", ".join(f"{kind} {total:.2f}" for kind, total in kinds.most_common(5)),
        flush=True,
    )
    return ms["ours"] / ms["other"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, help="quantised models")
    parser.add_argument("--quantise", nargs="+", default=[], help="float models, as for speed")
    parser.add_argument("--against", help="our own precision, in place of the file's runtime")
    parser.add_argument("--picture", help="the input; noise without one")
    parser.add_argument("--device")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--reports", type=Path, help="a folder for the profiles")
    arguments = parser.parse_args()
    device = select(arguments.device)
    pairs = [(path, None) for path in arguments.files]
    pairs += [(in_int8(source, device), source) for source in map(exported, arguments.quantise)]
    ratios = [compare(*pair, device, arguments) for pair in pairs]
    print(
        f"{device.label}: geometric mean {statistics.geometric_mean(ratios):.2f}, worst "
        f"{max(ratios):.2f}"
    )


if __name__ == "__main__":
    main()
