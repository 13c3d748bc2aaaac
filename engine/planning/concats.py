"""Find the tensors that can be written straight into the concat that joins them."""

from collections.abc import Collection

from engine.graph import Graph, ops
from engine.graph.passes.fusion import FusedGraph, Group
from engine.graph.types import FLOAT

NEVER_IN_PLACE = (
    ops.Reshape,
    ops.Transpose,
    ops.Slice,
    ops.Expand,
    ops.Custom,
    ops.TopK,
)
_ONWARD = (ops.Concat, ops.Reshape, ops.Transpose)


def places_in_concats(graph: Graph, fused: FusedGraph, lanes: int) -> dict[str, tuple[str, int]]:
    """For each such tensor, the concat's output and the channel at which it starts there.

    A part must start on a whole vector, and its padding lanes must not be its neighbour's.
    """
    writers = {group.output: group for group in fused.groups}
    places: dict[str, tuple[str, int]] = {}
    for group in reversed(fused.groups):
        shape = graph.shapes[group.output]
        if not isinstance(group.op, ops.Concat) or group.op.axis != 1 or len(shape) != 4:
            continue
        if prefix := _within(graph, group, places):
            places[group.output] = prefix
            continue
        start = 0
        for name in _whole_parts(graph, writers, list(group.inputs)):
            end, writer = start + graph.shapes[name][1], writers.get(name)
            free = writer and not isinstance(writer.op, NEVER_IN_PLACE) and name not in places
            free = free and writer and writer.axes.get(name, 1) == 1
            free = free and graph.type(name).unsigned == graph.type(group.output).unsigned
            if free and start % lanes == 0 and (end % lanes == 0 or end == shape[1]):
                places[name] = (group.output, start)
            start = end
    joined = {whole for whole, _ in places.values()}
    return {
        name: place for name, place in places.items() if name not in graph.outputs or name in joined
    }


def _within(
    graph: Graph, group: Group, places: dict[str, tuple[str, int]]
) -> tuple[str, int] | None:
    """A concat's place in a later one that has all its parts in a row, as in a DenseNet."""
    if group.output in (*places, *graph.outputs) or group.inputs[0] not in places:
        return None
    whole, end = places[group.inputs[0]]
    for name in group.inputs:
        if places.get(name) != (whole, end):
            return None
        end += graph.shapes[name][1]
    return places[group.inputs[0]]


def places_in_outputs(graph: Graph, fused: FusedGraph, wanted: Collection[str]) -> dict[str, Group]:
    """The tensors that only concats and views keep from being an output, each with the next one.

    Elementwise steps can write these straight into their place. None of those in `wanted`, which
    a kernel needs in another layout, is among them.
    """
    writers, readers = {group.output: group for group in fused.groups}, dict[str, Group]()
    for group in reversed(fused.groups):
        onward = isinstance(group.op, _ONWARD) and group.output not in wanted
        if onward and (group.output in graph.outputs or group.output in readers):
            for name in group.inputs:
                writer = writers.get(name)
                takes_strides = writer and (writer.op is None or isinstance(writer.op, _ONWARD))
                plain = graph.type(name) == graph.type(group.output) == FLOAT
                if takes_strides and plain and name not in (*wanted, *graph.outputs):
                    readers.setdefault(name, group)
    return readers


def _whole_parts(graph: Graph, writers: dict[str, Group], parts: list[str]) -> list[str]:
    """The parts, with a tensor in place of neighbouring slices that make up all of it."""
    whole: list[str] = []
    while parts:
        first = writers.get(parts[0])
        source = first.inputs[0] if first and isinstance(first.op, ops.Slice) else None
        covered = taken = 0
        while source and taken < len(parts) and (writer := writers.get(parts[taken])):
            channels = range(covered, covered + graph.shapes[parts[taken]][1])
            expected = ops.Slice.along(graph.shapes[source], 1, channels).ranges
            if writer.inputs != (source,) or getattr(writer.op, "ranges", None) != expected:
                break
            covered, taken = channels.stop, taken + 1
        if source and covered == graph.shapes[source][1]:
            parts[:taken] = [source]
        whole.append(parts.pop(0))
    return whole
