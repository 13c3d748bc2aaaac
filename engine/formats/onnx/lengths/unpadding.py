"""Make the host nodes that cut padded tensors to their real rows for the host tail."""

from collections.abc import Callable, Iterable

import numpy as np
from onnx import helper

from engine.formats.importing.values import Value, reshape
from engine.formats.onnx.lengths.tracking import LengthTracker
from engine.formats.onnx.nodes import SourceNode

PADDED = "/padded"
"""The suffix of the name under which the device hands over a padded tensor."""


def unpadding_nodes(
    tracker: LengthTracker, names: Iterable[str], value_of: Callable[[str], Value]
) -> tuple[list[SourceNode], dict[str, Value]]:
    """Return the nodes that give these tensors their real values, and the new tensors they read.

    A constant that came from a padded tensor's shape is computed again, from the real rows.
    """
    nodes: dict[SourceNode, None] = {}
    tensors: dict[str, Value] = {}
    seen = set()

    def add(name: str) -> None:
        if name in seen:
            return
        seen.add(name)
        if name in tracker.marks:
            node = tracker.producers[name]
            for source in node.inputs:
                add(source)
            nodes[node] = None
        elif name in tracker.lengths:
            length = tracker.lengths[name]
            inputs = {
                name + PADDED: value_of(name),
                f"{name}/start": np.zeros(1, np.int64),
                f"{name}/count": reshape(length.count, (1,)),
                f"{name}/axis": np.array([length.axis], np.int64),
            }
            tensors.update(inputs)
            rows = helper.make_node("Slice", list(inputs), [name], f"{name}/rows")
            nodes[SourceNode.of(rows)] = None

    for name in names:
        add(name)
    return list(nodes), tensors
