"""Small seeded models that the analyses are tried on."""

import numpy as np

from engine.graph import GraphBuilder, ops
from engine.kernels import sources
from engine.model import Model
from engine.output_settings import Head


def conv(random, channels, filters, size=3, gain=1.0):
    weight = random.standard_normal((filters, channels, size, size), np.float32)
    weight *= gain / np.sqrt(channels * size * size)
    window = ops.Window((size, size), pads=(size // 2,) * 4)
    return ops.Conv(weight, random.standard_normal(filters, np.float32), window)


def plant(monkeypatch, kernel, right, wrong):
    """Put a mistake into a kernel's source, as a faulty driver might."""
    text_of = sources.whole_text
    assert right in text_of(kernel)
    monkeypatch.setattr(
        sources,
        "whole_text",
        lambda name: text_of(name).replace(right, wrong) if name == kernel else text_of(name),
    )


def classifier(gain=1.0):
    """Two convolutions with a residual, then four classes. `gain` scales the second's weights."""
    random, graph = np.random.default_rng(0), GraphBuilder()
    x = graph.add("conv1", conv(random, 3, 8), graph.input("image", (1, 3, 12, 14)))
    first = graph.add("relu1", ops.Unary("relu"), x)
    x = graph.add("conv2", conv(random, 8, 8, gain=gain), first)
    x = graph.add("add", ops.Binary("add"), x, first)
    x = graph.add("pool", ops.Pool("max", ops.Window((2, 2), (2, 2))), x)
    x = graph.add("mean", ops.Reduce("mean", (2, 3)), x)
    x = graph.add("flat", ops.Reshape((1, 8)), x)
    x = graph.add("dense", ops.Dense(random.standard_normal((4, 8), np.float32), None), x)
    return Model("small", graph.build([x]), head=Head("classify", tuple("abcd")))


def heavy_then_tiny():
    random, graph = np.random.default_rng(0), GraphBuilder()
    x = graph.add("heavy", conv(random, 64, 64, 5), graph.input("x", (1, 64, 48, 48)))
    corner = graph.add("tiny", ops.Pool("max", ops.Window((1, 1), stride=(24, 24))), x)
    return Model("lopsided", graph.build([corner]))


def tangle(path, layers, seed=0, odd=""):
    """An ONNX file of adds that read seeded earlier tensors, near and far, in no blocks."""
    import onnx
    from onnx import helper

    rng, nodes = np.random.default_rng(seed), []
    for n in range(1, layers + 1):
        back = rng.integers(2, 6 if n % 20 else 200)
        operator = odd if odd and n == layers // 2 else "Add"
        reads = [f"t{n - 1}", f"t{max(n - back, 0)}"]
        nodes.append(helper.make_node(operator, reads, [f"t{n}"], f"n{n}"))
    x, y = (helper.make_tensor_value_info(f"t{n}", 1, [1, 3, 4, 4]) for n in (0, layers))
    graph = helper.make_graph(nodes, "tangle", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path
