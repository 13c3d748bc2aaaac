"""Find the tensors that can be written directly into a concat or an output, with no copy."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from engine.graph import Graph, ops
from engine.graph.passes.fusion import FusedGraph, Group
from engine.graph.types import FLOAT
from engine.kernels.target import Target

_NEVER_IN_PLACE = (ops.Reshape, ops.Transpose, ops.Slice, ops.Expand, ops.Custom, ops.TopK)
"""These operators are views, or their kernels need an output buffer of their own."""
_REARRANGING = (ops.Concat, ops.Reshape, ops.Transpose)
"""These operators keep every element, so a view of their output can stand for their input."""


class ConcatPart(NamedTuple):
    concat: str
    """The name of the concat's output."""
    first_channel: int


def parts_of_concats(
    graph: Graph, fused: FusedGraph, target: Target, pooled: Collection[str]
) -> dict[str, ConcatPart]:
    """Return the position of each tensor that can be written into a concat of channels.

    A part must start on a whole vector. If it ends within one, its padding lanes overwrite the next
    part, which the concat copies later. A GPU's kernels may store wider vectors, so there it may
    not. The tensors in `pooled` already have a buffer.
    """
    lanes = target.lanes
    writers = {group.output: group for group in fused.groups}
    parts: dict[str, ConcatPart] = {}
    for group in reversed(fused.groups):
        shape = graph.shapes[group.output]
        if not isinstance(group.op, ops.Concat) or group.op.axis != 1 or len(shape) != 4:
            continue
        if group.output in pooled:
            continue
        if enclosing := _position_in_later_concat(graph, group, parts):
            parts[group.output] = enclosing
            continue
        start = 0
        for name in _with_slices_rejoined(graph, writers, group.inputs):
            end = start + graph.shapes[name][1]
            aligned = start % lanes == 0 and (target.cpu or end % lanes == 0 or end == shape[1])
            same_type = graph.type(name).unsigned == graph.type(group.output).unsigned
            free = name not in parts and name not in pooled
            if aligned and same_type and free and writes_channels(writers.get(name), 1):
                parts[name] = ConcatPart(group.output, start)
            start = end
    concats = {part.concat for part in parts.values()}
    return {
        name: part for name, part in parts.items() if name not in graph.outputs or name in concats
    }


def parts_of_outputs(graph: Graph, fused: FusedGraph, fixed: Collection[str]) -> dict[str, Group]:
    """Return the tensors that reach an output through concats and views alone.

    Each comes with the next of those layers. An elementwise step can write such a tensor directly
    into the output. The tensors in `fixed` are left out, because a kernel needs another layout.
    """
    writers = {group.output: group for group in fused.groups}
    readers: dict[str, Group] = {}
    for group in reversed(fused.groups):
        reaches_output = group.output in graph.outputs or group.output in readers
        if not (reaches_output and isinstance(group.op, _REARRANGING)) or group.output in fixed:
            continue
        for name in group.inputs:
            writer = writers.get(name)
            accepts_strides = writer and (writer.op is None or isinstance(writer.op, _REARRANGING))
            floats = graph.type(name) == graph.type(group.output) == FLOAT
            if accepts_strides and floats and name not in fixed and name not in graph.outputs:
                readers.setdefault(name, group)
    return readers


def writes_channels(writer: Group | None, axis: int) -> bool:
    """Say whether a group can write its output into a range of another tensor's channels."""
    if writer is None or isinstance(writer.op, _NEVER_IN_PLACE):
        return False
    return writer.axes.get(writer.output, axis) == axis


def _position_in_later_concat(
    graph: Graph, concat: Group, parts: Mapping[str, ConcatPart]
) -> ConcatPart | None:
    """Find a later concat that has all of this one's inputs side by side, as in a DenseNet."""
    first = parts.get(concat.inputs[0])
    if first is None or concat.output in parts or concat.output in graph.outputs:
        return None
    channel = first.first_channel
    for name in concat.inputs:
        if parts.get(name) != (first.concat, channel):
            return None
        channel += graph.shapes[name][1]
    return first


def _with_slices_rejoined(
    graph: Graph, writers: Mapping[str, Group], inputs: Sequence[str]
) -> list[str]:
    """Replace each run of slices that together make up one tensor by that tensor."""
    result: list[str] = []
    remaining = list(inputs)
    while remaining:
        first = writers.get(remaining[0])
        if first and isinstance(first.op, ops.Slice):
            source = first.inputs[0]
            if count := _slices_covering(graph, writers, source, remaining):
                remaining[:count] = [source]
        result.append(remaining.pop(0))
    return result


def _slices_covering(
    graph: Graph, writers: Mapping[str, Group], source: str, names: Sequence[str]
) -> int:
    """Return how many of the first names are slices that cover all of `source` in order, or 0."""
    shape = graph.shapes[source]
    covered = 0
    for count, name in enumerate(names, 1):
        writer = writers.get(name)
        if not (writer and isinstance(writer.op, ops.Slice) and writer.inputs == (source,)):
            break
        channels = range(covered, covered + graph.shapes[name][1])
        if writer.op.ranges != ops.Slice.along(shape, 1, channels).ranges:
            break
        covered = channels.stop
        if covered == shape[1]:
            return count
    return 0
