"""Everything that stops an ONNX model from running, gathered so that it is said at once."""

from collections import defaultdict

import onnx

_UNSUPPORTED = "this operator is not supported"


def layer_name(node: onnx.NodeProto) -> str:
    return node.name or node.output[0]


def operator_name(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


class Problems:
    def __init__(self) -> None:
        self._general: dict[str, None] = {}
        self._layers: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._reasons: dict[tuple[str, ...], str] = {}

    def add(self, sentence: str) -> None:
        self._general[sentence] = None

    def at(self, node: onnx.NodeProto, reason: str) -> None:
        self._layers[operator_name(node), reason].append(layer_name(node))
        self._reasons[tuple(node.output)] = reason.rstrip(".")

    def of(self, node: onnx.NodeProto) -> str:
        return self._reasons.get(tuple(node.output), "")

    def unsupported(self, node: onnx.NodeProto) -> None:
        self.at(node, _UNSUPPORTED)

    @property
    def may_be_sizes(self) -> bool:
        """Whether a layer of a supported operator failed."""
        return any(reason != _UNSUPPORTED for _, reason in self._layers)

    def sentences(self) -> list[str]:
        counted = []
        for (operator, reason), names in self._layers.items():
            where = "1 layer," if len(names) == 1 else f"{len(names):,} layers, first"
            counted.append(f"{operator} ({where} '{names[0]}'): {reason.rstrip('.')}.")
        return [*self._general, *counted]
