"""Hold a step that rounds to 8 bits to an exact reference."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from engine.graph import ops
from engine.graph.ops import Array, is_dynamic
from engine.graph.passes.quantised import saturated
from engine.graph.reference import compute
from engine.planning.plan import Step

STEPS_LIMIT = 1.0
DYNAMIC_LIMIT = 2e-3
"""Relative L2. A few inputs that round the other way at run time make a tenth of this."""
_NEAR_TIE = {True: 0.01, False: 0.25}
"""In steps, by whether the arithmetic before a rounding has float32's digits."""


class Rounded(NamedTuple):
    expected: Array
    """Of the results that the near ties within the step allow, the closest to the device's."""
    saturated: int


def rounds(step: Step) -> bool:
    return any(isinstance(node.op, ops.Quantize) or is_dynamic(node.op) for node in step.nodes)


def exactly(step: Step, inputs: Mapping[str, Array], output: Array) -> Rounded:
    """In float64, whose sums of products of bytes are exact to far within a step."""
    given = {name: array.astype(np.float64) for name, array in inputs.items()}
    first = next(
        (n for n, node in enumerate(step.nodes) if isinstance(node.op, ops.Quantize)),
        len(step.nodes),
    )
    for node in step.nodes[:first]:
        compute(node, given)
    tie, results, count = (
        _NEAR_TIE[step.task.target.storage == "float" and step.dtype != "tf32"],
        [],
        0,
    )
    rest = step.nodes[first:]
    for nudge in (0.0, -tie, tie) if len(rest) > step.result.quantised else (0.0,):
        values = dict(given)
        for node in rest:
            # The last rounding has the one step that is allowed, and needs no nudge as well.
            compute(node, values, 0.0 if node is rest[-1] and step.result.quantised else nudge)
            if isinstance(node.op, ops.Quantize) and not nudge:
                count += saturated(node.op, values[node.inputs[0]])
        results.append(values[step.output])
    return Rounded(np.clip(output, np.min(results, axis=0), np.max(results, axis=0)), count)
