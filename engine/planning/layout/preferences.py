"""Find the layout and the type in which each step wants to read its inputs."""

from engine.graph import Graph, ops
from engine.graph.ops import Shape, is_dynamic
from engine.graph.passes.fusion import VIEWS, FusedGraph, Group
from engine.graph.passes.quantised import multiplies_integers, reads_quantised_values
from engine.kernels.conv.convolution import reads_planes
from engine.kernels.target import Target

PLAIN = -1
"""This stands in place of an axis for the model's own order of axes, without padding."""


class Preferences:
    """What the steps of one fused graph need from the tensors that they read."""

    def __init__(self, graph: Graph, fused: FusedGraph, target: Target) -> None:
        self._graph = graph
        self._fused = fused
        self._target = target
        self.innermost_axes = self._find_innermost_axes()
        """For each tensor whose readers care, the axis that should be innermost, or `PLAIN`.

        A step that is free to choose writes its output so, which saves a copy later.
        """

    def shape(self, name: str) -> Shape:
        """Return the shape of one of the graph's tensors or of a constant that fusion made."""
        constant = self._fused.constants.get(name)
        return self._graph.shapes[name] if constant is None else constant.shape

    def reads_quantised(self, group: Group) -> bool:
        """Say whether the group's operator can read its inputs in 8 bits."""
        return reads_quantised_values(group.op, [self._graph.type(x) for x in group.inputs])

    def multiplies_integers(self, group: Group) -> bool:
        return multiplies_integers(group.op, [self._graph.type(x) for x in group.inputs])

    def reads_scattered(self, group: Group) -> bool:
        """Say whether the group's kernel can read float32 channels through a table of offsets.

        A CPU's pointwise convolution loads its input one number at a time anyway.
        """
        op = group.op
        if not (self._target.cpu and self._target.storage == "float" and isinstance(op, ops.Conv)):
            return False
        pointwise = op.window == ops.Window((1, 1)) and op.groups == 1 and not reads_planes(op)
        in_floats = not (self._graph.type(group.inputs[0]).quantised or is_dynamic(op))
        return pointwise and in_floats

    def tensors_read_quantised(self) -> set[str]:
        """Return the quantised tensors that at least one step reads in 8 bits."""
        names: set[str] = set()
        for group in self._fused.groups:
            names.update(group.operands)
            if self.reads_quantised(group):
                names.update(group.inputs)
        return {name for name in names if self._graph.type(name).quantised}

    def vector_axis(self, group: Group, input_index: int) -> int | None:
        """Return the axis along which an input must be in whole vectors.

        None means that the group's kernel accepts any strides.
        """
        op = group.op
        rank = len(self.shape(group.inputs[input_index]))
        if isinstance(op, ops.MatMul):
            return rank - 1 if input_index > 0 else None
        if isinstance(op, ops.Attention):  # Its inputs are the queries, keys, values and bias.
            return (rank - 1, rank - 2, rank - 1, None)[input_index]
        if op is None or input_index > 0 or self._reads_planes(group):
            return None
        return op.channel_axis(rank)

    def _reads_planes(self, group: Group) -> bool:
        """Say whether the group is a first convolution that reads one plane for each channel."""
        if not reads_planes(group.op):
            return False
        reads_planes_of_bytes = self._target.cpu and not is_dynamic(group.op)
        return reads_planes_of_bytes or not self.multiplies_integers(group)

    def _find_innermost_axes(self) -> dict[str, int]:
        """Walk back from the outputs, passing each preference through layers that have none."""
        shapes = self._graph.shapes
        preferred = dict.fromkeys(self._graph.outputs, PLAIN)
        for group in reversed(self._fused.groups):
            output_axis = preferred.get(group.output, PLAIN)
            output_rank = len(shapes[group.output])
            keeps_axes = not any(isinstance(node.op, VIEWS) for node in group.nodes)
            for index, name in enumerate(group.inputs):
                axis = self.vector_axis(group, index)
                if axis is not None:
                    preferred[name] = axis
                elif isinstance(group.op, ops.Transpose) and output_axis != PLAIN:
                    preferred.setdefault(name, group.op.order[output_axis])
                elif self._reads_planes(group) or isinstance(group.op, ops.Custom):
                    preferred.setdefault(name, PLAIN)
                elif output_axis != PLAIN and keeps_axes and len(shapes[name]) == output_rank:
                    preferred.setdefault(name, output_axis)
        return preferred
