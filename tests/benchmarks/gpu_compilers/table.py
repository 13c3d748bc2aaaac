"""Print what open compilers say of the kernels that Layerscope plans for each GPU architecture.

    python -m tests.benchmarks.gpu_compilers.table MODEL ... [--gpu NAME] [--precision NAME]

Every model is planned in fp32, fp16 and fp16-fast, and quantised to int8. Nothing is run on those
GPUs. The exit status is 1 if too few of the FLOPs are in kernels that neither spill nor use scratch
memory. docs/gpus.md explains the columns.
"""

import argparse
import math
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import engine
from engine.devices import select
from engine.examples import EXAMPLES
from engine.formats import write_onnx
from engine.kernels import frames
from engine.machine import cores
from engine.planning import ANY_GPU, Options, plan_for_absent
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


def kind_of(step, launch):
    """Programs of one kind differ only in their layer's sizes and epilogue."""
    form = (launch.knobs.get(name) for name in ("PLANAR", "POINTWISE", "HALF_PRODUCTS"))
    return launch.kernel, step.candidate.label, *form


def programs_of(plan, sampled):
    """Return each launch's (source, options).

    If `sampled`, the program with the most FLOPs of each kind stands for all of that kind.
    """
    launches = [(step, launch) for step in plan.steps for launch in step.launches]
    if sampled:
        by_flops = sorted(launches, key=lambda pair: pair[0].flops)
        heaviest = {kind_of(*pair): pair for pair in by_flops}
        launches = [heaviest[kind_of(*pair)] for pair in launches]
    programs = [program_of(plan, launch) for _, launch in launches]
    return [(each.code, each.options) for each in programs]


def compiled_steps(plan, gpu, sampled):
    results = iter(statistics(gpu, programs_of(plan, sampled)))
    return [CompiledStep(step, [next(results) for _ in step.launches]) for step in plan.steps]


def clean_fraction(steps):
    clean = (each for each in steps if not any(kernel.spills for kernel in each.kernels))
    return sum(each.step.flops for each in clean) / sum(each.step.flops for each in steps)


def loop_iterations(launch):
    """Return how often one work-item repeats the code of a convolution's main loop."""
    if launch.kernel == "conv_tiled":
        return math.ceil(launch.sizes["pieces"] / (launch.knobs["DEPTH"] * launch.knobs["SPLIT"]))
    if launch.kernel == "conv_dot":  # Without dot instructions, it takes one word at a time.
        return 4 * math.ceil(launch.sizes["segments"] / launch.knobs["TEAM"])
    if launch.kernel == "conv_direct" and launch.knobs["PLANAR"]:
        return launch.knobs["WINDOW_Y"] * launch.knobs["WINDOW_X"]
    if launch.kernel in ("winograd_input_rows", "winograd_output_rows"):
        return 6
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


def spilling_frame_kernels(gpu, plan):
    """The kernels around a network share a program, so each is compiled without the others."""
    program = frames.program(plan.target)
    names = re.findall(r"^kernel void (\w+)", program.code, re.MULTILINE)
    sources = (
        re.sub(rf"(?m)^kernel(?= void (?!{name}\b))", "INLINE", program.code) for name in names
    )
    results = statistics(gpu, [(source, program.options) for source in sources])
    return [name for name, result in zip(names, results, strict=True) if result.spills]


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
    parser.add_argument("--sample", action="store_true", help="compile one program of each kind")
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
        planned_for = ANY_GPU if arguments.portable else gpu
        plans = {
            title: plan_for_absent(model, planned_for, Options(precision))
            for title, model, precision in variants
        }
        # One call starts the compiler once, and fills the cache for all rows.
        statistics(gpu, [x for plan in plans.values() for x in programs_of(plan, arguments.sample)])
        fractions = []
        for title, plan in plans.items():
            steps = compiled_steps(plan, gpu, arguments.sample)
            lines = [f"{gpu:12} {title:26} {row(steps)}"]
            lines += [f"    spills: {kernel}" for kernel in spilling_kernels(steps)]
            print("\n".join(lines), flush=True)
            fractions.append(clean_fraction(steps))
        for kernel in spilling_frame_kernels(gpu, plan):
            print(f"{gpu:12} spills: {kernel}", flush=True)
            fractions.append(0)
        return min(fractions)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        return int(min(pool.map(print_rows, arguments.gpu or GPUS)) < MIN_CLEAN_FRACTION)


if __name__ == "__main__":
    sys.exit(main())
