"""Print what open compilers say of the kernels that Layerscope plans for each GPU architecture.

    python -m tests.benchmarks.gpu_compilers.table MODEL ... [--gpu NAME] [--precision NAME]

Every model is planned in fp32, fp16 and fp16-fast, and quantised to int8. Nothing is run on those
GPUs. The exit status is 1 if too few of the FLOPs are in kernels that neither spill nor use scratch
memory. docs/gpus.md explains the columns.
"""

import argparse
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import engine
from engine.devices import select
from engine.examples import EXAMPLES
from engine.formats import write_onnx
from engine.machine import cores
from engine.planning import Options, plan_for_absent
from engine.planning.binding import program_of
from engine.planning.plan import Step
from engine.variants import calibrate
from tests.benchmarks.gpu_compilers.compilers import GPUS, Statistics, statistics
from tests.benchmarks.gpu_compilers.toolchains import HOME

PRECISIONS = "fp32", "fp16", "fp16-fast", "int8"
MIN_CLEAN_FRACTION = 0.99
MAIN_STEP_FRACTION = 0.005
"""A convolution with at least this fraction of its network's FLOPs is one of the main ones."""


class CompiledStep(NamedTuple):
    step: Step
    kernels: list[Statistics]

    @property
    def is_convolution(self):
        return any(launch.kernel.startswith("conv_") for launch in self.step.launches)


def compiled_steps(model, gpu, precision, compiler=None):
    """Plan for `gpu`, and compile with the compiler of that GPU or of another."""
    plan = plan_for_absent(model, gpu, Options(precision))
    programs = [program_of(plan, x) for step in plan.steps for x in step.launches]
    results = iter(statistics(compiler or gpu, [(each.code, each.options) for each in programs]))
    return [CompiledStep(step, [next(results) for _ in step.launches]) for step in plan.steps]


def clean_fraction(steps):
    clean = (each for each in steps if not any(kernel.spills for kernel in each.kernels))
    return sum(each.step.flops for each in clean) / sum(each.step.flops for each in steps)


def loop_iterations(launch):
    """Return how often one work-item repeats the code of a convolution's main loop."""
    if launch.kernel == "conv_tiled":
        return math.ceil(launch.sizes["pieces"] / (launch.knobs["DEPTH"] * launch.knobs["SPLIT"]))
    return launch.sizes.get("pieces", 1)


def cycles_per_flop(steps):
    """Charge each iteration of a kernel's main loop with the cycles of all of the kernel's code."""
    convolutions = [each for each in steps if each.is_convolution]
    cycles = sum(
        kernel.cycles * launch.items * loop_iterations(launch)
        for each in convolutions
        for launch, kernel in zip(each.step.launches, each.kernels, strict=True)
    )
    return cycles / sum(each.step.flops for each in convolutions)


def fewest_waves(steps):
    least_flops = MAIN_STEP_FRACTION * sum(each.step.flops for each in steps)
    main = (each for each in steps if each.is_convolution and each.step.flops >= least_flops)
    return min(kernel.waves for each in main for kernel in each.kernels)


def row(steps):
    kernels = [kernel for each in steps for kernel in each.kernels]
    cells = [
        f"{clean_fraction(steps):7.2%} of FLOPs clean",
        f"{sum(kernel.spills for kernel in kernels):3} of {len(kernels):3} kernels spill",
    ]
    if all(kernel.cycles is not None for kernel in kernels):
        cells.append(f"{cycles_per_flop(steps):.3f} cycles a FLOP")
    if all(kernel.waves for kernel in kernels):
        cells.append(f"at least {fewest_waves(steps)} waves")
    return ", ".join(cells)


def spilling_kernels(steps):
    return sorted({
        f"{launch.kernel} in '{each.step.candidate.label}'"
        for each in steps
        for launch, kernel in zip(each.step.launches, each.kernels, strict=True)
        if kernel.spills
    })  # fmt: skip


def in_int8(model):
    """Quantise a model on the demo images, which suffices for compiling it. The file is kept."""
    file = HOME / "int8" / f"{model.name}.onnx"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        calibration = calibrate(model, select(), EXAMPLES["shapes"].samples)
        write_onnx(calibration.apply(model, ()), file)
    return engine.load(file)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+")
    parser.add_argument("--gpu", action="append", choices=GPUS)
    parser.add_argument("--precision", action="append", choices=PRECISIONS)
    parser.add_argument("--portable", action="store_true", help="compile the plan for any GPU")
    parser.add_argument("--jobs", type=int, default=cores())
    arguments = parser.parse_args()

    variants = []
    for name in arguments.models:
        model = engine.load(name)
        for precision in arguments.precision or PRECISIONS:
            if precision == "int8":
                variants.append((f"{model.name} int8", in_int8(model), "fp32"))
            else:
                variants.append((f"{model.name} {precision}", model, precision))

    def print_rows(gpu):
        fractions = []
        for title, model, precision in variants:
            steps = compiled_steps(model, "unknown" if arguments.portable else gpu, precision, gpu)
            lines = [f"{gpu:12} {title:26} {row(steps)}"]
            lines += [f"    spills: {kernel}" for kernel in spilling_kernels(steps)]
            print("\n".join(lines), flush=True)
            fractions.append(clean_fraction(steps))
        return min(fractions)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        return int(min(pool.map(print_rows, arguments.gpu or GPUS)) < MIN_CLEAN_FRACTION)


if __name__ == "__main__":
    sys.exit(main())
