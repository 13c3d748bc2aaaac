"""Export C for a GPU that is not at hand. A device that is here makes the self-test's outputs."""

from dataclasses import asdict, replace
from pathlib import Path

from engine.devices import Device
from engine.devices.interface import Kernel
from engine.errors import InputError, ModelError
from engine.exporting.folder import write_c
from engine.kernels.custom import CustomLaunch
from engine.kernels.launch import Launch
from engine.model import Model, stores_halves
from engine.planning.absent import plan_for_absent
from engine.planning.binding import BoundPlan, bind
from engine.planning.plan import Options
from engine.progress import Progress, silent
from engine.runtime.compiling import compile


def write_c_for(
    gpu: str,
    model: Model,
    device: Device,
    options: Options,
    folder: Path,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[str]:
    """Write C with the kernels for the architecture named `gpu`, and return notes for the user."""
    if any(op.binary for op in model.graph.custom.values()):
        raise ModelError(f"{model.name} has a precompiled kernel, which only one device runs.")
    if options.split:
        raise InputError("A C export is for one device, so it cannot be split.")
    plan = plan_for_absent(model, gpu, options)
    # The pins are for the absent GPU, and `device` need not have half arithmetic.
    here = replace(options, precision="fp16" if stores_halves(options.precision) else "fp32")
    unpinned = replace(model, pins={})
    with compile(unpinned, device, **asdict(here), brief=True, progress=progress) as network:
        (part,) = network.parts

        def kernel_of(launch: Launch) -> Kernel:
            """A custom kernel's parameters are known from its build here. Ours need no build."""
            if isinstance(launch, CustomLaunch):
                return part.programs.kernel_of(part.plan, launch)
            return Kernel(plan.target.max_group, (0, 0, 0), len(launch.arguments), ())

        steps = [
            bind(plan, index, step, [kernel_of(launch) for launch in step.launches])
            for index, step in enumerate(plan.steps)
        ]
        return write_c(network, folder, overwrite, progress, BoundPlan.of(plan, steps))
