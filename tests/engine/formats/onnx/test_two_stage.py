"""Networks that go on after NMS or NonZero, written as torchvision's exports are."""

import numpy as np
import pytest

import engine
from engine.graph import ops
from engine.vision.inputs.samples import image_sample
from engine.vision.inputs.sources import Source
from tests.engine.formats.onnx.models import (
    assert_matches_onnx_runtime,
    on,
    on_host,
    onnx_runtime,
    random_inputs,
    save,
)

PROPOSALS = """
    batch = Unsqueeze(x, zero) features = Conv<strides = [2, 2]>(batch, filters)
    planes = Reshape(features, five_rows) table = Transpose(planes)
    near, size, logit = Split<axis = 1>(table, widths)
    start = Mul(near, spread) extent = Exp(size) end = Add(start, extent)
    corners = Concat<axis = 1>(start, end) all_boxes = Add(corners, middle)
    all_scores = Squeeze(logit, one)
    likely = Greater(all_scores, threshold) found = NonZero(likely) rows = Squeeze(found, zero)
    candidates = Gather(all_boxes, rows) candidate_scores = Gather(all_scores, rows)
    shape = Shape(candidates) values = ReduceProd<keepdims = 0>(shape) none = Equal(values, nought)
    kept = If(none) <
        then_branch = nothing () => (int64[] empty) { empty = Constant<value = int64[0] {}>() },
        else_branch = some () => (int64[] indices) {
            largest = ReduceMax<keepdims = 0>(candidates) relative = Div(candidates, largest)
            b = Unsqueeze(relative, zero) s = Unsqueeze(candidate_scores, first_two)
            triples = NonMaxSuppression(b, s, all, iou)
            column = Gather<axis = 1>(triples, two) indices = Squeeze(column, one)
        }>
    best = Slice(kept, zero, six, zero) boxes = Gather(candidates, best)
    count = Shape<end = 1>(boxes)
"""
LEVEL = """
    found{n} = NonZero({mask}) rows{n} = Squeeze(found{n}, zero) boxes{n} = Gather(boxes, rows{n})
    count{n} = Shape(rows{n}) images{n} = ConstantOfShape<value = int64[1] {{0}}>(count{n})
    pooled{n} = RoiAlign<output_height = 2, output_width = 2, spatial_scale = {scale},
        sampling_ratio = 2>({source}, boxes{n}, images{n})
    column{n} = Reshape(rows{n}, as_column) shape{n} = Shape(pooled{n})
    targets{n} = Expand(column{n}, shape{n})
    merged{n} = ScatterElements({into}, targets{n}, pooled{n})
"""
SECOND_STAGE = f"""
    left = Gather<axis = 1>(boxes, nought) is_left = Less(left, middle) is_right = Not(is_left)
    merged_shape = Concat<axis = 0>(count, pooled_shape) blank = ConstantOfShape(merged_shape)
    finer = Conv(batch, filters)
    {LEVEL.format(n=0, mask="is_left", scale=0.5, source="features", into="blank")}
    {LEVEL.format(n=1, mask="is_right", scale=1.0, source="finer", into="merged0")}
    flat = Flatten(merged1) logits = Gemm(flat, dense)
    by_box = Concat<axis = 0>(count, rest) again = Reshape(logits, by_box)
    probabilities = Softmax(again) scores = ReduceMax<axes = [1], keepdims = 0>(probabilities)
    labels = ArgMax<axis = 1, keepdims = 0>(probabilities)
    maps = Conv(merged1, mask_filter) turns = Squeeze(count)
    masks = Loop(turns, yes) <body = paste (int64 i, bool go) => (bool on, float[1,16,16] mask) {{
        on = Identity(go) index = Unsqueeze(i, zero) own = Gather(maps, index)
        large = Resize<mode = "linear">(own, , , mask_size) mask = Squeeze(large, zero)
    }}>
"""
INTEGERS = {
    "zero": [0], "one": [1], "two": [2], "six": [6], "nought": 0, "first_two": [0, 1], "rest": [-1],
    "five_rows": [5, -1], "widths": [2, 2, 1], "all": [2**63 - 1], "as_column": [-1, 1, 1, 1],
    "pooled_shape": [5, 2, 2], "mask_size": [1, 1, 16, 16],
}  # fmt: skip
OUTPUTS = "float[N,4] boxes, int64[N] labels, float[N] scores, float[N,1,16,16] masks"


def two_stage(folder, threshold, ending=SECOND_STAGE, outputs=OUTPUTS):
    numbers = {"spread": 3, "middle": 7, "iou": [0.3], "threshold": threshold}
    random = np.random.default_rng(1)
    return save(
        folder,
        f"(float[3,16,16] x) => ({outputs}) {{ {PROPOSALS} {ending} }}",
        filters=random.normal(0, 0.5, (5, 3, 1, 1)).astype(np.float32),
        dense=(20, 3),
        mask_filter=(1, 5, 1, 1),
        yes=np.array(True),
        **{name: np.array(value, np.int64) for name, value in INTEGERS.items()},
        **{name: np.array(value, np.float32) for name, value in numbers.items()},
    )


def test_more_boxes_than_room_and_fewer(tmp_path, device):
    path = two_stage(tmp_path, threshold=0.8)
    model = engine.load(path)
    (nms,) = (node.op for node in model.graph.nodes if isinstance(node.op, ops.NonMaxSuppression))
    assert nms.max_boxes == 6 and model.head.kind == "detections"
    (x,) = random_inputs(model.graph)
    few = np.zeros_like(x)
    few[:, :4] = 2 * x[:, :4]
    counts = []
    for image in 2 * x, few:
        counts.append(len(onnx_runtime(path, image)["boxes"]))
        for run in on_host, on(device):
            assert_matches_onnx_runtime(path, image, run=run, model=model)
    assert counts[0] == 6 > counts[1] > 0


def test_an_image_without_a_batch_axis_and_no_boxes_at_all(tmp_path, device):
    model = engine.load(two_stage(tmp_path, threshold=100))
    image = np.zeros((30, 40, 3), np.uint8)
    assert image_sample(model, Source(tmp_path), image).arrays(model)[0].shape == (3, 16, 16)
    with engine.compile(model, device, precision="fp16") as network:
        (result,) = engine.predict(network, image)
    assert result.as_dict().get("detections") == [], result.error


@pytest.mark.parametrize(
    "layers",
    [
        "z = ReduceMean<axes = [0]>(boxes)",
        "z = Softmax<axis = 0>(boxes)",
        "z = Concat<axis = 0>(boxes, boxes)",
        "z = Slice(boxes, one, six, zero)",
        "z = Gather(boxes, two)",
        "c = Cast<to = 1>(count) z = Div(boxes, c)",
        "c = Add(count, one) s = Concat<axis = 0>(c, six) z = ConstantOfShape(s)",
        "t = Transpose(boxes) z = MatMul(t, boxes)",
    ],
)
def test_a_layer_that_would_mix_in_the_padding_is_refused(layers, tmp_path):
    ending = f"{layers} w = Transpose(boxes) y = MatMul(z, w)"
    operator = layers.rpartition("z = ")[2].partition("(")[0].partition("<")[0]
    with pytest.raises(engine.Error, match=rf"{operator} \(1 layer, 'z'\): .*depends on the data"):
        engine.load(two_stage(tmp_path, 0, ending, "float[] y"))


def test_a_loop_that_never_ends_is_stopped(tmp_path):
    ending = """y = Loop(, yes, boxes) <body = again (int64 i, bool go, float[] a)
        => (bool on, float[] b) { on = Identity(go) b = Identity(a) }>"""
    path = two_stage(tmp_path, 0, ending, "float[] y")
    model = engine.load(path)
    with pytest.raises(engine.Error, match="has not ended after 10,000 turns"):
        on_host(model, *random_inputs(model.graph))
