"""Choose the batch for a long job on a GPU, when the user has named none."""

from dataclasses import replace

from engine.devices import Device
from engine.errors import Error
from engine.model import Model
from engine.planning.memory import check_memory
from engine.planning.plan import Options, Plan
from engine.planning.planner import make_plan
from engine.runtime.findings.stored import stored_findings

_BATCH = 8
"""This batch amortises the launch overhead, and keeps few decoded images in memory."""
_MIN_GAIN = 1.25
"""A smaller predicted gain is within the error of the cost model."""
_MAX_MEMORY_FRACTION = 0.25
_MAX_RUN_US = 250_000
"""A longer run would hold up a display that shares the GPU, and delay Ctrl-C."""
_HOST_US_PER_LAUNCH = 5.0
"""Queueing a launch keeps Python busy for about this long, whatever the batch."""


def batch_for_throughput(model: Model, device: Device, options: Options) -> int:
    """Return the batch with which many images are predicted to run clearly faster, or else 1.

    A CPU is kept busy by one image. Kernels that were pinned or tuned hold for one batch only.
    """
    is_plain = not (options.keep or options.split or model.pins or model.graph.custom)
    if device.kind != "gpu" or not (is_plain and device.has_compiler and model.can_share_a_run):
        return 1
    findings = stored_findings(device)
    try:
        single = make_plan(model, device, options, findings)
        if any(step.tuned for step in single.steps):
            return 1
        batched = make_plan(model, device, replace(options, batch=_BATCH), findings)
        check_memory(model.name, batched)
    except Error:  # Compiling for one image reports whatever is wrong at that batch too.
        return 1
    fits = batched.memory.total <= _MAX_MEMORY_FRACTION * device.global_memory
    run_us = _predicted_us(batched)
    pays = _BATCH * _predicted_us(single) >= _MIN_GAIN * run_us
    return _BATCH if fits and pays and run_us <= _MAX_RUN_US else 1


def _predicted_us(plan: Plan) -> float:
    return sum(
        step.candidate.predicted_us + _HOST_US_PER_LAUNCH * len(step.launches)
        for step in plan.steps
    )
