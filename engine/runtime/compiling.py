"""`engine.compile`: choose the device, plan, check that the plan fits, and start the network."""

import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import cache
from numbers import Integral

import numpy as np

from engine import devices
from engine.devices import Device
from engine.errors import DeviceError, InputError
from engine.graph import GraphBuilder, ops
from engine.graph.reference import evaluate, relative_error
from engine.model import Model
from engine.planning.memory import check_memory
from engine.planning.plan import Options, Precision
from engine.planning.planner import make_plan, make_plans, whole_graph
from engine.progress import Progress, silent
from engine.runtime.executor import Executor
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
    split: tuple[str, str | Device] | None = None,
    progress: Progress = silent,
) -> Network:
    """Make a model ready to run.

    `device` is spelled as for `--device`. `fp16` stores weights and activations as halves, and
    still sums in fp32. `tf32` stores floats, and multiplies on tensor cores.
    Without `fuse`, every layer has a kernel of its own. With `pixels`, `run`
    takes uint8 [batch][height][width][channels], and the device applies scale, mean and std.
    The layers named in `keep` appear in `Network.kept` after each run. `split` is a layer and a
    second device, which runs the network from that layer on.
    """
    if not isinstance(model, Model):
        raise InputError(f"Compile what `engine.load` returns, not {model!r}.")
    if not isinstance(batch, Integral):
        raise InputError(f"The batch must be a whole number, not {batch!r}.")
    devices.check_not_forked()
    # The plan says what a device without a compiler cannot run.
    wanted = (device, split[1]) if split else (device,)
    chosen = [devices.select(each, needs_compiler=False) for each in wanted]
    started = time.perf_counter()
    layers = (keep,) if isinstance(keep, str) else tuple(keep)
    second = (split[0], chosen[1].key) if split else None
    options = Options(precision, int(batch), fuse, pixels, layers, fast_math, build_options, second)
    plans = make_plans(model, chosen, options)
    relying = [
        plan for plan in plans if plan.target.tensor_cores and plan.target.device.has_compiler
    ]
    if not all(_tensor_cores_work(plan.target.device) for plan in relying):
        plans = make_plans(model, chosen, options, tensor_cores=False)
    for plan, each in zip(plans, chosen, strict=True):
        if precision == "tf32" and not plan.target.tensor_cores:
            log.warning("tf32 needs NVIDIA's tensor cores, so %s multiplies in fp32.", each.name)
        check_memory(model.name, plan)
        log.info("%s: %d steps on %s in %s.", model.name, len(plan.steps), each.name, precision)
    plan_ms = (time.perf_counter() - started) * 1e3
    graph = whole_graph(model, options) if split else plans[0].graph
    with ExitStack() as stack:
        parts: list[Executor] = []
        for plan in plans:
            parts.append(Executor(model, plan, 0.0 if parts else plan_ms, progress))
            stack.callback(parts[-1].close)
        stack.pop_all()
    return Network(model, options, graph, parts)


@cache
def _tensor_cores_work(device: Device) -> bool:
    """Whether the tensor-core family builds here and gets a small convolution right."""
    random, builder = np.random.default_rng(0), GraphBuilder()
    weight = random.standard_normal((24, 3, 3, 3), np.float32)
    x = random.standard_normal((1, 3, 9, 9), np.float32)
    conv = ops.Conv(weight, None, ops.Window((3, 3)))
    graph = builder.build([builder.add("check", conv, builder.input("x", x.shape))])
    step = make_plan(Model("check", graph), device, Options("fp16")).steps[0]
    label = next(c.label for c in step.candidates if c.family == "tensor")
    model = Model("the tensor-core check", graph, pins={step.name: label})
    try:
        plan = make_plan(model, device, Options("fp16"))
        with closing(Executor(model, plan, 0.0, silent)) as executor:
            if relative_error(executor.run([x])[0][0], evaluate(graph, x)[0]) < 2e-3:
                return True
    except DeviceError as error:
        log.info("%s", error)
    log.warning("%s has no usable tensor cores, so the portable kernels run.", device.name)
    return False
