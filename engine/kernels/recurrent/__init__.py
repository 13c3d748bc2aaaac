"""LSTM and GRU: one launch runs a whole sequence."""

from collections.abc import Iterator

import numpy as np

from engine.graph.ops import GRU, LSTM, Array, Recurrent, Shape
from engine.kernels import strided
from engine.kernels.constant import Constant, padded
from engine.kernels.cost_model import MEMORY_WAIT_CYCLES, predicted_us, simple_cycles
from engine.kernels.epilogue import literal
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up

_MAX_TEAM = 256
_TEAM_MULTIPLE = 32
"""A team is whole warps."""
_STATE_ROWS = 3
"""Beside each gate's sums, a sequence keeps its hidden state, its cell state and one more row."""

# The cost model. These are estimates.
_INSTRUCTIONS_PER_PRODUCT = 2
_LOADS_IN_FLIGHT = 16


def candidates(task: Task) -> Iterator[Candidate]:
    op = task.op
    if not isinstance(op, Recurrent):
        return
    target = task.target
    batch, steps, directions, hidden = task.output.shape
    sequences = batch * directions
    vectors = op.gates * ceil_div(hidden, target.lanes)
    for team in target.team_sizes(min(round_up(vectors, _TEAM_MULTIPLE), _MAX_TEAM)):
        products = steps * hidden * ceil_div(vectors, team)
        if target.cpu:  # A sequence keeps one core busy, so few sequences leave cores idle.
            busy = max(sequences, target.units)
            cycles = simple_cycles(target, busy, _INSTRUCTIONS_PER_PRODUCT * products)
        else:
            rounds = ceil_div(sequences, target.units)
            cycles = rounds * products * MEMORY_WAIT_CYCLES / _LOADS_IN_FLIGHT
        yield Candidate("recurrent", _launches, task, predicted_us(task, cycles), {"team": team})


def _launches(task: Task, team: int) -> list[Launch]:
    """`team` work-items share one sequence."""
    op = task.op
    assert isinstance(op, Recurrent)
    target = task.target
    batch, steps, directions, hidden = task.output.shape
    vectors = ceil_div(hidden, target.lanes)
    width = vectors * target.lanes

    # A CPU's one work-item reads a vector's weights in a row. A GPU's team reads side by side.
    shape: Shape = (directions, op.gates * vectors, hidden, target.lanes)
    sizes = {"vector_stride": hidden * target.lanes, "input_stride": target.lanes}
    if not target.cpu:
        shape = (directions, hidden, op.gates * vectors, target.lanes)
        sizes = {"vector_stride": target.lanes, "input_stride": op.gates * width}
    arguments = op.weight, target.lanes, target.cpu
    reads: dict[str, Tensor | Constant] = {
        "weights": Constant("recurrent", target.storage, shape, _packed_weight, arguments)
    }
    resets_product = isinstance(op, GRU) and op.candidate_bias is not None
    if isinstance(op, GRU) and op.candidate_bias is not None:
        reads["bias"] = Constant.table("bias", op.candidate_bias, (directions, width))

    initial = dict(zip(("first_hidden", "first_cell"), task.inputs[1:], strict=False))
    final = dict(zip(("last_cell",), task.more_outputs, strict=False))
    sizes |= _strides("x", task.inputs[0], ("item", "step", "direction", "gate"), target.lanes)
    sizes |= _strides("y", task.output, ("item", "step", "direction"), target.lanes)
    for name, tensor in (initial | final).items():
        sizes |= _strides(name, tensor, ("item", "direction"), target.lanes)
    sizes |= {"steps": steps, "directions": directions, "hidden": hidden, "vectors": vectors}
    sizes["backward_bits"] = sum(1 << n for n, is_backward in enumerate(op.backward) if is_backward)

    knobs: dict[str, int | str] = {
        "TEAM": team,
        "GATES": op.gates,
        "STATE_ROWS": _STATE_ROWS,
        "RESETS_PRODUCT": int(resets_product),
        "CELL_CLIP": literal(op.cell_clip if isinstance(op, LSTM) else 0.0),
    }
    state_shape = batch * directions, _STATE_ROWS + op.gates, width
    written = final | {"state": Tensor.packed("state", "float", state_shape).as_scratch()}
    items = batch * directions * team
    result = launch(task, "recurrent", reads | initial, knobs, sizes, items, written)
    return [result.in_work_groups(team, local_bytes=0)]


def _strides(name: str, tensor: Tensor, axes: tuple[str, ...], lanes: int) -> dict[str, int]:
    """Return `NAME_AXIS` for each axis but the last, and what READ and WRITE need for that one."""
    *outer, last = (
        strided.Axis(length, {name: stride})
        for length, stride in zip(tensor.shape, tensor.strides, strict=True)
    )
    sizes = {f"{name}_{axis}": stride for axis, stride in zip(axes, tensor.strides, strict=False)}
    return sizes | strided.lane_sizes({name: tensor}, last, outer, lanes)


def _packed_weight(weight: Array, lanes: int, by_vector: bool) -> Array:
    """Arrange the weights as [direction][vector][input][lane], or with the inputs outside."""
    directions, gates, hidden, _ = weight.shape
    whole = padded(weight, (directions, gates, round_up(hidden, lanes), hidden))
    vectors = whole.reshape(directions, -1, lanes, hidden)
    return np.transpose(vectors, (0, 1, 3, 2) if by_vector else (0, 3, 1, 2))
