"""What a profile records about its model, device and software."""

import hashlib
import platform
from dataclasses import fields
from datetime import datetime
from typing import Any, TypeVar

import numpy as np

from engine.analysis.profile import DeviceFacts, FirstRun, MemoryFacts, ModelFacts, OptionFacts
from engine.graph import Graph
from engine.graph.ops import Custom
from engine.runtime.network import Network
from engine.version import VERSION

Facts = TypeVar("Facts", DeviceFacts, MemoryFacts)


def describe(network: Network) -> dict[str, Any]:
    """The fields of a profile that need no run."""
    import pyopencl

    model, options, start = network.model, network.options, network.startup
    shape = network.graph.input_shape
    return {
        "created": datetime.now().astimezone().isoformat(timespec="seconds"),
        "versions": {
            "Layerscope": VERSION,
            "PyOpenCL": pyopencl.VERSION_TEXT,
            "NumPy": np.__version__,
            "Python": platform.python_version(),
            platform.system(): f"{platform.release()} {platform.machine()}",
        },
        "model": ModelFacts(
            model.name, graph_hash(model.graph), tuple(path.name for path in model.files.paths),
            shape, model.graph.parameters, model.timing_only,
        ),
        "device": _copy(DeviceFacts, network.device),
        "options": OptionFacts(
            options.precision, shape[0] if len(shape) > 1 else 1, options.fuse, options.pixels,
            options.fast_math, options.build_options, split_text(network),
        ),
        "first_run": FirstRun(
            model.read_ms, start.plan_ms, start.build_ms, start.upload_ms, start.first_launch_ms,
            start.programs_built, start.programs_cached,
        ),
        "memory": _copy(MemoryFacts, network.memory),
    }  # fmt: skip


def split_text(network: Network) -> str:
    if not (split := network.options.split):
        return ""
    second = network.parts[1].device
    return f"{split[0]} onto {second.label}, driver {second.driver}"


def graph_hash(graph: Graph) -> str:
    """SHA-256 of the layers and weights in memory, since a file may change after it is read."""
    digest = hashlib.sha256()
    for node in graph.nodes:
        digest.update(f"{node.op.kind}{graph.shapes[node.output]}".encode())
        if isinstance(op := node.op, Custom):
            digest.update(op.code + repr((op.kernel, op.arguments, op.range)).encode())
        constants = [graph.constants[name] for name in node.inputs if name in graph.constants]
        for value in (*vars(node.op).values(), *constants):
            if isinstance(value, np.ndarray):
                digest.update(np.ascontiguousarray(value).data)
    return digest.hexdigest()


def _copy(kind: type[Facts], source: object) -> Facts:
    return kind(*(getattr(source, field.name) for field in fields(kind)))
