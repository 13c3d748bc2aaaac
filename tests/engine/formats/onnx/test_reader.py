import numpy as np
import onnx
import pytest

import engine
from engine.errors import Cancelled
from engine.formats.onnx import read_onnx
from engine.graph.passes.batching import with_batch
from engine.graph.reference import evaluate
from tests.engine.formats.onnx.models import (
    assert_matches_onnx_runtime,
    on,
    onnx_runtime,
    parse,
    save,
)

CONV = "(float[1,3,8,8] x) => (float[1,4,6,6] y) { y = Conv(x, w) }"
DYNAMIC = """(float[n,3,h,w] x) => (float[n,m] y) {
    c = Conv<strides=[2,2]>(x, k)
    shape = Shape(c)
    zero = Constant<value_ints=[0]>()
    rest = Constant<value=int64[1] {-1}>()
    batch = Gather(shape, zero)
    target = Concat<axis=0>(batch, rest)
    y = Reshape(c, target)
}"""


def kinds(model):
    return [node.op.kind for node in model.graph.nodes]


def test_shape_arithmetic_is_folded_at_the_size_asked_for(tmp_path):
    path = save(tmp_path, DYNAMIC, k=(2, 3, 2, 2))
    model = assert_matches_onnx_runtime(path, model=read_onnx(path, (10, 6)))
    assert (model.graph.input_shape, kinds(model)) == ((1, 3, 6, 10), ["conv2d", "reshape"])
    assert model.notes == ()
    x = np.random.default_rng(0).random((3, 3, 6, 10), np.float32)
    (y,) = evaluate(with_batch(model.graph, 3), x)
    np.testing.assert_allclose(y, onnx_runtime(path, x)["y"], atol=1e-5)


def test_an_assumed_size_is_said(tmp_path):
    model = read_onnx(save(tmp_path, DYNAMIC, k=(2, 3, 2, 2)))
    assert "1x3x224x224 is assumed" in model.notes[0]


def test_sizes_of_minus_one_are_dynamic_and_channels_follow_the_weights(tmp_path):
    path = save(tmp_path, CONV.replace("1,3,8,8", "-1,-1,-1,-1"), w=(4, 1, 3, 3))
    assert read_onnx(path, (8, 5)).graph.input_shape == (1, 1, 5, 8)


def test_a_keras_export_with_bytes_in_and_channels_last(tmp_path):
    text = """(uint8[n,h,w,3] x) => (float[n,5] y) {
        t = Transpose<perm=[0,3,1,2]>(x)
        f = Cast<to=1>(t)
        c = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(f, k)
        last = Transpose<perm=[0,2,3,1]>(c)
        big = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(
            last, none, scales)
        mean = ReduceMean<axes=[1,2], keepdims=0>(big)
        product = MatMul(mean, m)
        sum = Add(product, b)
        y = Identity(sum)
    }"""
    constants = {"none": np.float32([]), "scales": np.float32([1, 1.5, 2, 1])}
    path = save(tmp_path, text, opset=11, k=(4, 3, 3, 3), m=(4, 5), b=(5,), **constants)
    model = engine.load(path, input_size=(10, 8))
    x = np.random.default_rng(0).integers(256, size=(1, 8, 10, 3)).astype(np.float32)
    assert_matches_onnx_runtime(path, x, model=model)
    assert (model.preprocessing.channels_last, model.preprocessing.scale) == (True, (1.0,))
    assert kinds(model)[-2:] == ["dense", "add"]


def test_a_paddle_export_with_weights_in_nodes_and_two_inputs(tmp_path):
    text = """(float[-1,2,4,4] image, float[-1,2] scale_factor) => (float[-1,2] y) {
        w = Constant<value=float[2,2,1,1] {1, 2, 3, 4}>()
        b = Constant<value=float[2] {5, 6}>()
        shape = Constant<value=int32[4] {1, 2, 1, 1}>()
        long = Cast<to=7>(shape)
        bias = Reshape(b, long)
        c = Conv(image, w)
        sum = Add(c, bias)
        pooled = GlobalMaxPool(sum)
        flat = Flatten(pooled)
        y = Div(flat, scale_factor)
    }"""
    model = assert_matches_onnx_runtime(save(tmp_path, text, opset=11))
    assert model.graph.inputs == ("image", "scale_factor")
    assert with_batch(model.graph, 2).shapes["scale_factor"] == (2, 2)


def test_outputs_keep_their_names_and_order(device, tmp_path):
    text = """(float[1,4] x) => (float[1,4] z, float[1,4] a, float[1,4] twin, float[1,4] same,
                                 float[2] fixed, float[1,4] x) {
        z = Neg(a)
        a = Relu(x)
        twin = Identity(a)
        same = Dropout(x)
        fixed = Constant<value=float[2] {1, 2}>()
        unused = vendor.Anything(x)
    }"""
    proto = parse(text)
    del proto.graph.node[-1]
    onnx.save(proto, tmp_path / "plain.onnx")
    model = read_onnx(save(tmp_path, text))
    assert_matches_onnx_runtime(tmp_path / "plain.onnx", model=model, run=on(device))


@pytest.mark.parametrize(("kind", "dtype"), [("float16", np.float16), ("double", np.float64)])
def test_other_precisions_become_float32(tmp_path, kind, dtype):
    text = f"({kind}[1,3] x) => ({kind}[1,2] y) {{ y = Gemm(x, w, b) }}"
    path = save(tmp_path, text, w=np.arange(6, dtype=dtype).reshape(3, 2), b=np.ones(2, dtype))
    (node,) = assert_matches_onnx_runtime(path, tolerance=1e-2).graph.nodes
    assert (node.op.kind, node.op.weight.dtype) == ("dense", np.float32)
    assert node.op.weight.flags.c_contiguous


def test_local_functions_and_known_branches_are_inlined(tmp_path):
    text = """(float[1,4] x) => (float[1,4] y) {
        size = Size(x)
        four = Constant<value_int=4>()
        fits = Equal(size, four)
        y = If(fits) <
            then_branch = yes () => (float[1,4] t) { t = vendor.Twice(x) },
            else_branch = no () => (float[1,4] e) { e = Tan(x) }>
    }
    <domain: "vendor", opset_import: ["": 17]> Twice (a) => (b) { b = Add(a, a) }"""
    assert kinds(assert_matches_onnx_runtime(save(tmp_path, text))) == ["add"]


def test_a_choice_does_not_leak_what_it_passes_over(device, tmp_path):
    text = """(float[1,3,4,5] x) => (float[1,3,4,5] y, bool[1,3,4,5] positive) {
        positive = GreaterOrEqual(x, zero)
        root = Sqrt(x)
        y = Where(positive, root, x)
    }"""
    assert_matches_onnx_runtime(save(tmp_path, text, zero=np.float32(0)), run=on(device))


def test_empty_parts_vanish_from_a_concat(tmp_path):
    text = """(float[1,4] x) => (float[1,4] y) {
        all, nothing = Split<axis=1>(x, parts)
        y = Concat<axis=1>(nothing, all)
    }"""
    assert_matches_onnx_runtime(save(tmp_path, text, parts=[4, 0]))


def test_constants_fold_with_their_own_opset(tmp_path):
    text = "(float[1,3,4] x) => (float[1,3,4] y) { s = Softmax(c) \n y = Add(x, s) }"
    assert kinds(assert_matches_onnx_runtime(save(tmp_path, text, opset=11, c=(1, 3, 4)))) == [
        "add"
    ]


@pytest.mark.parametrize(("opset", "share"), [(11, 1 / 12), (13, 1 / 4)])
def test_softmax_without_an_axis(device, tmp_path, opset, share):
    path = save(tmp_path, "(float[1,3,4] x) => (float[1,3,4] y) { y = Softmax(x) }", opset=opset)
    (y,) = on(device)(read_onnx(path), np.zeros((1, 3, 4), np.float32))
    np.testing.assert_allclose(y, np.full((1, 3, 4), share), rtol=1e-5)


def test_weights_in_a_side_file(tmp_path):
    folder = tmp_path / "Größe 测试"
    folder.mkdir()
    proto = parse(CONV, w=(4, 3, 3, 3))
    onnx.save(
        proto, folder / "a.onnx", save_as_external_data=True, location="a.data", size_threshold=0
    )
    model = assert_matches_onnx_runtime(folder / "a.onnx")
    assert model.files.paths == (folder / "a.onnx", folder / "a.data")


def test_reading_can_be_cancelled(tmp_path):
    def stop(message, share):
        if share is not None:
            raise Cancelled

    with pytest.raises(Cancelled):
        read_onnx(save(tmp_path, CONV, w=(4, 3, 3, 3)), progress=stop)


def detector(folder, **metadata):
    text = """(float[n,3,h,w] x) => (float[n,6,m] y) {
        fine = Conv<strides=[8,8]>(x, k)
        middle = Conv<strides=[16,16]>(x, k)
        coarse = Conv<strides=[32,32]>(x, k)
        a = Reshape(fine, target)
        b = Reshape(middle, target)
        c = Reshape(coarse, target)
        all = Concat<axis=2>(a, b, c)
        s = Sigmoid(all)
        y = Mul(s, ranges)
    }"""
    metadata = {"names": "{0: 'cat', 1: \"dog's\"}", "imgsz": "[96, 128]"} | metadata
    return engine.load(
        save(
            folder,
            text,
            metadata=metadata,
            k=(6, 3, 8, 8),
            target=[0, 6, -1],
            ranges=np.float32([[96]] * 4 + [[1]] * 2),
        )
    )


def test_ultralytics_metadata_gives_head_labels_and_size(tmp_path):
    model = detector(tmp_path, task="detect", end2end="False")
    assert (model.head.kind, model.head.labels) == ("yolov8", ("cat", "dog's"))
    assert (model.graph.input_shape, model.preprocessing.resize) == ((1, 3, 96, 128), "letterbox")
    assert model.notes == ()


def test_an_unknown_task_is_not_taken_for_a_detector(tmp_path):
    model = detector(tmp_path, task="track")
    assert model.head.kind == "raw"
    assert "'track'" in model.notes[0]


def test_a_head_that_does_not_fit_its_metadata_is_not_used(tmp_path):
    model = detector(tmp_path, task="classify")
    assert model.head.kind == "yolov8" and not model.states("head")
    assert "not those that Ultralytics writes" in model.notes[0]


def test_a_head_without_a_task_is_called_a_guess(tmp_path):
    model = detector(tmp_path)
    assert (model.head.kind, model.head.labels) == ("yolov8", ("cat", "dog's"))
    assert model.origins["head"].source == "evidence"


def test_metadata_is_never_executed(tmp_path):
    model = detector(tmp_path, names=f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert model.head.labels == ()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("equation", "a", "b", "y"),
    [
        ("bhid,bhjd->bhij", (2, 3, 4, 5), (2, 3, 6, 5), (2, 3, 4, 6)),
        ("bqc,bchw->bqhw", (1, 4, 5), (1, 5, 2, 3), (1, 4, 2, 3)),
        ("...ij,...j", (2, 4, 5), (2, 5), (2, 4)),
        ("ab,cd->dca", (2, 3), (4, 5), (5, 4, 2)),
    ],
)
def test_einsum(tmp_path, device, equation, a, b, y):
    text = f"""(float{[*a]} a, float{[*b]} b) => (float{[*y]} y) {{
        y = Einsum<equation="{equation}">(a, b)
    }}"""
    assert_matches_onnx_runtime(save(tmp_path, text), run=on(device))
