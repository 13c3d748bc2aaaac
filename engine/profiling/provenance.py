"""Describe a network's model, device and software, so that its profile can be reproduced."""

import hashlib
import platform
from dataclasses import fields, replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from engine.devices import Device, survey
from engine.graph import Graph, listing_of, show
from engine.model import USUAL_TILE_OVERLAP, Model
from engine.planning.plan import Options
from engine.profiling.changes import possible_changes
from engine.profiling.facts import DeviceFacts, MemoryFacts, ModelFacts
from engine.profiling.timings import FirstRun
from engine.runtime.network import Network
from engine.version import VERSION

Facts = TypeVar("Facts", DeviceFacts, MemoryFacts)


def describe(network: Network) -> dict[str, Any]:
    """Return those fields of a `Profile` that are known without running the network."""
    model = network.model
    startup = network.startup
    return {
        "created": datetime.now().astimezone().isoformat(timespec="seconds"),
        "versions": _versions(network.device),
        "host": network.device.host or None,
        "model": _model_facts(network),
        "device": _copy_fields(DeviceFacts, network.device),
        "options": _recorded_options(network),
        "tuned_steps": network.tuned_steps,
        "first_run": FirstRun(
            read_ms=model.read_ms,
            plan_ms=startup.plan_ms,
            build_ms=startup.build_ms,
            upload_ms=startup.upload_ms,
            launch_ms=startup.first_launch_ms,
            programs_built=startup.programs_built,
            programs_cached=startup.programs_cached,
        ),
        "memory": _copy_fields(MemoryFacts, network.memory),
        "network": listing_of(model.graph),
        "possible": possible_changes(network),
    }


def graph_hashes(graph: Graph) -> tuple[str, str]:
    """Return the SHA-256 of everything that the graph computes, and that of its weights alone.

    They hash what is in memory, since a file may change after it is read. Names do not count.
    """
    whole = hashlib.sha256()
    weights = hashlib.sha256()
    numbers = {name: number for number, name in enumerate(graph.inputs)}
    for node in graph.nodes:
        numbers |= {name: len(numbers) + n for n, name in enumerate(node.outputs)}
        inputs = [graph.constants.get(name, numbers.get(name)) for name in node.inputs]
        settings = (value for value in node.op.settings.values() if not isinstance(value, Path))
        array_hash = weights if node.op.parameters else whole
        for value in (node.op.kind, graph.shapes[node.output], *settings, *inputs):
            if isinstance(value, np.ndarray):
                array_hash.update(np.ascontiguousarray(value).data)
            else:
                whole.update(repr(value).encode())
    whole.update(repr([numbers.get(name) for name in graph.outputs]).encode() + weights.digest())
    if graph.tail:
        host_layers = [(node.operator, node.inputs) for node in graph.tail.block.nodes]
        whole.update(repr(host_layers).encode())
        for constant in graph.tail.block.constants.values():
            whole.update(constant.tobytes())
    return whole.hexdigest(), weights.hexdigest()


def _versions(device: Device) -> dict[str, str]:
    versions = {
        "Layerscope": VERSION,
        "NumPy": np.__version__,
        "Python": platform.python_version(),
        platform.system(): f"{platform.release()} {platform.machine()}",
    }
    if device.board:
        versions["Board"] = survey(device.host).system
    return versions


def _model_facts(network: Network) -> ModelFacts:
    model = network.model
    sha256, weights_sha256 = graph_hashes(model.graph)
    return ModelFacts(
        name=model.name,
        sha256=sha256,
        files=tuple(path.name for path in model.files.paths),
        input_shape=network.graph.input_shape,
        parameters=model.graph.parameters,
        timing_only=model.timing_only,
        weights_sha256=weights_sha256,
        settings=_settings_in_words(model),
        notes=model.notes,
        file_bytes=file_bytes(model),
    )


def _recorded_options(network: Network) -> Options:
    """Return the options with the real batch, which a file may fix, and the split in words."""
    shape = network.graph.input_shape
    split = network.options.split
    if split:
        second = network.parts[1].device
        split = (split[0], f"{second.label}, driver {second.driver}")
    return replace(network.options, batch=shape[0] if len(shape) > 1 else 1, split=split, keep=())


def file_bytes(model: Model) -> int | None:
    """Return the size of the model's network and weight files, or None if it has no real ones."""
    files = {path for path in (model.files.network, *model.files.weights) if path}
    if not files or model.timing_only:
        return None
    try:
        return sum(file.stat().st_size for file in files)
    except OSError:
        return None


def _settings_in_words(model: Model) -> dict[str, str]:
    settings = {}
    if model.image_shape:
        preprocessing = model.preprocessing
        settings["Resize"] = f"{preprocessing.resize}, {preprocessing.filter}"
        if preprocessing.resize.endswith("crop"):
            settings["Resize"] += f", keeping {preprocessing.crop:.3g}"
        settings["Channels"] = preprocessing.channels.upper()
        for key in "scale", "mean", "std":
            settings[key.title()] = ", ".join(f"{x:.4g}" for x in getattr(preprocessing, key))
    settings["Head"] = model.head.kind
    if model.head.labels:
        settings["Head"] += f", {len(model.head.labels):,} labels"
    if model.tile:
        settings["Tiles"] = show(model.tile)
        if model.tile_overlap != USUAL_TILE_OVERLAP:
            settings["Tiles"] += f", overlapping by {model.tile_overlap:.0%}"
    if model.track:
        settings["Tracking"] = "on"
    if model.then:
        settings["Then"] = ", ".join(stage.name for stage in model.stages[1:])
        settings["Crops"] = model.cropping.describe() or "plain boxes"
    return settings


def _copy_fields(kind: type[Facts], source: object) -> Facts:
    """Make a dataclass from the attributes of the same names in `source`."""
    return kind(*(getattr(source, field.name) for field in fields(kind)))
