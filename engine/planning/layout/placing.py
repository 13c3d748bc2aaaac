"""Turn a fused graph into steps whose tensors have their buffers and strides."""

import math
from dataclasses import replace

from engine.graph import Graph, ops
from engine.graph.ops import Array, Shape
from engine.graph.passes.fusion import FusedGraph, Group
from engine.graph.types import FLOAT, TensorType
from engine.kernels import families
from engine.kernels.epilogue import Epilogue
from engine.kernels.quantisation import Lowering
from engine.kernels.resize import PLANAR_FAMILIES
from engine.kernels.target import PORTABLE, Target
from engine.kernels.task import Task
from engine.kernels.tensor import Storage, Tensor
from engine.planning.layout.allocation import Allocator
from engine.planning.layout.preferences import PLAIN, Preferences
from engine.planning.layout.scattering import has_channels_at, scattered_view
from engine.planning.pins import Pins
from engine.planning.plan import Placed

_STORAGE_OF_BYTE_INPUTS: dict[str, Storage] = {"uint8": "uchar", "int8": "char"}
_MAX_LANES_FOR_LOOKUP = 8
"""With wider vectors, an activation is computed faster than each lane is looked up in memory.

A table of bytes then fits the registers, if the compiler takes x86's own instructions.
"""
_SPARE_DOWNLOAD_BYTES = 4096
"""An output is downloaded with its buffer if that is at most twice its size and this much more."""


class Layout:
    """Walks the fused graph once, and leaves the results in its public attributes."""

    def __init__(
        self,
        graph: Graph,
        fused: FusedGraph,
        target: Target,
        views: bool,
        input_storage: Storage,
        pins: Pins,
    ) -> None:
        """Without `views`, every layer gets a step, even one that only changes strides."""
        self._graph = graph
        self._fused = fused
        self._target = target
        self._allow_views = views
        self._pins = pins
        self._preferences = Preferences(graph, fused, target)
        self._allocator = Allocator(graph, fused, target, self._preferences, views)
        self._writers = {name: node.name for node in graph.nodes for name in node.outputs}
        self._copies: dict[tuple[str, int | None, bool], Tensor] = {}
        """The copies made so far, by the tensor's name, the innermost axis and being quantised."""

        self.steps: list[Placed] = []
        self.tensors: dict[str, Tensor] = {}
        """Where each of the graph's tensors is written."""
        self.constants = self._allocator.constants
        for name in graph.inputs:
            tensor_type = graph.type(name)
            storage = _STORAGE_OF_BYTE_INPUTS.get(tensor_type.dtype, input_storage)
            self.tensors[name] = replace(
                self._allocator.plain(storage, graph.shapes[name]),
                value_type=tensor_type if tensor_type.quantised else FLOAT,
            )
        for group in fused.groups:
            if isinstance(group.op, ops.Custom):
                self._place_custom(group)
            else:
                self._place(group)
        self.outputs = [self._downloadable(name) for name in graph.outputs]

    def _place(self, group: Group) -> None:
        """Add the step that computes a group, unless the group needs none."""
        op = group.op
        if scattered := self._as_scattered_view(group):
            self.tensors[group.output] = scattered
            return
        sources = self._sources(group)
        view = _as_view(group, sources[0])
        if view and self._allow_views:
            self.tensors[group.output] = view
            return

        inputs = dict(zip(group.inputs, sources, strict=True))
        for name in group.operands:
            if name not in self._fused.constants:
                inputs[name] = self._tensor(name, group.axes.get(name))
        axis = group.axes.get(group.output)
        if self._writes_planes(group):
            result = self._allocator.for_result(group.output, PLAIN, None)
        elif isinstance(op, ops.Reshape) and group.output not in self._preferences.innermost_axes:
            innermost = None if view else _axis_after_reshape(sources[0], op.target)
            result = self._allocator.for_result(group.output, innermost, view or sources[0])
        else:
            result = self._allocator.for_result(group.output, axis, view or sources[0])
        if not view and isinstance(op, ops.Reshape) and not result.reshape(sources[0].shape):
            plain = self._allocator.plain(result.storage, result.shape)
            result = replace(plain, value_type=result.value_type)
        self.tensors[group.output] = result

        integer = self._preferences.multiplies_integers(group)
        value_type = FLOAT if integer else sources[0].value_type
        epilogue, divisor = self._epilogue(group, value_type, result.value_type)
        more_outputs = {
            name: self._allocator.for_result(name, None, None)
            for name in group.nodes[-1].more_outputs
        }
        self.tensors |= more_outputs
        task = Task(
            self._target,
            op,
            sources,
            _in_operator_shape(group, result, axis),
            epilogue,
            group.gain,
            more_outputs=tuple(more_outputs.values()),
            unpadded=group.output in self._allocator.output_parts,
            divisor=divisor,
        )
        if view:
            task = replace(task, op=None, inputs=(view,))
        elif isinstance(op, ops.Reshape):
            task = replace(task, op=None, output=result.reshape(sources[0].shape) or result)
        elif isinstance(op, ops.Concat) and not families.candidates(task)[0].launches:
            return  # Every part was written in place.

        main = max(group.nodes, key=lambda node: isinstance(node.op, ops.Weighted))
        nodes = tuple(source for node in group.nodes for source in node.sources)
        self.steps.append(
            Placed(main.name, main.op.kind, nodes, inputs, group.output, result, task)
        )

    def _as_scattered_view(self, group: Group) -> Tensor | None:
        if not (self._allow_views and self.tensors.keys() >= set(group.inputs)):
            return None
        if isinstance(group.op, ops.Concat) and group.output not in self._allocator.pooled:
            return None
        if isinstance(group.op, ops.Gather) and group.nodes[0].replaces:  # It is a shuffle.
            (name,) = group.inputs
            x = self.tensors[name]
            if not (x.scatter and has_channels_at(x, group.op.axis)):
                x = self._tensor(name, group.op.axis, quantised=x.value_type.per_tensor)
            return scattered_view(group, [x], self._target.lanes)
        if isinstance(group.op, ops.Gather):
            # Unless its readers want these channels in vectors, a step of its own is as fast.
            axis = self._preferences.innermost_axes.get(group.output, group.op.axis)
            if axis != group.op.axis or group.output in self._allocator.concat_parts:
                return None
        inputs = [self.tensors[name] for name in group.inputs]
        return scattered_view(group, inputs, self._target.lanes) if inputs else None

    def _place_custom(self, group: Group) -> None:
        (node,) = group.nodes
        inputs = {name: self._plain_floats(name) for name in group.inputs}
        result = self._allocator.plain("float", self._graph.shapes[node.output])
        self.tensors[node.output] = result
        task = Task(self._target, node.op, tuple(inputs[name] for name in group.inputs), result)
        self.steps.append(Placed(node.name, "custom", (node,), inputs, node.output, result, task))

    def _sources(self, group: Group) -> tuple[Tensor, ...]:
        """Return the inputs of the group's operator, copied where its kernel cannot read them."""
        if self._allow_views and self._preferences.reads_scattered(group):
            x = self.tensors.get(group.inputs[0])
            if x and x.storage == "float" and has_channels_at(x, 1):
                whole_vectors = x.aligned(1, self._target.lanes)
                return (x if whole_vectors else x.scattered(1, x.offsets_along(1)),)
        quantised: bool | None = None
        if not self._preferences.reads_quantised(group):
            quantised = False
        elif self._preferences.multiplies_integers(group):
            quantised = True
        evenly_spaced = not isinstance(group.op, ops.Attention)
        return tuple(
            self._tensor(
                name, self._preferences.vector_axis(group, index), evenly_spaced, quantised
            )
            for index, name in enumerate(group.inputs)
        )

    def _epilogue(
        self, group: Group, value_type: TensorType, output_type: TensorType
    ) -> tuple[Epilogue, Array | None]:
        """Return the group's epilogue and the task's divisor.

        `value_type` is the type of the value with which the epilogue begins.
        """
        if isinstance(group.op, ops.Concat):  # Its kernel converts each part by itself.
            return Epilogue(), None
        operands = {name: self._operand(group, name) for name in group.operands}
        types = {name: x.value_type for name, x in operands.items() if isinstance(x, Tensor)}
        scalars = {name: x for name, x in operands.items() if not isinstance(x, Tensor)}
        wide = self._target.lanes > _MAX_LANES_FOR_LOOKUP
        looks_up = self._target.cpu and not (wide and self._target.dot_instructions == PORTABLE)
        kernel_divides = self._preferences.multiplies_integers(group) and not isinstance(
            group.op, ops.ConvTranspose
        )
        lowering = Lowering(len(group.shape), group.axis, scalars if looks_up else None, wide)
        types = {group.value: value_type, **types}
        lowering.lower(group.value, group.epilogue, types, output_type, kernel_divides)
        for name, values in lowering.constants.items():
            if values.size == 1:
                operands[name] = float(values.item())
            else:
                operands[name] = self._allocator.constant(values).expand(group.shape)
        epilogue = Epilogue.of(group.value, lowering.layers, operands, lowering.lookup_table)
        return epilogue, lowering.divisor

    def _operand(self, group: Group, name: str) -> Tensor | float:
        constant = self._fused.constants.get(name)
        if constant is not None and constant.size == 1:
            return float(constant.item())
        if name in group.axes:
            axis = group.axes[name]
            if constant is not None and name not in self.tensors:
                return _in_operator_shape(group, self._allocator.constant(constant, axis), axis)
            return _in_operator_shape(group, self._tensor(name, axis), axis)
        return self._tensor(name, None).expand(group.shape)

    def _writes_planes(self, group: Group) -> bool:
        """Say whether the group writes its output in the model's own order, without padding.

        A resize can, and a transposed convolution whose filters would fill little of a vector.
        """
        name = group.output
        has_place = name in self._allocator.concat_parts or name in self._allocator.pooled
        if has_place or not self._allow_views:
            return False
        wanted = self._preferences.innermost_axes.get(name)
        if isinstance(group.op, ops.Resize):
            pin = self._pins.get(group.nodes[0].name)
            return (
                len(group.nodes) == 1
                and wanted == PLAIN
                and (not pin or pin.family in PLANAR_FAMILIES)
            )
        if not isinstance(group.op, ops.ConvTranspose) or wanted not in (None, PLAIN):
            return False
        shape = self._graph.shapes[name]
        keeps_axes = (shape, group.axes[name]) == (group.shape, 1)
        return (
            group.op.groups == 1
            and 2 * group.shape[1] <= self._target.lanes
            and (keeps_axes or group.axes[name] == len(shape) - 1)
            and group.axes.keys().isdisjoint(group.operands)  # They are constants for each channel.
            and not self._graph.quantised
        )

    def _tensor(
        self,
        name: str,
        axis: int | None,
        evenly_spaced: bool = True,
        quantised: bool | None = None,
    ) -> Tensor:
        """Return the tensor `name`, or a copy of it if it is not in whole vectors along `axis`.

        With `evenly_spaced`, all rows along that axis must also be at one distance from each other.
        `quantised` says whether it must be in 8 bits or in real values, if that matters.
        """
        if name not in self.tensors:
            self.tensors[name] = self._allocator.constant(self._fused.constants[name])
        tensor = self._strided(name)
        if quantised is None:
            quantised = tensor.quantised
        layout_fits = axis is None or (
            tensor.aligned(axis, self._target.lanes)
            and (tensor.pitch(axis) is not None or not evenly_spaced)
            and tensor.storage not in ("int", "char")
        )
        if layout_fits and quantised == tensor.quantised:
            return tensor
        key = name, axis, quantised
        if key not in self._copies:
            copy = self._allocator.for_copy(name, quantised, axis, tensor)
            self._copies[key] = self._copy(name, copy)
        return self._copies[key]

    def _strided(self, name: str) -> Tensor:
        """Return the tensor `name`, or a copy in whole vectors if its channels are scattered."""
        x = self.tensors[name]
        if not x.scatter:
            return x
        key = name, x.scatter.axis, x.quantised
        if key not in self._copies:
            copy = self._allocator.for_gathering(name, x)
            self._add_copy(name, "shuffle", Task(self._target, None, (x,), copy))
            self._copies[key] = copy
        return self._copies[key]

    def _plain_floats(self, name: str) -> Tensor:
        """Return a tensor as custom kernels take it: float32 in the model's order, at offset 0."""
        tensor = self._tensor(name, None)
        plain = Tensor.packed(tensor.buffer, "float", tensor.shape)
        if tensor.expand(tensor.shape) == plain.expand(plain.shape):
            return tensor
        key = name, PLAIN, False
        if key not in self._copies:
            self._copies[key] = self._copy(name, self._allocator.plain("float", tensor.shape))
        return self._copies[key]

    def _downloadable(self, name: str) -> Tensor:
        """Return an output that has contiguous rows, in a buffer that holds little else."""
        tensor = self._tensor(name, None)
        strides = [s for size, s in zip(tensor.shape, tensor.strides, strict=True) if size > 1]
        contiguous_rows = not strides or strides[-1] == 1
        own_bytes = math.prod(tensor.shape) * tensor.itemsize
        compact = tensor.buffer_bytes <= 2 * own_bytes + _SPARE_DOWNLOAD_BYTES
        computed = tensor.buffer not in self.constants
        if contiguous_rows and compact and computed and not tensor.quantised:
            return tensor
        return self._copy(name, self._allocator.plain("float", tensor.shape))

    def _copy(self, name: str, copy: Tensor) -> Tensor:
        """Add a step that copies the tensor `name` to `copy`, and return `copy`."""
        source = self._strided(name)
        if source.quantised == copy.quantised:
            kind = "layout"
        else:
            kind = "quantize" if copy.quantised else "dequantize"
        group = Group((), None, (name,), name, copy.shape)
        epilogue, _ = self._epilogue(group, source.value_type, copy.value_type)
        self._add_copy(name, kind, Task(self._target, None, (source,), copy, epilogue))
        return copy

    def _add_copy(self, name: str, kind: str, task: Task) -> None:
        title = f"{self._writers.get(name, name)} ({kind})"
        self.steps.append(Placed(title, kind, (), {name: task.inputs[0]}, name, task.output, task))


def _in_operator_shape(group: Group, tensor: Tensor, axis: int | None) -> Tensor:
    """View an operand or the output in the shape of the operator's own result.

    They differ when a reshape or a transpose was fused into the group. `axis` is the tensor's
    channel axis.
    """
    if axis is None or (tensor.shape, axis) == (group.shape, group.axis):
        return tensor
    return tensor.with_pixels(axis, group.shape, group.axis or 0)


def _axis_after_reshape(x: Tensor, shape: Shape) -> int | None:
    """Return the axis of `shape` in which x's contiguous axis ends, unless that is the last one.

    With that axis innermost, the copy moves whole vectors, as in an image's partition into windows.
    """
    through_contiguous = math.prod(x.shape[: x.order[-1] + 1])
    ends = (a for a in range(len(shape) - 1) if math.prod(shape[: a + 1]) == through_contiguous)
    return next(ends, None)


def _as_view(group: Group, x: Tensor) -> Tensor | None:
    """Return the group's output as a view of its input `x`, or None if it must be computed."""
    match group.op:
        case ops.Reshape(target):
            return x.reshape(target)
        case ops.Transpose(order):
            return x.transpose(order)
        case ops.Slice(ranges):
            return x.slice(ranges)
        case ops.Expand(target):
            return x.expand(target)
        case None if all(layer.op.kind == "identity" for layer in group.epilogue):
            return x
    return None
