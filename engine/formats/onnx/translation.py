"""Translate the nodes of an ONNX graph.

A node whose inputs are all constant is folded. Any other is imported as operators of the graph. A
few last nodes cannot be, such as those whose shapes depend on the data. They become the host tail.
Where the network goes on after such a node, its result is padded to a fixed shape (see `lengths`).
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from engine.errors import ModelError
from engine.formats.importing.operators import integers
from engine.formats.importing.source import SourceGraph, SourceLayer, needed_layers
from engine.formats.importing.stated_shapes import PartialShape, fits
from engine.formats.importing.translation import Imported, Translation
from engine.formats.importing.values import MAX_FOLDED, Symbol, Value
from engine.formats.onnx.element_types import FLOATS, FLOATS_AND_BOOL, result_type
from engine.formats.onnx.file import read_tensor, side_file_problem
from engine.formats.onnx.folding import can_fold, fold
from engine.formats.onnx.harmless import harmless_attributes
from engine.formats.onnx.importers import BODY, IMPORTERS, quantised
from engine.formats.onnx.importers.integers import import_with_integers
from engine.formats.onnx.inference import all_shapes, inferred_shapes, is_unreliable
from engine.formats.onnx.inputs import element_type
from engine.formats.onnx.layer import OnnxLayer, attributes_of
from engine.formats.onnx.lengths import importers as padding
from engine.formats.onnx.lengths.tracking import LengthTracker, gives_nothing
from engine.formats.onnx.lengths.unpadding import PADDED, unpadding_nodes
from engine.formats.onnx.nodes import SourceNode, operator_name
from engine.formats.onnx.tail import HOST_ONLY, read_tail, require_host_attributes
from engine.graph import HostTail
from engine.graph.host.tail import OPERATORS as HOST_OPERATORS, SELECTING
from engine.graph.ops.base import Shape, require
from engine.graph.types import FLOAT
from engine.progress import Progress, silent

_PASS_INTEGERS_ON = {
    "Cast", "CastLike", "Gather", "Identity", "Reshape", "Shape", "Size", "Slice", "Squeeze",
    "Transpose", "Unsqueeze",
}  # fmt: skip
"""The operators that an integer input may pass through on its way to a cast."""

_FOLDED_BY_IMPORTER = {*BODY, "DequantizeLinear", "LogSoftmax", "Softmax"}
"""The `onnx` package's references are slow at these, or give them their newest meaning."""

_NEVER_ON_HOST = {*(name.rpartition(".")[2] for name in BODY), *quantised.PRODUCTS}


class OnnxTranslation(Translation):
    def __init__(self, source: SourceGraph, proto: onnx.ModelProto, opset: int) -> None:
        super().__init__(source)
        self.proto = proto
        self.opset = opset
        self.side_files: dict[Path, None] = {}
        self._types = {x.name: element_type(x.dtype) for x in source.inputs}
        """The element type of each tensor, as one of `TensorProto`'s."""
        self._host_nodes: list[SourceNode] = []
        self._host_tensors: dict[str, str] = {}
        """The outputs of those nodes, each with the operator that first needed the host."""
        self._before_body: set[str] = set()
        """The tensors that a convolution or the like depends on, which the device must compute."""
        self._after_selection: set[str] = set()
        """The tensors that depend on a TopK or an ArgMax."""
        self._has_selection = False
        self._room = MAX_FOLDED
        """How many more elements the constants that are computed at load may have."""
        self._tracker = LengthTracker()
        self._store_all(proto.graph)

    def walk(
        self, layers: Sequence[SourceLayer], outputs: Sequence[str], progress: Progress
    ) -> None:
        for layer in reversed(layers):
            is_body = layer.operator.rpartition(".")[2] in _NEVER_ON_HOST
            if is_body or self._before_body.intersection(layer.outputs):
                self._before_body.update(layer.inputs)
            self._has_selection |= isinstance(layer, SourceNode) and _selects(layer.node)
        super().walk(layers, outputs, progress)

    def visit(self, layer: SourceLayer) -> None:
        """Visit a node. An If whose condition is constant is replaced by its branch."""
        assert isinstance(layer, SourceNode)
        branch = self._known_branch(layer)
        if not branch:
            super().visit(layer)
            return
        outputs = [y.name for y in branch.output]
        if self._before_body.intersection(layer.outputs):
            self._before_body.update(outputs)
        self._store_all(branch)
        self.walk(needed_layers([*map(SourceNode.of, branch.node)], outputs), outputs, silent)
        for inner, outer in zip(outputs, layer.outputs, strict=True):
            super().visit(SourceNode.of(helper.make_node("Identity", [inner], [outer])))

    def supports(self, layer: SourceLayer) -> bool:
        if layer.operator in IMPORTERS or (self._has_selection and layer.operator in HOST_ONLY):
            return True
        return self._is_foldable(layer) and can_fold(layer.operator)

    def gives_constants(self, layer: SourceLayer) -> bool:
        return layer.operator in ("Shape", "Size") or self._is_foldable(layer)

    def translate(self, layer: SourceLayer) -> None:
        assert isinstance(layer, SourceNode)
        node = layer.node
        is_foldable = self._is_foldable(layer)
        causes = [self._host_tensors[name] for name in layer.inputs if name in self._host_tensors]
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            self._store(node.output[0], node.attribute[0].t)
        elif not causes and self._needs_padding(layer):
            self._translate_padded(layer)
            self._rename_padded(layer)
        elif self._tracker.affects(layer.inputs):
            self._add_to_tail(layer, causes[0] if causes else "NonMaxSuppression")
        elif node.op_type == "Identity" and not causes:
            attributes_of(node).require_consumed({})
            self.alias(node.output[0], node.input[0])
            self._types[node.output[0]] = self._types[node.input[0]]
        elif is_foldable and node.op_type not in _FOLDED_BY_IMPORTER:
            self._fold(layer)
        elif causes or node.op_type in HOST_ONLY:
            self._add_to_tail(layer, causes[0] if causes else node.op_type)
        elif self._needs_exact_integers(layer):
            self._add_to_tail(layer, f"{node.op_type} of integers")
        else:
            self._import_or_add_to_tail(layer)
        if self._follows_selection(layer):
            self._after_selection.update(layer.outputs)
        if is_foldable and node.op_type == "DequantizeLinear":
            self.weight_scales[node.output[0]] = np.asarray(self.value(node.input[1]))
        elif is_foldable and layer.inputs and layer.inputs[0] in self.weight_scales:
            self.weight_scales[node.output[0]] = self.weight_scales[layer.inputs[0]]

    def is_known(self, name: str) -> bool:
        return super().is_known(name) or name in self._host_tensors

    def is_stale(self, layer: SourceLayer, output: str, shape: Shape) -> bool:
        """Return whether the file is wrong about an output's shape, which ONNX Runtime tolerates.

        ONNX's own inference decides. For an operator that it does not know, the file is believed
        if it states the shapes of the node's inputs too.
        """
        assert isinstance(layer, SourceNode)
        if is_unreliable(layer.node):
            return True
        inputs = {name: self.value(name) for name in layer.inputs}
        inferred = inferred_shapes(layer.node, self.opset, inputs, self._types)
        if output in inferred:
            return fits(shape, inferred[output])
        computed = {name: x for name, x in inputs.items() if isinstance(x, Symbol)}
        return any(self.source.shapes.get(name) != x.shape for name, x in computed.items())

    def host_tail(self) -> HostTail | None:
        read = [name for layer in self._host_nodes for name in layer.inputs]
        layers = [*self._unpadding_nodes([*read, *self.source.outputs]), *self._host_nodes]
        if not layers:
            return None
        graph = helper.make_graph(
            [each.node for each in layers], "tail", [], self.proto.graph.output
        )
        read = [name for layer in layers for name in layer.inputs]
        computed = {name for layer in layers for name in layer.outputs}
        for name in dict.fromkeys([*read, *self.source.outputs]):
            if name in computed:
                continue
            value = self.value(name)
            if isinstance(value, Symbol):
                graph.input.append(
                    helper.make_tensor_value_info(name, self._types[name], value.shape)
                )
            else:
                graph.initializer.append(numpy_helper.from_array(value, name))
        return read_tail(graph, self.opset)

    def graph_output(self, name: str) -> Value:
        """Return the value of a result, or of an input of the host tail.

        A quantised result is returned as real values. The host tail takes the integers.
        """
        return self.value(name) if name in self.source.outputs else self._as_stored(name)

    def declared_types(self) -> dict[str, str]:
        as_real_values = {name for name in self.source.outputs if self._means_integers(name)}
        as_real_values -= {x.name for x in self.source.inputs}
        return {
            x: dtype for x, dtype in super().declared_types().items() if x not in as_real_values
        }

    def listed_shapes(self) -> dict[str, PartialShape]:
        return all_shapes(self.proto)

    def _store_all(self, graph: onnx.GraphProto) -> None:
        for tensor in graph.initializer:
            self._store(tensor.name, tensor)
            self.source.constants[tensor.name] = partial(read_tensor, tensor, self.source.path)

    def _store(self, name: str, tensor: TensorProto) -> None:
        """Define a constant that the file holds, without reading it yet."""
        path = self.source.path
        problem = side_file_problem(tensor, path)
        if problem:
            self.problems.add(problem)
            self.lose(name, is_constant=True)
            return
        self.define_lazily(name, partial(read_tensor, tensor, path))
        self._types[name] = tensor.data_type
        for entry in tensor.external_data:
            if entry.key == "location":
                self.side_files[path.parent / entry.value] = None

    def _known_branch(self, layer: SourceNode) -> onnx.GraphProto | None:
        """Return the branch that an If takes, if its condition is constant."""
        if layer.operator != "If":
            return None
        condition = layer.node.input[0]
        if not (self.has_value(condition) and self.is_constant(condition)):
            return None
        wanted = "then_branch" if np.asarray(self.value(condition)).item() else "else_branch"
        branches = {each.name: each.g for each in layer.node.attribute}
        taken = branches.pop(wanted)
        if condition in self._tracker.marks:
            # The condition holds for the greatest length. The other branch may only be a shortcut
            # for no rows at all, which the padded layers handle by themselves.
            is_shortcut = all(map(gives_nothing, branches.values()))
            return taken if is_shortcut and self._before_body.intersection(layer.outputs) else None
        return taken

    def _needs_padding(self, layer: SourceNode) -> bool:
        """Return whether a node meets a variable length, although the network goes on after it."""
        is_body = layer.node.op_type in _NEVER_ON_HOST
        if not (is_body or self._before_body.intersection(layer.outputs)):
            return False
        makes_length = layer.operator in padding.IMPORTERS and not self._is_foldable(layer)
        return makes_length or self._tracker.affects(layer.inputs)

    def _translate_padded(self, source: SourceNode) -> None:
        """Import a node with its inputs at their greatest length, and record the real one."""
        node = source.node
        tracker = self._tracker
        layer = OnnxLayer(node, self.opset, self._inputs(node))
        lengths = tracker.of_inputs(node)
        y: Value | None
        length = None
        if source.operator in padding.IMPORTERS:
            file = padding.File(self.proto.graph, self.source.path)
            y, length = padding.IMPORTERS[source.operator](layer, lengths, file)
        else:
            y = padding.extreme_of_rows(layer, lengths[0]) if lengths[0] else None
        if y is not None:
            tracker.require_unmarked(node.input)
            layer.require_consumed(harmless_attributes(node.op_type))
            self._define_outputs(node, node.output, [y])
            self.imported.append(Imported(source.name, source.outputs, [y]))
            tracker.set_length(node.output[0], y, length)
            return

        require(source.operator != "If", "its condition depends on the data")
        if self._is_foldable(source):
            self._fold(source)
        else:
            require(source.operator in IMPORTERS, "it may only end a model")
            self._import(source)
        results = [self.value(name) for name in node.output if name]
        tracker.follow(layer, results, partial(fold, node, opset=self.opset, room=MAX_FOLDED))
        tracker.producers |= dict.fromkeys(node.output, source)

    def _rename_padded(self, source: SourceNode) -> None:
        """Keep a padded tensor from being taken for the file's, which has only the real rows."""
        if self.imported and self.imported[-1].names is source.outputs:
            names = [x + PADDED if x in self._tracker.lengths else x for x in source.outputs]
            self.imported[-1] = self.imported[-1]._replace(names=names)

    def _unpadding_nodes(self, names: Sequence[str]) -> list[SourceNode]:
        """Return the host nodes that give these tensors their real lengths or their real shapes."""
        nodes, tensors = unpadding_nodes(self._tracker, names, self.value)
        for name, value in tensors.items():
            self.define(name, value)
            is_data = name.endswith(PADDED)
            self._types[name] = (
                self._types[name.removesuffix(PADDED)] if is_data else TensorProto.INT64
            )
        return nodes

    def _is_foldable(self, layer: SourceLayer) -> bool:
        inputs = layer.inputs[:1] if layer.operator == "CastLike" else layer.inputs
        return all(map(self.is_constant, inputs))

    def _follows_selection(self, layer: SourceLayer) -> bool:
        return layer.operator in SELECTING or not self._after_selection.isdisjoint(layer.inputs)

    def _means_integers(self, name: str) -> bool:
        """Return whether the file means the integers of a tensor that we hold as real values."""
        symbol = self.symbol(name)
        return symbol is not None and symbol.type.quantised and self._types[name] not in FLOATS

    def _as_stored(self, name: str) -> Value:
        value = self.value(name)
        return quantised.stored_values(value) if self._means_integers(name) else value

    def _needs_exact_integers(self, layer: SourceNode) -> bool:
        """Return whether a node ends the model with arithmetic on integers of unknown size.

        The graph holds integers in float32, which is exact up to 2^24. Indices are below that.
        """
        if self._before_body.intersection(layer.outputs) or layer.operator in quantised.IMPORTERS:
            return False
        node = layer.node
        computed = [name for name in layer.inputs if self.symbol(name)]
        types = {
            self._types[name]
            for name in computed
            if name not in self._after_selection and not self._means_integers(name)
        }
        if node.op_type in ("Cast", "CastLike"):
            ends = self._types[node.input[0]], result_type(node, self._types)
            if FLOATS_AND_BOOL.intersection(ends) or node.input[0] in self._after_selection:
                return False
            source, target = map(helper.tensor_dtype_to_np_dtype, ends)
            return not np.can_cast(source, target)
        if node.op_type == "Where" and not self._follows_selection(layer):
            types.add(result_type(node, self._types))
        return node.op_type not in _PASS_INTEGERS_ON and not types <= FLOATS_AND_BOOL

    def _add_to_tail(self, layer: SourceNode, cause: str) -> None:
        is_body = layer.node.op_type in _NEVER_ON_HOST
        require(not is_body, f"it follows {cause}, which may only end a model")
        require_host_attributes(layer.node)
        self._host_nodes.append(layer)
        self._host_tensors |= dict.fromkeys(layer.outputs, cause)

    def _import_or_add_to_tail(self, layer: SourceNode) -> None:
        """Import a node. After a selection, its sizes or indices may be computed from the data."""
        try:
            self._import(layer)
        except ModelError:
            is_last = not self._before_body.intersection(layer.outputs)
            if not (
                is_last and self._follows_selection(layer) and layer.operator in HOST_OPERATORS
            ):
                raise
            self._add_to_tail(layer, layer.operator)

    def _fold(self, layer: SourceNode) -> None:
        node = layer.node
        if node.op_type == "CastLike":
            target = result_type(node, self._types)
            node = helper.make_node("Cast", node.input[:1], node.output, to=target)
        names = layer.inputs[:1] if layer.operator == "CastLike" else layer.inputs
        constants = {name: np.asarray(self.value(name)) for name in names}
        given = sum(value.size for value in constants.values())
        values = fold(node, constants, self.opset, self._room + given)
        self._room -= max(sum(value.size for value in values) - given, 0)
        self._define_outputs(node, [name for name in node.output if name], values)

    def _import(self, source: SourceNode) -> None:
        node = source.node
        inputs = self._inputs(node)
        scales = self.weight_scales.get(node.input[1]) if len(node.input) > 1 else None
        layer = OnnxLayer(node, self.opset, inputs, scales)
        computed = self._compute(layer)
        layer.require_consumed(harmless_attributes(node.op_type))
        results = computed if isinstance(computed, list) else [computed]
        self.require_needed_outputs(source, len(results))
        if node.op_type in _FOLDED_BY_IMPORTER and isinstance(inputs[0], np.ndarray):
            dtype = helper.tensor_dtype_to_np_dtype(result_type(node, self._types))
            results = [y if isinstance(y, Symbol) else y.astype(dtype, copy=False) for y in results]
        self._define_outputs(node, node.output, results)
        self.imported.append(Imported(source.name, source.outputs, results))

    def _compute(self, layer: OnnxLayer) -> Value | list[Value]:
        """Call the importer that suits a node's operator and element type."""
        node = layer.node
        importer = IMPORTERS[operator_name(node)]
        if operator_name(node) in quantised.IMPORTERS:
            return importer(layer)
        result = result_type(node, self._types)
        dtype = helper.tensor_dtype_to_np_dtype(result)
        if node.op_type in ("Cast", "CastLike"):
            require(result in FLOATS_AND_BOOL or dtype.kind in "iu", f"it makes {dtype.name}")
            source = helper.tensor_dtype_to_np_dtype(self._types[node.input[0]])
            return integers.cast(importer(layer), source, dtype)  # type: ignore[arg-type]
        if result in FLOATS_AND_BOOL:
            return importer(layer)
        return import_with_integers(layer, importer, dtype)

    def _inputs(self, node: onnx.NodeProto) -> list[Value | None]:
        """Return a node's inputs. 8-bit tensors stay real values if that gives the same result."""
        inputs = [self.value(name) if name else None for name in node.input]
        if operator_name(node) in quantised.IMPORTERS:
            return inputs
        data = inputs if node.op_type == "Concat" else inputs[:1]
        types = {x.type if isinstance(x, Symbol) else FLOAT for x in data}
        share_a_scale = len(types) == 1 and not types.pop().per_channel
        as_real_values = len(data) if share_a_scale and quantised.only_moves(node) else 0
        return [
            self._as_stored(name) if index >= as_real_values and self._means_integers(name) else x
            for index, (name, x) in enumerate(zip(node.input, inputs, strict=True))
        ]

    def _define_outputs(
        self, node: onnx.NodeProto, names: Sequence[str], values: Sequence[Value]
    ) -> None:
        for index, (name, value) in enumerate(zip(names, values, strict=False)):
            self.define(name, value)
            if isinstance(value, Symbol):
                self._types[name] = result_type(node, self._types, index)
            else:
                self._types[name] = helper.np_dtype_to_tensor_dtype(value.dtype)


def _selects(node: onnx.NodeProto) -> bool:
    """Return whether a node, or one in its branches, selects results."""
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return node.op_type in SELECTING or any(map(_selects, inner))
