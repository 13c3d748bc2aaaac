"""A pipeline with 20 crops against its two networks' own time, in turns.

python -m tests.benchmarks.pipeline DETECTOR SECOND IMAGE --device pocl

The whole goes from the decoded image to the selected results of both stages. The networks' own time
is that of `Network.run` on ready tensors: the first once, and the second on all crops, both one
by one and as one batch.
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

import engine
from engine.timing import by_wall_clock, time_in_turns
from engine.vision.inputs.images import read_image
from engine.vision.preprocessing.taps import taps


def with_so_many_objects(network, image, count):
    """Return the network with the threshold at which it finds `count` objects in the image."""
    model = network.model
    lenient = replace(model.selection, threshold=1e-3, most=count + 1)
    first = network.view(replace(model, then=None, selection=lenient))
    (result,) = engine.predict(first, image)
    scores = [finding.score for finding in result.findings(lenient)]
    if len(scores) < count:
        raise SystemExit(f"The first stage finds only {len(scores)} objects in this image.")
    threshold = (scores[count - 1] + [*scores, 0][count]) / 2
    selection = replace(model.selection, threshold=threshold, most=count)
    return network.view(replace(model, selection=selection))


def alone(stack, model, device, batch=1):
    """Return a function that runs one network on a ready tensor."""
    network = stack.enter_context(engine.compile(replace(model, then=None), device, batch=batch))
    network.input[...] = np.random.default_rng(0).random(network.input.shape)
    return lambda: network.run_unchecked(network.input)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("detector")
    parser.add_argument("second")
    parser.add_argument("image")
    parser.add_argument("--device")
    parser.add_argument("--crops", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    count = arguments.crops
    model = engine.load(arguments.detector, then=arguments.second)
    image = read_image(Path(arguments.image))
    with ExitStack() as stack:
        network = stack.enter_context(engine.compile(model, arguments.device))
        network = with_so_many_objects(network, image, count)

        def whole():
            taps.cache_clear()  # In real use, the crops of each image have new sizes.
            (result,) = engine.predict(network, image)
            assert sum(bool(each.then) for each in result.findings(result.selection)) == count

        for _ in range(3):
            whole()
        first = alone(stack, model, network.device)
        one = alone(stack, model.then.model, network.device)
        batch = alone(stack, model.then.model, network.device, count)
        runs = whole, first, lambda: [one() for _ in range(count)], batch
        times = time_in_turns([*map(by_wall_clock, runs)], arguments.seconds, rounds=10)
    whole_ms, first_ms, singly_ms, batch_ms = (each.median_ms for each in times)
    print(f"The whole takes {whole_ms:.1f} ms, and the first network {first_ms:.1f} ms.")
    for manner, ms in ("one by one", singly_ms), ("as one batch", batch_ms):
        ratio = whole_ms / (first_ms + ms)
        print(f"With {count} crops {manner} ({ms:.1f} ms), the ratio is {ratio:.2f}.")


if __name__ == "__main__":
    main()
