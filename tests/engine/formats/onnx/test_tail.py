import numpy as np
import onnx
import pytest

import engine
from engine.errors import ModelError
from engine.formats.onnx import read_onnx, write_onnx
from engine.graph.passes.batching import with_batch
from engine.graph.reference import evaluate
from tests.engine.formats.onnx.models import assert_matches_onnx_runtime, on, random_inputs, save

TABLE = """
    c = Conv(x, k)
    table = Reshape(c, rows)
    t = Transpose<perm=[0,2,1]>(table)
    boxes, logits = Split<axis=2>(t, parts)
    scores = Sigmoid(logits)
    best = ReduceMax<axes=[2], keepdims=0>(scores)
"""
TOP_K = f"""(float[1,3,6,6] x) => (float[1,n,6] y) {{ {TABLE}
    top, index = TopK(best, count)
    column = Unsqueeze(index, last)
    wide = Tile(column, repeats)
    picked = GatherElements<axis=1>(boxes, wide)
    score = Unsqueeze(top, last)
    number = Mod(column, count)
    class = Cast<to=1>(number)
    y = Concat<axis=2>(picked, score, class)
}}"""
NMS = f"""(float[1,3,6,6] x) => (float[n,4] y, int64[n] classes, float[1,36] best) {{ {TABLE}
    by_class = Transpose<perm=[0,2,1]>(scores)
    selected = NonMaxSuppression(boxes, by_class, count, overlap, floor)
    classes = Gather<axis=1>(selected, one)
    pairs = Gather<axis=1>(selected, item_and_box)
    y = GatherND(boxes, pairs)
}}"""


def end_to_end(folder, text, floor=0.5, metadata=None):
    numbers = {"rows": [1, 7, 36], "parts": [4, 3], "count": [11], "last": [-1], "one": 1}
    numbers |= {"repeats": [1, 1, 4], "item_and_box": [0, 2]}
    limits = {"overlap": np.float32([0.2]), "floor": np.float32([floor])}
    return save(folder, text, metadata=metadata, k=(7, 3, 1, 1), **numbers, **limits)


@pytest.mark.parametrize(("text", "operator"), [(TOP_K, "TopK"), (NMS, "NonMaxSuppression")])
def test_a_tail_runs_on_the_host_and_says_so(device, tmp_path, text, operator):
    model = assert_matches_onnx_runtime(end_to_end(tmp_path, text), run=on(device))
    assert f"last {len(model.graph.tail.layers)} layers ({operator})" in model.notes[0]
    assert "reducemax" in [node.op.kind for node in model.graph.nodes]
    write_onnx(model, tmp_path / "exported.onnx")
    assert_matches_onnx_runtime(tmp_path / "exported.onnx", model=model)


def test_nothing_found_gives_empty_outputs(tmp_path):
    model = assert_matches_onnx_runtime(end_to_end(tmp_path, NMS, floor=2))
    assert model.graph.results == {"y": (None, 4), "classes": (None,), "best": (1, 36)}


def test_a_half_precision_tail_loads_and_exports(tmp_path):
    text = """(float16[1,9] x) => (float16[1,2] y) {
        top, index = TopK(x, count)
        y = Mul(top, half)
    }"""
    path = save(tmp_path, text, count=[2], half=np.float16(0.5))
    x = np.random.default_rng(0).normal(size=(1, 9)).astype(np.float16).astype(np.float32)
    model = assert_matches_onnx_runtime(path, x)
    write_onnx(model, tmp_path / "exported.onnx")
    assert_matches_onnx_runtime(tmp_path / "exported.onnx", x, model=model)


def test_a_tail_of_fixed_size_takes_batches_and_has_a_head(tmp_path):
    model = engine.load(end_to_end(tmp_path, TOP_K, metadata={"task": "detect", "names": "[0, 1]"}))
    items = [random_inputs(model.graph, seed)[0] for seed in range(3)]
    batched = with_batch(model.graph, 3)
    (y,) = evaluate(batched, np.concatenate(items))
    assert (batched.results, model.head.kind) == ({"y": (3, 11, 6)}, "boxes")
    np.testing.assert_allclose(y, [evaluate(model.graph, x)[0][0] for x in items], atol=1e-6)


def test_a_tail_of_varying_size_refuses_batches(tmp_path):
    with pytest.raises(ModelError, match="depends on the data"):
        with_batch(read_onnx(end_to_end(tmp_path, NMS)).graph, 2)


def test_the_body_of_a_network_never_runs_on_the_host(tmp_path, device):
    text = """(float[1,9] x) => (float[1,4] y) {
        top, index = TopK(x, count)
        y = MatMul(top, w)
    }"""
    path = save(tmp_path, text, count=[2], w=(2, 4))
    assert not assert_matches_onnx_runtime(path, run=on(device)).graph.tail
    text = text.replace("y = MatMul(top, w)", "sums = Trilu(top) y = MatMul(sums, w)")
    with pytest.raises(ModelError, match=r"MatMul .* follows Trilu, which may only end a model"):
        read_onnx(save(tmp_path, text, count=[2], axis=1, w=(2, 4)))


def test_there_is_no_tail_without_a_selection(tmp_path):
    text = "(float[2] x) => (int64[1,n] y) { m = Greater(x, w) \n y = NonZero(m) }"
    with pytest.raises(ModelError, match=r"NonZero .* not supported"):
        read_onnx(save(tmp_path, text, w=(2,)))


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax<axis = 1>"])
def test_a_tails_softmax_has_the_meaning_of_its_opset(tmp_path, opset, operator):
    text = f"(float[1,2,5] x) => (float[1,2,3] y) {{ v, i = TopK(x, k) y = {operator}(v) }}"
    assert_matches_onnx_runtime(save(tmp_path, text, opset=opset, k=np.array([3])))


@pytest.mark.parametrize(
    ("source", "goal", "layers"),
    [
        ("float", "uint8", "c = Clip(x, low, high) y = Cast<to = 2>(c)"),
        ("float", "float", "r = Relu(x) b = Cast<to = 9>(r) y = Cast<to = 1>(b)"),
        ("uint8", "float", "i = Cast<to = 6>(x) y = Cast<to = 1>(i)"),
        ("float", "float", "y = Round(x)"),
        ("float", "int64", "i = Cast<to = 7>(x) y = Add(i, i)"),
    ],
)
def test_casts_run_and_an_export_keeps_their_types(tmp_path, device, source, goal, layers):
    text = f"({source}[1,6] x) => ({goal}[1,6] y) {{ {layers} }}"
    path = save(
        tmp_path, text, metadata={"license": "Mine"}, low=np.float32(0), high=np.float32(255)
    )
    x = np.float32([[0, 2, 3, 255, 9, 1] if source == "uint8" else [-3.7, 0, 0.5, 2.5, 7.9, 300]])
    model = assert_matches_onnx_runtime(path, x, run=on(device))
    write_onnx(model, tmp_path / "again.onnx")
    assert_matches_onnx_runtime(tmp_path / "again.onnx", x, model=model)
    before, after = onnx.load(path), onnx.load(tmp_path / "again.onnx")
    assert (before.graph.input, before.graph.output) == (after.graph.input, after.graph.output)
    assert ("license", "Mine") in [(entry.key, entry.value) for entry in after.metadata_props]
