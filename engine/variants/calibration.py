"""What quantising needs to know of a float model: its tensors' ranges, and each layer's cost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from engine.devices import Device
from engine.errors import ModelError
from engine.graph.ops import Array
from engine.graph.passes.quantising import Product, Statistics, switchable, tensors_to_calibrate
from engine.model import Model
from engine.progress import Progress
from engine.runtime.compiling import compile
from engine.vision.inputs.samples import Sample


def observe(
    model: Model,
    device: Device,
    products: Sequence[Product],
    samples: Iterator[Sample],
    progress: Progress,
) -> dict[str, Statistics]:
    """A range is the mean of each picture's extremes, which one outlier cannot stretch far."""
    graph, names = model.graph, tensors_to_calibrate(model.graph, products)
    axes = {
        p.node.inputs[0]: p.node.op.channel_axis(len(graph.shapes[p.node.inputs[0]]))
        for p in products
    }
    inner = [name for name in names if name not in graph.inputs]
    probe = replace(model, graph=replace(graph, outputs=tuple(inner), tail=None), pins={})
    found: dict[str, list[tuple[float, float, Array]]] = {name: [] for name in names}
    with compile(probe, device, brief=True, progress=progress) as network:
        for sample in samples:
            arrays = sample.arrays(model)
            tensors = dict(
                zip((*graph.inputs, *inner), (*arrays, *network.run(*arrays)), strict=True)
            )
            for name in names:
                x, axis = tensors[name], axes.get(name)
                if not np.isfinite([low := float(x.min()), high := float(x.max())]).all():
                    raise ModelError(
                        f"'{name}' is not finite on {sample.source.name}, so it has no range."
                    )
                others = tuple(a for a in range(x.ndim) if a != axis)
                found[name].append((low, high, np.zeros(0) if axis is None else x.mean(others)))
    return {
        name: Statistics(*(np.mean(each, axis=0) for each in zip(*rows, strict=True)))
        for name, rows in found.items()
    }


def costs(
    model: Model,
    device: Device,
    products: Sequence[Product],
    seen: dict[str, Statistics],
    samples: Sequence[Sample],
    progress: Progress,
) -> list[float]:
    """The error that each product alone makes, in integers, in the last layers with weights.

    It is measured against their spread, and before any decoding: in a detector's outputs the
    coordinates would drown the scores.
    """
    probe, count = Model(model.name, switchable(model.graph, products, seen)), len(products)
    squares = np.zeros(count)
    with compile(probe, device, brief=True, progress=progress) as network:
        for number, sample in enumerate(samples):
            arrays = sample.arrays(model)
            exact = network.run(*arrays, np.zeros(count, np.float32))
            spreads = [max(float(y.var()) or float(np.square(y).mean()), 1e-30) for y in exact]
            for place, switches in enumerate(np.eye(count, dtype=np.float32)):
                progress("Measuring what each layer costs", (number + place / count) / len(samples))
                triples = zip(network.run(*arrays, switches), exact, spreads, strict=True)
                squares[place] += np.mean(
                    [np.square(y - right).mean() / s for y, right, s in triples]
                )
    return np.sqrt(squares / len(samples)).tolist()
