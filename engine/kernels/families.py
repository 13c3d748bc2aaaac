"""The list of kernel families. A new family needs a folder of its own and a line here."""

from collections.abc import Callable, Collection, Iterable

from engine.graph.ops import is_dynamic
from engine.kernels import (
    attention,
    custom,
    dense,
    depthwise,
    elementwise,
    excite,
    grid_sample,
    group_norm,
    layer_norm,
    local_conv,
    lrn,
    matmul,
    pool,
    recurrent,
    reduce,
    remap,
    resize,
    roi_align,
    selection,
    suppression,
    transposed,
)
from engine.kernels.conv import (
    conv_bf16,
    conv_direct,
    conv_planar,
    conv_sub_group,
    conv_tensor,
    conv_tiled,
    conv_vector,
)
from engine.kernels.depthwise import small_groups
from engine.kernels.integer import conv_bytes, conv_dot, conv_mma, dynamic
from engine.kernels.launch import TENSOR_FAMILY, Candidate
from engine.kernels.separable import separable_tiled, separable_vector
from engine.kernels.task import Task
from engine.kernels.winograd import by_groups, winograd_few, winograd_tiled, winograd_vector

Family = Callable[[Task], Iterable[Candidate]]

_FOR_MERGED_TASKS: tuple[Family, ...] = (
    conv_bf16.candidates,
    conv_tensor.candidates,
    conv_tiled.candidates,
    conv_vector.candidates,
    excite.candidates,
    layer_norm.candidates,
    separable_tiled.candidates,
    separable_vector.candidates,
    winograd_few.candidates,
    winograd_tiled.candidates,
    winograd_vector.candidates,
)
"""The families that are tried for a task into which other tasks were merged."""

_FOR_INT8_PRODUCTS: tuple[Family, ...] = (
    conv_bytes.candidates,
    conv_dot.candidates,
    conv_mma.candidates,
    depthwise.candidates,
    matmul.candidates,
)
"""The families that are tried for int8 convolution and matmul."""

_FOR_OTHER_TASKS: tuple[Family, ...] = (
    attention.candidates,
    by_groups.candidates,
    conv_direct.candidates,
    conv_planar.candidates,
    conv_sub_group.candidates,
    custom.candidates,
    dense.candidates,
    depthwise.candidates,
    elementwise.candidates,
    grid_sample.candidates,
    group_norm.candidates,
    local_conv.candidates,
    lrn.candidates,
    matmul.candidates,
    pool.candidates,
    recurrent.candidates,
    reduce.candidates,
    remap.candidates,
    resize.candidates,
    roi_align.candidates,
    selection.candidates,
    small_groups.candidates,
    suppression.candidates,
    *_FOR_MERGED_TASKS,
)


def candidates(task: Task) -> list[Candidate]:
    """Return every way to compute the task, with the shortest predicted time first."""
    if task.integer and is_dynamic(task.op):
        return list(dynamic.candidates(task, candidates))
    if task.integer:
        families = _FOR_INT8_PRODUCTS
    elif task.producers:
        families = _FOR_MERGED_TASKS
    else:
        families = _FOR_OTHER_TASKS
    offers = [offer for family in families for offer in family(task)]
    offers += transposed.candidates(task, candidates)
    return sorted(offers, key=lambda candidate: candidate.predicted_us)


def computes_pattern(family: str, knob_names: Collection[str]) -> bool:
    """Say whether a label's kernel computes a whole pattern, such as attention or a layer norm."""
    if family == TENSOR_FAMILY:  # Convolutions have this family too, with other knobs.
        return "tiles" in knob_names
    return family in ("attention", "norm", "group norm", "rearrange")
