"""A network with custom kernels runs in an agent, so that a fault in one costs only that job."""

import os

from engine.devices import Lost
from engine.errors import Error, InputError, KernelFault
from engine.planning.plan import Plan

_SECONDS = 20
_SLOWEST_FLOPS = 2e8


def patience(plan: Plan) -> float | None:
    """The seconds that a run may take; None if it needs no agent."""
    if not plan.graph.custom:
        return None
    text = os.environ.get("LAYERSCOPE_KERNEL_SECONDS") or str(_SECONDS)
    try:
        seconds = max(float(text), 0.1)
    except ValueError:
        raise InputError(f"LAYERSCOPE_KERNEL_SECONDS must be a number, not '{text}'.") from None
    return seconds + sum(step.flops for step in plan.steps) / _SLOWEST_FLOPS


def blame(plan: Plan, lost: Lost, steps: range | None) -> Error:
    """A stray write may crash a later step, so every custom kernel that has run is suspect."""
    ran = plan.steps[steps.start if steps and lost.hung else 0 : steps.stop if steps else None]
    own = [plan.graph.custom[step.layers[0]] for step in ran if step.custom]
    if not (own and lost.is_fault):
        return lost
    names = " or ".join(dict.fromkeys(f"'{op.kernel}' in {op.file.name}" for op in own))
    if lost.hung:
        return KernelFault(
            f"The custom kernel {names} {lost.ending}, and was stopped. Look for a loop that never "
            "ends. If it is merely slow, set LAYERSCOPE_KERNEL_SECONDS=300."
        )
    return KernelFault(
        f"The custom kernel {names} {lost.ending}. Look for an index outside its buffers."
    )
