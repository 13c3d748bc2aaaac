"""Decide how long a run in an agent may take, and whether a custom kernel made the agent fail."""

from engine.devices import Lost, default_run_timeout
from engine.errors import Error, KernelFault
from engine.planning.plan import Plan

_SLOWEST_FLOPS = 2e8
"""The FLOP/s that even the slowest device is taken to reach."""


def run_timeout(plan: Plan) -> float:
    """Return the seconds that an agent gets for a run."""
    return default_run_timeout() + sum(step.flops for step in plan.steps) / _SLOWEST_FLOPS


def blame(plan: Plan, lost: Lost, steps: range | None) -> Error:
    """Return the error for an agent that was lost while it ran these steps, or all of them.

    A stray write may crash a later step, so a crash is blamed on every custom kernel that has run.
    """
    first = steps.start if steps and lost.hung else 0
    end = steps.stop if steps else None
    ran = plan.steps[first:end]
    custom = [plan.graph.custom[step.layers[0]] for step in ran if step.custom]
    if not (custom and lost.is_fault):
        return lost
    names = " or ".join(dict.fromkeys(f"'{op.kernel}' in {op.file.name}" for op in custom))
    if lost.hung:
        return KernelFault(
            f"The custom kernel {names} {lost.ending}, and was stopped. Look for a loop that never "
            "ends. If it is merely slow, set LAYERSCOPE_KERNEL_SECONDS=300."
        )
    return KernelFault(
        f"The custom kernel {names} {lost.ending}. Look for an index outside its buffers."
    )
