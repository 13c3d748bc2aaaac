"""Find the tensors that can be written straight into the concat that joins them."""

from engine.graph import Graph, ops
from engine.graph.passes.fusion import FusedGraph, Group

NEVER_IN_PLACE = (
    ops.Reshape,
    ops.Transpose,
    ops.Slice,
    ops.Expand,
    ops.Dense,
    ops.Custom,
    ops.TopK,
)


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
        start = 0
        for name in _whole_parts(graph, writers, list(group.inputs)):
            end, writer = start + graph.shapes[name][1], writers.get(name)
            free = writer and not isinstance(writer.op, NEVER_IN_PLACE) and name not in places
            free = free and graph.type(name) == graph.type(group.output)
            if free and start % lanes == 0 and (end % lanes == 0 or end == shape[1]):
                places[name] = (group.output, start)
            start = end
    joined = {whole for whole, _ in places.values()}
    return {
        name: place for name, place in places.items() if name not in graph.outputs or name in joined
    }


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
