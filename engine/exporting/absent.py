"""Export C for a GPU that is not at hand. A device that is here makes the self-test's outputs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from engine.devices import Device
from engine.devices.interface import Kernel
from engine.errors import InputError, ModelError
from engine.exporting.folder import ExportedStage, write_stages
from engine.exporting.manifest import check_c_folder
from engine.exporting.pipeline import check_pipeline, classifier_of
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
    for stage in model.stages:
        if any(op.binary for op in stage.graph.custom.values()):
            raise ModelError(f"{stage.name} has a precompiled kernel, which only one device runs.")
    if options.split:
        raise InputError("A C export is for one device, so it cannot be split.")
    check_pipeline(model, options)
    check_c_folder(folder, overwrite)
    with ExitStack() as stack:
        stages = [stack.enter_context(_planned(gpu, model, device, options, progress))]
        if model.then:
            second = classifier_of(model)
            planned = _planned(gpu, second, device, options.for_stage(second), progress)
            stages.append(stack.enter_context(planned))
        return write_stages(stages, folder, overwrite, progress)


@contextmanager
def _planned(
    gpu: str, model: Model, device: Device, options: Options, progress: Progress
) -> Iterator[ExportedStage]:
    """Yield a model's plan for the absent GPU, with its network on the device that is here."""
    plan = plan_for_absent(model, gpu, options)
    # The pins are for the absent GPU, and `device` need not have half arithmetic.
    here = replace(options, precision="fp16" if stores_halves(options.precision) else "fp32")
    unpinned = replace(model, pins={}, then=None)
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
        yield ExportedStage(network, BoundPlan.of(plan, steps))
