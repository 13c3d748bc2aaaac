"""Compute the exact reference for a step that rounds its values to 8 bits."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from engine.graph import ops
from engine.graph.ops import Array, is_dynamic
from engine.graph.passes.quantised import saturated
from engine.graph.reference import compute
from engine.planning.plan import Step

# A value this close to the midpoint between two quantised values may round either way. The
# distances are in units of the scale, and depend on the digits of the arithmetic before it.
_NEAR_TIE_IN_FLOAT32 = 0.01
_NEAR_TIE_IN_HALVES = 0.25


class RoundedReference(NamedTuple):
    expected: Array
    """The reference's result, with near ties inside the step rounded the way the device did."""
    saturated: int
    """The number of values that lay outside the range to which they were quantised."""


def rounds_to_8_bits(step: Step) -> bool:
    return any(isinstance(node.op, ops.Quantize) or is_dynamic(node.op) for node in step.nodes)


def exact_reference(step: Step, inputs: Mapping[str, Array], output: Array) -> RoundedReference:
    """Compute a step in float64, in which sums of products of bytes are exact.

    A quantisation in the middle of the step is also computed with its near ties pushed down and
    up. `output`, the device's result, is right if it lies between those.
    """
    before_rounding = {name: array.astype(np.float64) for name, array in inputs.items()}
    remaining = list(step.nodes)
    while remaining and not isinstance(remaining[0].op, ops.Quantize):
        compute(remaining.pop(0), before_rounding)

    # The rounding of an 8-bit output has a tolerance of its own, so it is never pushed.
    final_rounding = remaining[-1] if remaining and step.result.quantised else None
    nudges = [0.0]
    if any(node is not final_rounding for node in remaining):
        in_float32 = step.task.target.storage == "float" and step.dtype in ("float32", "int8")
        near_tie = _NEAR_TIE_IN_FLOAT32 if in_float32 else _NEAR_TIE_IN_HALVES
        nudges += [-near_tie, near_tie]

    results = []
    saturated_count = 0
    for nudge in nudges:
        values = dict(before_rounding)
        for node in remaining:
            compute(node, values, 0.0 if node is final_rounding else nudge)
            if isinstance(node.op, ops.Quantize) and not nudge:
                saturated_count += saturated(node.op, values[node.inputs[0]])
        results.append(values[step.output])
    expected = np.clip(output, np.min(results, axis=0), np.max(results, axis=0))
    return RoundedReference(expected, saturated_count)
