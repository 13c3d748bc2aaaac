"""Describe the nodes of an ONNX graph as the importer toolkit's source layers."""

from dataclasses import dataclass, field

import onnx

from engine.formats.importing.source import SourceLayer

_PLAIN_ATTRIBUTES = {
    getattr(onnx.AttributeProto, kind) for kind in ("INT", "INTS", "FLOAT", "FLOATS", "STRING")
}


@dataclass(frozen=True, eq=False)
class SourceNode(SourceLayer):
    """An ONNX node. Its `inputs` include the tensors that its subgraphs read from outside."""

    node: onnx.NodeProto = field(kw_only=True)

    @classmethod
    def of(cls, node: onnx.NodeProto) -> "SourceNode":
        inputs = tuple(tensors_read(node))
        return cls(layer_name(node), operator_name(node), inputs, tuple(node.output), node=node)

    def describe_attributes(self) -> str:
        plain = [each for each in self.node.attribute if each.type in _PLAIN_ATTRIBUTES]
        values = [a.s.decode(errors="replace") or onnx.helper.get_attribute_value(a) for a in plain]
        return ", ".join(f"{each.name} {value}" for each, value in zip(plain, values, strict=True))


def layer_name(node: onnx.NodeProto) -> str:
    return node.name or next(iter(node.output), "")


def operator_name(node: onnx.NodeProto) -> str:
    """Return a node's operator, with its domain in front unless that is the standard one."""
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def tensors_read(node: onnx.NodeProto) -> list[str]:
    """Return the tensors that a node needs, with those that its subgraphs take from outside."""
    names = list(node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {name for inner in graph.node for name in inner.output}
        own |= {value.name for value in (*graph.input, *graph.initializer)}
        used = [name for inner in graph.node for name in tensors_read(inner)]
        names += [name for name in (*used, *(y.name for y in graph.output)) if name not in own]
    return [name for name in dict.fromkeys(names) if name]
