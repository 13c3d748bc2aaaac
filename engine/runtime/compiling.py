"""`engine.compile`: choose the device, plan, check that the plan fits, and start the network."""

import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, replace
from numbers import Integral

from engine import devices
from engine.devices import Device, DeviceChoice
from engine.errors import InputError
from engine.model import Model, Precision, Stage
from engine.planning.memory import check_memory
from engine.planning.plan import Options
from engine.planning.planner import make_plans, whole_graph
from engine.planning.targets import precision_warning
from engine.progress import Progress, silent
from engine.runtime.execution.executor import Executor
from engine.runtime.findings import instruction_checks
from engine.runtime.findings.gpu_calibration import calibrate_on_first_use
from engine.runtime.findings.stored import stored_findings
from engine.runtime.later_builds import LaterBuilds
from engine.runtime.network import Network
from engine.runtime.stage_networks import StageNetworks
from engine.vision.inputs.samples import takes_pixels

log = logging.getLogger(__name__)


def compile(
    model: Model,
    device: DeviceChoice | None = None,
    precision: Precision | None = None,
    batch: int | None = None,
    *,
    host: str | None = None,
    fuse: bool = True,
    pixels: bool = False,
    keep: Iterable[str] = (),
    fast_math: bool = False,
    build_options: str = "",
    split: tuple[str, DeviceChoice] | None = None,
    brief: bool = False,
    progress: Progress = silent,
) -> Network:
    """Make a model ready to run.

    `precision` and `batch` default to the definition's `[run]` table, and else to fp32 and 1.
    `device` and `host` are written as for `--device` and `--host`, and `device` may also be a
    `pyopencl.Device`, or a `pyopencl.CommandQueue` whose context the network then shares. `fp16`
    stores weights and activations as halves, and still sums in fp32. `fp16-fast` also multiplies in
    halves, on a GPU that can. `tf32` stores floats, and multiplies on tensor cores. `bf16` stores
    floats, and multiplies in bfloat16 on a CPU that can. Without `fuse`, every layer has a kernel
    of its own. With `pixels`, `run` takes uint8 [batch][height][width][channels], and the device
    applies scale, mean and std. The layers named in `keep` appear in `Network.kept` after each run.
    `split` is a layer and a second device, which runs the network from that layer on. `brief` skips
    the builds that are only worth their time over many runs. A model's next stage runs on the same
    device, with the same options.
    """
    if not isinstance(model, Model):
        raise InputError(f"Compile what `engine.load` returns, not {model!r}.")
    precision, batch = model.run.resolve(precision, batch)
    if not isinstance(batch, Integral):
        raise InputError(f"The batch must be a whole number, not {batch!r}.")
    devices.check_not_forked()
    # The plan says what a device without a compiler cannot run.
    chosen = [devices.select(device, host, needs_compiler=False)]
    if split:
        beside = None if isinstance(split[1], Device) else chosen[0].host
        chosen.append(devices.select(split[1], beside, needs_compiler=False))
    for each in chosen:
        calibrate_on_first_use(each, progress)
        if model.graph.quantised:
            instruction_checks.check_dots(each, progress)
        if precision == "bf16":
            instruction_checks.check_bf16(each, progress)
    started = time.perf_counter()
    layers = (keep,) if isinstance(keep, str) else tuple(keep)
    second = (split[0], chosen[1].key) if split else None
    options = Options(precision, int(batch), fuse, pixels, layers, fast_math, build_options, second)
    findings = [stored_findings(each) for each in chosen]
    plans = make_plans(model, chosen, options, findings)
    relying = [
        plan for plan in plans if plan.target.tensor_cores and plan.target.device.has_compiler
    ]
    if not all(instruction_checks.tensor_cores_work(plan.target.device) for plan in relying):
        findings = [replace(each, allows_tensor_cores=False) for each in findings]
        plans = make_plans(model, chosen, options, findings)
    for plan, each in zip(plans, chosen, strict=True):
        if warning := precision_warning(plan.target, precision):
            log.warning("%s", warning)
        check_memory(model.name, plan)
        log.info("%s: %d steps on %s in %s.", model.name, len(plan.steps), each.name, precision)
    plan_ms = (time.perf_counter() - started) * 1e3
    graph = whole_graph(model, options) if split else plans[0].graph
    with ExitStack() as stack:
        parts: list[Executor] = []
        for plan in plans:
            if parts:
                parts.append(Executor(model, plan, 0.0, progress))
            else:
                context = devices.context_of(device)
                parts.append(Executor(model, plan, plan_ms, progress, context=context))
            stack.callback(parts[-1].close)
        network = Network(model, options, graph, parts, brief)
        if model.then:
            network.then = _stage_networks(model.then, chosen[0], options, brief, progress)
            stack.callback(network.then.close)
        has_fixed_batch = batch > 1 or model.run.batch or model.pins or model.graph.custom
        if model.can_share_a_run and not (has_fixed_batch or split):  # A view may have tiles.
            network.other_batches = _builds_for_tiles(chosen[0], options, brief)
        if not brief:
            network.use_persistent_kernels(progress)
        stack.pop_all()
    return network


def _builds_for_tiles(device: Device, options: Options, brief: bool) -> LaterBuilds[Network]:
    def build(model: Model, batch: int, progress: Progress) -> Network:
        own = asdict(replace(options, batch=batch))
        return compile(replace(model, then=None), device, **own, brief=brief, progress=progress)

    return LaterBuilds(build)


def _stage_networks(
    stage: Stage, device: Device, options: Options, brief: bool, progress: Progress
) -> StageNetworks[Network]:
    """Compile the next stage at batch 1 now, to report errors early. Other batches come later."""

    def build(model: Model, batch: int, progress: Progress) -> Network:
        own = replace(options.for_stage(model), batch=batch, pixels=takes_pixels(model))
        return compile(model, device, **asdict(own), brief=brief, progress=progress)

    # On a GPU, a batch takes little longer than one crop.
    networks = StageNetworks(stage, build, pads=device.kind == "gpu")
    networks.network(stage.model, 1, progress)
    return networks
