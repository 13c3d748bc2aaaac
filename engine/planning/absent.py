"""Plan for a GPU that is not at hand, from the description of its architecture alone."""

import logging

from engine.kernels.architectures import absent_device, named_architecture
from engine.model import Model
from engine.planning.findings import DeviceFindings
from engine.planning.plan import Options, Plan
from engine.planning.planner import make_plan
from engine.planning.targets import precision_warning

log = logging.getLogger(__name__)


def plan_for_absent(model: Model, gpu: str, options: Options) -> Plan:
    """Plan a model for a typical device of the architecture named `gpu`."""
    findings = DeviceFindings(dot_instructions=named_architecture(gpu).dot_instructions)
    plan = make_plan(model, absent_device(gpu), options, findings)
    if warning := precision_warning(plan.target, options.precision):
        log.warning("%s", warning)
    return plan
