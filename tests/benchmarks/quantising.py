"""Measure what the quantiser keeps of float models' answers, on images that it did not see.

python -m tests.benchmarks.quantising MODEL ... --images FOLDER ...

It calibrates on every second image, and compares the models on random crops of the others.
"""

import argparse

import engine
from engine.devices import select
from engine.variants import calibrate, read_samples
from engine.variants.quantising.drop import AnswerJudge
from engine.variants.quantising.images import random_crops
from engine.vision import find_sources


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+")
    parser.add_argument("--images", nargs="+", required=True)
    parser.add_argument("--crops", type=int, default=400)
    parser.add_argument("--symmetric", action="store_true")
    parser.add_argument("--device")
    arguments = parser.parse_args()
    device = select(arguments.device)
    for name in arguments.models:
        model = engine.load(name)
        samples, _ = read_samples(model, find_sources(arguments.images), engine.silent)
        calibration = calibrate(model, device, samples[::2], arguments.symmetric)
        crops = random_crops(model, samples[1::2], arguments.crops, seed=100)
        judge = AnswerJudge(model, device, crops, f"{len(crops)} crops", engine.silent)
        fraction = calibration.int8_fraction(calibration.float_sets()[0])
        drop = judge(calibration.apply(model))
        print(
            f"{model.name}: {fraction:.0%} of the arithmetic in int8. {drop.sentence}", flush=True
        )


if __name__ == "__main__":
    main()
