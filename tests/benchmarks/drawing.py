"""Draw small networks at random from timm, and time them against the peers.

    python -m tests.benchmarks.drawing --seed 1 --device pocl
    python -m tests.benchmarks.drawing --seed 1 --export-only

A benchmark of fixed networks rewards work on those alone. So take a new seed for each round, and
work on the kind of layer that costs most in the networks that lose. All other options go to
`tests.benchmarks.speed`.
"""

import argparse
import random

from tests.benchmarks import speed

MOST_PARAMETERS = 12e6
LARGEST_SIDE = 288


def is_small(name):
    import timm
    import torch

    try:
        with torch.device("meta"):
            net = timm.create_model(name)
    except (NotImplementedError, RuntimeError):  # A few compute with tensors as they are built.
        net = timm.create_model(name)
    parameters = sum(parameter.numel() for parameter in net.parameters())
    return parameters <= MOST_PARAMETERS and net.pretrained_cfg["input_size"][-1] <= LARGEST_SIDE


def small_networks(seed):
    """Yield one small network of each family that has one, since some families have hundreds."""
    import timm

    generator = random.Random(seed)
    families = {
        module: timm.list_models(module=module, exclude_filters="test_*")
        for module in timm.list_modules()
    }
    for module in generator.sample(sorted(families), len(families)):
        names = generator.sample(families[module], min(len(families[module]), 6))
        if name := next(filter(is_small, names), None):
            yield name


def draw(seed, count):
    """Return the names of so many networks, whose ONNX files are then in the cache."""
    names = []
    for name in small_networks(seed):
        try:
            speed.exported(name)
        except (RuntimeError, TypeError) as error:
            print(f"PyTorch cannot export {name}: {str(error).splitlines()[0]}")
            continue
        names.append(name)
        if len(names) == count:
            break
    return names


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=10)
    parser.add_argument("--export-only", action="store_true", help="print the names, and stop")
    arguments, for_speed = parser.parse_known_args()
    names = draw(arguments.seed, arguments.count)
    print(*names, flush=True)
    if not arguments.export_only:
        speed.main([*names, *for_speed])


if __name__ == "__main__":
    main()
