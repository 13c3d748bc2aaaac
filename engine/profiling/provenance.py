"""What a profile records about its model, device and software."""

import hashlib
import platform
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from engine.devices import survey
from engine.graph import Graph, listing_of
from engine.model import Model
from engine.profiling.changes import possible_changes
from engine.profiling.records import DeviceFacts, FirstRun, MemoryFacts, ModelFacts, OptionFacts
from engine.runtime.network import Network
from engine.version import VERSION

Facts = TypeVar("Facts", DeviceFacts, MemoryFacts)


def describe(network: Network) -> dict[str, Any]:
    """The fields of a profile that need no run."""
    model, options, start = network.model, network.options, network.startup
    device = network.device
    shape, (whole, weights) = network.graph.input_shape, graph_hashes(model.graph)
    return {
        "created": datetime.now().astimezone().isoformat(timespec="seconds"),
        "versions": {
            "Layerscope": VERSION,
            "NumPy": np.__version__,
            "Python": platform.python_version(),
            platform.system(): f"{platform.release()} {platform.machine()}",
            **({"Board": survey(device.host).system} if device.board else {}),
        },
        "host": device.host or None,
        "model": ModelFacts(
            model.name, whole, tuple(path.name for path in model.files.paths),
            shape, model.graph.parameters, model.timing_only, weights, _settings(model),
            model.notes, _file_bytes(model),
        ),
        "device": _copy(DeviceFacts, network.device),
        "options": OptionFacts(
            options.precision, shape[0] if len(shape) > 1 else 1, options.fuse, options.pixels,
            options.fast_math, options.build_options, split_text(network), network.tuned_steps,
        ),
        "first_run": FirstRun(
            model.read_ms, start.plan_ms, start.build_ms, start.upload_ms, start.first_launch_ms,
            start.programs_built, start.programs_cached,
        ),
        "memory": _copy(MemoryFacts, network.memory),
        "network": listing_of(model.graph),
        "possible": possible_changes(network),
    }  # fmt: skip


def _file_bytes(model: Model) -> int | None:
    files = {*filter(None, [model.files.network]), *model.files.weights}
    try:
        return (
            sum(file.stat().st_size for file in files) if files and not model.timing_only else None
        )
    except OSError:
        return None


def _settings(model: Model) -> dict[str, str]:
    fitting, head = model.preprocessing, model.head
    labels = f", {len(head.labels):,} labels" if head.labels else ""
    numbers = {key: getattr(fitting, key) for key in ("scale", "mean", "std")}
    pixels = {
        "Resize": f"{fitting.resize}, {fitting.filter}"
        + f", keeping {fitting.crop:.3g}" * fitting.resize.endswith("crop"),
        "Channels": fitting.channels.upper(),
        **{k.title(): ", ".join(f"{x:.4g}" for x in values) for k, values in numbers.items()},
    }
    return (pixels if model.image_shape else {}) | {"Head": f"{head.kind}{labels}"}


def split_text(network: Network) -> str:
    if not (split := network.options.split):
        return ""
    second = network.parts[1].device
    return f"{split[0]} onto {second.label}, driver {second.driver}"


def graph_hashes(graph: Graph) -> tuple[str, str]:
    """SHA-256 of all that the graph computes, and of its weights alone.

    They are of what is in memory, since a file may change after it is read. Names do not count.
    """
    whole, weights = hashlib.sha256(), hashlib.sha256()
    numbers = {name: number for number, name in enumerate(graph.inputs)}
    for node in graph.nodes:
        numbers |= {name: len(numbers) + n for n, name in enumerate(node.outputs)}
        sources = [graph.constants.get(name, numbers.get(name)) for name in node.inputs]
        settings = (value for value in node.op.settings.values() if not isinstance(value, Path))
        for value in (node.op.kind, graph.shapes[node.output], *settings, *sources):
            if not isinstance(value, np.ndarray):
                whole.update(repr(value).encode())
            else:
                (weights if node.op.parameters else whole).update(np.ascontiguousarray(value).data)
    whole.update(repr([numbers.get(name) for name in graph.outputs]).encode() + weights.digest())
    if graph.tail:
        whole.update(
            repr([(node.operator, node.inputs) for node in graph.tail.block.nodes]).encode()
        )
        for constant in graph.tail.block.constants.values():
            whole.update(constant.tobytes())
    return whole.hexdigest(), weights.hexdigest()


def _copy(kind: type[Facts], source: object) -> Facts:
    return kind(*(getattr(source, field.name) for field in fields(kind)))
