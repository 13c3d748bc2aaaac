"""Write small Darknet models for tests."""

import struct

import numpy as np

from engine.formats.darknet import read_darknet
from engine.formats.weights.slots import Slots
from engine.graph.ops import Weighted
from engine.graph.reference import evaluate_layers

HEADER = struct.pack("<3iQ", 0, 2, 5, 64_000)


def write_cfg(folder, layers, shape=(3, 8, 8), net=""):
    """`layers` has a space where a cfg has a new line."""
    channels, height, width = shape
    path = folder / "net.cfg"
    text = f"[net] batch=64 channels={channels} height={height} width={width} {net} {layers}"
    path.write_text("\n".join(text.split()))
    return path


def write_weights(cfg, *arrays, header=HEADER):
    path = cfg.with_suffix(".weights")
    path.write_bytes(header + b"".join(np.asarray(a, "<f4").tobytes() for a in arrays))
    return path


def seeded_weights(cfg, seed=0):
    """Filled slots, scaled so that every layer passes an input on at unit size, and that input."""
    rng, slots = np.random.default_rng(seed), Slots()
    graph = read_darknet(cfg, None, slots).graph
    for slot in slots.items:
        rng.random(dtype=np.float32, out=slot.array)
        if slot.fan_in:
            slot.array[...] -= 0.5
        elif slot.role in ("weight", "running_var"):
            slot.array[...] += 0.5
        else:
            slot.array[...] = 0.4 * slot.array - 0.2
    x = rng.random(graph.input_shape, np.float32)
    for node, (_, y) in zip(graph.nodes, evaluate_layers(graph, x), strict=True):
        if isinstance(node.op, Weighted):
            size = np.sqrt(np.mean(y * y))
            node.op.weight[...] /= size
            y /= size
    return slots.items, x
