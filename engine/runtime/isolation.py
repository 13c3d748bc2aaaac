"""How long a run in an agent may take, and whether a custom kernel is to blame for its end."""

from engine.devices import Lost, usual_patience
from engine.errors import Error, KernelFault
from engine.planning.plan import Plan

_SLOWEST_FLOPS = 2e8


def patience(plan: Plan) -> float:
    """The seconds that an agent gets for a run."""
    return usual_patience() + sum(step.flops for step in plan.steps) / _SLOWEST_FLOPS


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
