"""Plan a network for any GPU, and run that plan on the device at hand to test it."""

from engine.devices import Device
from engine.errors import ModelError
from engine.model import Model
from engine.planning.plan import Options
from engine.planning.planner import make_plan
from engine.progress import Progress
from engine.runtime.executor import Executor
from engine.runtime.network import Network

ANY_GPU = Device(
    "0:0", "any platform", "any GPU", "", "gpu", "OpenCL 1.2", "",
    compute_units=4, vector_width=4, max_work_group=64, max_work_items=(64, 64, 64),
    local_memory=16 << 10, global_memory=1 << 40, max_buffer=1 << 40, shares_host_memory=True,
    extensions=(), has_fma=False, has_local_memory=False,
)  # fmt: skip
"""A GPU with the limits of a small phone's. Memory is checked where the export runs."""


def compile_portable(model: Model, device: Device, options: Options, progress: Progress) -> Network:
    if any(op.binary for op in model.graph.custom.values()):
        raise ModelError(f"{model.name} has a precompiled kernel, which only one device runs.")
    plan = make_plan(model, ANY_GPU, options)
    return Network(model, options, plan.graph, [Executor(model, plan, 0, progress, device=device)])
