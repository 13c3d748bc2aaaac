"""`engine.compile`: choose the device, plan, check that the plan fits, and start the network."""

import logging
import time
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from engine import devices
from engine.devices import Device
from engine.errors import DeviceError
from engine.graph import GraphBuilder, ops
from engine.graph.reference import evaluate, relative_error
from engine.model import Model
from engine.progress import Progress, silent
from engine.runtime.plan import Options, Plan, Precision
from engine.runtime.planner import make_plan

if TYPE_CHECKING:
    from engine.runtime.network import Network

log = logging.getLogger(__name__)


def compile(
    model: Model,
    device: str | Device | None = None,
    precision: Precision = "fp32",
    batch: int = 1,
    *,
    fuse: bool = True,
    pixels: bool = False,
    keep: Iterable[str] = (),
    fast_math: bool = False,
    build_options: str = "",
    progress: Progress = silent,
) -> "Network":
    """Make a model ready to run.

    `device` is spelled as for `--device`. `fp16` stores weights and activations as halves, and
    still sums in fp32. Without `fuse`, every layer has a kernel of its own. With `pixels`, `run`
    takes uint8 [batch][height][width][channels], and the device applies scale, mean and std.
    The layers named in `keep` appear in `Network.kept` after each run.
    """
    chosen = devices.select(device)
    from engine.runtime.network import Network

    started = time.perf_counter()
    layers = (keep,) if isinstance(keep, str) else tuple(keep)
    options = Options(precision, batch, fuse, pixels, layers, fast_math, build_options)
    plan = make_plan(model, chosen, options)
    if plan.target.tensor_cores and not _tensor_cores_work(chosen):
        plan = make_plan(model, chosen, options, tensor_cores=False)
    _check_memory(model, plan)
    log.info("%s: %d steps on %s in %s.", model.name, len(plan.steps), chosen.name, precision)
    return Network(model, plan, (time.perf_counter() - started) * 1e3, progress)


def _check_memory(model: Model, plan: Plan) -> None:
    """Refuse beforehand what would otherwise end in a driver's error or the system's kill."""
    import psutil

    device, needed = plan.target.device, plan.memory.total
    packing = max(
        (c.buffer_bytes for step in plan.steps for c in step.candidate.constants), default=0
    )
    on_host = 3 * packing + sum(tensor.buffer_bytes for tensor in (*plan.inputs, *plan.outputs))
    on_host += needed if device.shares_host_memory else 0
    largest = max(plan.slot_bytes)
    for what, size, limit in (
        (f"of memory on {device.name}, which has", needed, device.global_memory),
        (f"in one buffer, and the largest on {device.name} is", largest, device.max_buffer),
        ("of host memory, and what is free is", on_host, psutil.virtual_memory().available),
    ):
        if size > limit:
            raise DeviceError(
                f"{model.name} needs {size / 1e6:,.0f} MB {what} {limit / 1e6:,.0f} MB. "
                "Try a smaller batch or input size, or fp16."
            )


@cache
def _tensor_cores_work(device: Device) -> bool:
    """Whether the tensor-core family builds here and gets a small convolution right."""
    from engine.runtime.network import Network

    random, builder = np.random.default_rng(0), GraphBuilder()
    weight, x = (
        random.normal(size=(24, 3, 3, 3)),
        random.normal(size=(1, 3, 9, 9)).astype(np.float32),
    )
    conv = ops.Conv(weight.astype(np.float32), None, ops.Window((3, 3)))
    graph = builder.build([builder.add("check", conv, builder.input("x", x.shape))])
    step = make_plan(Model("check", graph), device, Options("fp16")).steps[0]
    label = next(c.label for c in step.candidates if c.family == "tensor")
    model = Model("the tensor-core check", graph, pins={step.name: label})
    try:
        with Network(model, make_plan(model, device, Options("fp16")), 0.0, silent) as network:
            if relative_error(network.run(x)[0], evaluate(graph, x)[0]) < 2e-3:
                return True
    except DeviceError as error:
        log.info("%s", error)
    log.warning("%s has no usable tensor cores, so fp16 runs on the portable kernels.", device.name)
    return False
