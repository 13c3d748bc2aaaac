"""Walk an ONNX graph and decide each node's fate: folded, on the device, on the host or refused."""

import copy
import logging
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from engine.errors import ModelError
from engine.formats.importing import integers
from engine.formats.importing.consumption import ignoring
from engine.formats.importing.stated_shapes import StatedShapes, fits
from engine.formats.importing.values import MAX_FOLDED, Symbol, Value
from engine.formats.onnx.file import read_tensor, side_file_problem
from engine.formats.onnx.harmless import harmless_attributes
from engine.formats.onnx.importers import HEAVY, IMPORTERS, quantised
from engine.formats.onnx.importers.integers import import_with_integers
from engine.formats.onnx.importers.logic import PREDICATES
from engine.formats.onnx.inference import inferred_shapes, is_unreliable
from engine.formats.onnx.inputs import Input, declared_shape
from engine.formats.onnx.layer import Layer, attributes_of
from engine.formats.onnx.order import live_nodes, reads
from engine.formats.onnx.problems import Problems, operator_name
from engine.formats.onnx.tail import require_host_attributes
from engine.graph.graph import check_shape
from engine.graph.ops.base import Array, Shape, require
from engine.graph.types import FLOAT
from engine.progress import Progress

log = logging.getLogger(__name__)

SELECTING = {"ArgMax", "ArgMin", "NonMaxSuppression", "TopK"}
"""A model with one of these may end in a host tail."""

TAIL_ONLY = {
    "Compress", "ConstantOfShape", "If", "NonMaxSuppression", "NonZero", "Range",
    "ScatterElements", "Trilu",
}  # fmt: skip
FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE}

_EXACT = {*FLOATS, TensorProto.BOOL}
_TAKE_INTEGERS = {
    "Cast", "CastLike", "Gather", "Identity", "Reshape", "Shape", "Size", "Slice", "Squeeze",
    "Transpose", "Unsqueeze",
}  # fmt: skip
"""What an integer input may pass through on its way to a cast."""

_FOLDED_BY_IMPORT = {*HEAVY, "DequantizeLinear", "LogSoftmax", "Softmax"}
"""The `onnx` package's references are slow at these, or give them their newest meaning."""
_BODY = {*HEAVY, *quantised.PRODUCTS}


class Translation:
    """The tensors of an ONNX graph by name, and the problems met on the way to them."""

    def __init__(
        self, path: Path, opset: int, inputs: Sequence[Input], graph: onnx.GraphProto
    ) -> None:
        described = (*graph.input, *graph.value_info, *graph.output)
        shapes = {tensor.name: declared_shape(tensor.type) for tensor in described}
        self.stated = StatedShapes({name: shape for name, shape in shapes.items() if shape})
        for x in inputs:
            self.stated.add_input(x.name, x.shape)
        self.path, self.opset, self.problems = path, opset, Problems()
        self.types = {x.name: x.type for x in inputs}
        self.on_device: list[tuple[onnx.NodeProto, list[Value]]] = []
        self.on_host: list[onnx.NodeProto] = []
        self.host_tensors: dict[str, str] = {}
        """Each with the operator that took it off the device."""
        self.side_files: dict[Path, None] = {}
        self._values: dict[str, Value | TensorProto] = {
            x.name: Symbol(x.shape, type=x.coding) for x in inputs
        }
        self._steps: dict[str, Array] = {}
        """The scales that constants were multiplied by, which tell that they were integers."""
        self._lost: dict[str, bool] = {}
        """Tensors behind a problem, each with whether it would have been a constant."""
        self._needed: set[str] = set()
        self._before_body: set[str] = set()
        """The tensors that a convolution or the like depends on, which the device must make."""
        self._may_have_tail = False
        self._room = MAX_FOLDED
        """By how many more elements the constants that are computed at load may grow."""

    def walk(self, graph: onnx.GraphProto, progress: Progress) -> None:
        nodes, outputs = live_nodes(graph), [output.name for output in graph.output]
        self._needed.update(outputs, *map(reads, nodes))
        self._may_have_tail |= any(operator_name(node) in SELECTING for node in nodes)
        for node in reversed(nodes):
            if node.op_type in _BODY or self._before_body.intersection(node.output):
                self._before_body.update(reads(node))
        for tensor in graph.initializer:
            self._store(tensor.name, tensor)
        for index, node in enumerate(nodes):
            progress(f"Reading {self.path.name}", index / len(nodes))
            if operator_name(node) == "If" and (branch := self._known_branch(node)):
                self.walk(branch, progress)
                for inner, outer in zip(branch.output, node.output, strict=True):
                    self._visit(helper.make_node("Identity", [inner.name], [outer]))
            else:
                self._visit(node)
        self._find(outputs)

    def value(self, name: str) -> Value:
        """A weight is read anew each time, so that only the operator's own copy stays."""
        value = self._values[name]
        return read_tensor(value, self.path) if isinstance(value, TensorProto) else value

    def holds_codes(self, name: str) -> bool:
        """Whether the file means the codes of a tensor that is held as its real values."""
        value = self._values.get(name)
        return isinstance(value, Symbol) and value.type.quantised and self.types[name] not in FLOATS

    def as_stored(self, name: str) -> Value:
        return (
            quantised.as_numbers(self.value(name)) if self.holds_codes(name) else self.value(name)
        )

    @property
    def shapes(self) -> dict[str, Shape]:
        """Of the tensors that the device would make."""
        return {name: x.shape for name, x in self._values.items() if isinstance(x, Symbol)}

    def _store(self, name: str, tensor: TensorProto) -> None:
        if problem := side_file_problem(tensor, self.path):
            self.problems.add(problem)
            self._lost[name] = True
            return
        self._values[name], self.types[name] = tensor, tensor.data_type
        for entry in tensor.external_data:
            if entry.key == "location":
                self.side_files[self.path.parent / entry.value] = None

    def _find(self, names: Sequence[str]) -> None:
        for name in names:
            if not (name in self._values or name in self.host_tensors or name in self._lost):
                self.problems.add(f"No layer of the model makes the tensor '{name}'.")
                self._lost[name] = False

    def is_constant(self, name: str) -> bool:
        if name in self._values:
            return not isinstance(self._values[name], Symbol)
        return self._lost.get(name, False)

    def _known_branch(self, node: onnx.NodeProto) -> onnx.GraphProto | None:
        if node.input[0] in self._values and self.is_constant(node.input[0]):
            wanted = (
                "then_branch" if np.asarray(self.value(node.input[0])).item() else "else_branch"
            )
            return next(a.g for a in node.attribute if a.name == wanted)
        return None

    def _visit(self, node: onnx.NodeProto) -> None:
        operator, names = operator_name(node), reads(node)
        self._find(names)
        constant = all(map(self.is_constant, names[:1] if operator == "CastLike" else names))
        try:
            if not self._supports(node, constant):
                self.problems.unsupported(node)
            elif not any(name in self._lost for name in names):
                self._place(node, names, constant)
                return self._check_shapes(node, names)
        except ModelError as error:
            self.problems.at(node, str(error))
        except MemoryError:
            self.problems.at(node, "the host has too little free memory for it")
        except Exception as error:  # ONNX's own operators raise every kind on a malformed node.
            log.debug("Cannot import %s", operator, exc_info=True)
            detail = textwrap.shorten(str(error), 100)
            self.problems.at(node, f"its inputs or attributes are not valid ({detail})")
        self._lost |= dict.fromkeys(node.output, constant or operator in ("Shape", "Size"))

    def _check_shapes(self, node: onnx.NodeProto, names: list[str]) -> None:
        values = {name: self._values.get(name) for name in node.output}
        shapes = {name: y.shape for name, y in values.items() if isinstance(y, Symbol | np.ndarray)}
        self.stated.check(names, shapes, lambda name: self._is_stale(node, name, shapes[name]))

    def _is_stale(self, node: onnx.NodeProto, output: str, shape: Shape) -> bool:
        """Return whether the file is wrong about an output's shape, which ONNX Runtime tolerates.

        ONNX's own inference decides. For an operator that it does not know, the file is believed
        if it states the shapes of the node's inputs too.
        """
        if is_unreliable(node):
            return True
        inputs = {name: self.value(name) for name in node.input if name}
        inferred = inferred_shapes(node, self.opset, inputs, self.types)
        if output in inferred:
            return fits(shape, inferred[output])
        computed = (name for name, x in inputs.items() if isinstance(x, Symbol))
        return any(self.stated.shapes.get(name) != inputs[name].shape for name in computed)

    def _supports(self, node: onnx.NodeProto, constant: bool) -> bool:
        operator = operator_name(node)
        if operator in IMPORTERS or (self._may_have_tail and operator in TAIL_ONLY):
            return True
        foldable = onnx.defs.has(operator) and operator not in ("Loop", "Scan", "Bernoulli")
        return constant and foldable and "Random" not in operator

    def _place(self, node: onnx.NodeProto, names: list[str], constant: bool) -> None:
        operator = node.op_type
        origins = [self.host_tensors[name] for name in names if name in self.host_tensors]
        if operator == "Constant" and node.attribute[0].name == "value":
            self._store(node.output[0], node.attribute[0].t)
        elif operator == "Identity" and not origins:
            attributes_of(node).require_consumed({})
            self._values[node.output[0]] = self._values[names[0]]
            self.types[node.output[0]] = self.types[names[0]]
        elif constant and operator not in _FOLDED_BY_IMPORT:
            self._fold(node, names)
        elif origins or operator in TAIL_ONLY or self._better_on_host(node):
            by_name = operator in TAIL_ONLY | SELECTING
            origin = origins[0] if origins else operator if by_name else f"{operator} of integers"
            require(operator not in _BODY, f"it follows {origin}, which may only end a model")
            require_host_attributes(node)
            self.on_host.append(node)
            self.host_tensors |= dict.fromkeys(node.output, origin)
        else:
            self._import(node)
        if constant and operator == "DequantizeLinear":
            self._steps[node.output[0]] = np.asarray(self.value(node.input[1]))
        elif constant and names and names[0] in self._steps:
            self._steps[node.output[0]] = self._steps[names[0]]

    def _better_on_host(self, node: onnx.NodeProto) -> bool:
        """At a model's end, where the host chooses faster, and has integers of every width."""
        if (
            self._before_body.intersection(node.output)
            or operator_name(node) in quantised.IMPORTERS
        ):
            return False
        return node.op_type in SELECTING or self._needs_integers(node)

    def _result_type(self, node: onnx.NodeProto, output: int = 0) -> int:
        if operator_name(node) in quantised.IMPORTERS:
            types = [self.types.get(name, 0) for name in node.input]
            return quantised.result_type(Layer(node, self.opset, ()), types, output)
        if node.op_type in ("ArgMax", "ArgMin") or (node.op_type, output) == ("TopK", 1):
            return TensorProto.INT64
        if node.op_type == "Cast":
            return next(a.i for a in node.attribute if a.name == "to")
        if node.op_type in PREDICATES:
            return TensorProto.BOOL
        return self.types[node.input[1 if node.op_type in ("CastLike", "Where") else 0]]

    def _needs_integers(self, node: onnx.NodeProto) -> bool:
        """The device computes with whole numbers as floats, which is exact only up to 2^24."""
        if node.op_type in ("Cast", "CastLike"):
            ends = self.types[node.input[0]], self._result_type(node)
            source, goal = map(helper.tensor_dtype_to_np_dtype, ends)
            require(ends[1] in _EXACT or goal.kind in "iu", f"it makes {goal.name}")
            return not (_EXACT.intersection(ends) or np.can_cast(source, goal))
        computed = (name for name in node.input if name and not self.is_constant(name))
        computed = (name for name in computed if not self.holds_codes(name))
        kinds = {
            *map(self.types.get, computed),
            *[self._result_type(node)] * (node.op_type == "Where"),
        }
        return node.op_type not in _TAKE_INTEGERS and not kinds <= _EXACT

    def _fold(self, node: onnx.NodeProto, names: list[str]) -> None:
        from engine.formats.onnx.folding import fold

        opset = self.opset
        # The reference implementation knows the attributes of the operator's newest version.
        schemas = [onnx.defs.get_schema(node.op_type)]
        if onnx.defs.has(node.op_type, opset):
            schemas.append(onnx.defs.get_schema(node.op_type, opset))
        known = " ".join(name for schema in schemas for name in schema.attributes)
        attributes_of(node).require_consumed(ignoring(known))
        if node.op_type == "CastLike":
            names = names[:1]
            node = helper.make_node("Cast", names, node.output, to=self._result_type(node))
        if node.op_type == "QuantizeLinear":  # ONNX has no reference for its older versions.
            opset = max(self.opset, 21)
            node = copy.copy(node)
            node.domain = ""  # ONNX Runtime has the same operator in its own domain.
        constants = {name: np.asarray(self.value(name)) for name in names}
        outputs = [name for name in node.output if name]
        given = sum(value.size for value in constants.values())
        values = fold(node, constants, opset, self._room + given)
        self._room -= max(sum(value.size for value in values) - given, 0)
        self._keep(node, outputs, values)

    def _import(self, node: onnx.NodeProto) -> None:
        inputs = self._inputs(node)
        layer = Layer(node, self.opset, inputs, self._steps.get((*node.input, "")[1]))
        results: Value | list[Value]
        if node.op_type in ("Cast", "CastLike"):
            layer.attributes.ignore("to")  # It is the result's type.
            layer.inputs.ignore(1)
            ends = self.types[node.input[0]], self._result_type(node)
            source, target = map(helper.tensor_dtype_to_np_dtype, ends)
            results = integers.cast(layer.x, source, target)
        elif operator_name(node) in quantised.IMPORTERS or self._result_type(node) in _EXACT:
            results = IMPORTERS[operator_name(node)](layer)
        else:
            dtype = helper.tensor_dtype_to_np_dtype(self._result_type(node))
            results = import_with_integers(layer, IMPORTERS[operator_name(node)], dtype)
        layer.attributes.require_consumed(harmless_attributes(node.op_type))
        layer.inputs.require_consumed()
        results = results if isinstance(results, list) else [results]
        for result in results:
            if isinstance(result, Symbol):
                check_shape(result.shape, "its output")
        unmade = self._needed.intersection(node.output[len(results) :])
        require(not unmade, "only its first output is supported")
        if node.op_type in _FOLDED_BY_IMPORT and isinstance(inputs[0], np.ndarray):
            dtype = helper.tensor_dtype_to_np_dtype(self._result_type(node))
            results = [y if isinstance(y, Symbol) else y.astype(dtype, copy=False) for y in results]
        self.on_device.append((node, results))
        self._keep(node, node.output, results)

    def _inputs(self, node: onnx.NodeProto) -> list[Value | None]:
        """8-bit tensors stay real values for the operators that give the same on those."""
        inputs = [self.value(name) if name else None for name in node.input]
        data = inputs if node.op_type == "Concat" else inputs[:1]
        kinds = {x.type if isinstance(x, Symbol) else FLOAT for x in data}
        nearest = (
            node.op_type == "Resize"
            and Layer(node, 0, ()).attributes.get("mode", b"nearest") == b"nearest"
        )
        moves = (
            (node.op_type in quantised.MOVE_CODES or nearest)
            and len(kinds) == 1
            and not kinds.pop().per_channel
        )
        if operator_name(node) in quantised.IMPORTERS:
            return inputs
        held = len(data) * moves
        return [
            self.as_stored(name) if place >= held and self.holds_codes(name) else value
            for place, (name, value) in enumerate(zip(node.input, inputs, strict=True))
        ]

    def _keep(self, node: onnx.NodeProto, names: Sequence[str], values: Sequence[Value]) -> None:
        for place, (name, value) in enumerate(zip(names, values, strict=False)):
            self._values[name] = value
            if isinstance(value, Symbol):
                self.types[name] = self._result_type(node, place)
            else:
                self.types[name] = helper.np_dtype_to_tensor_dtype(value.dtype)
