"""IR files that OpenVINO writes, held to OpenVINO."""

import re

import numpy as np
import pytest

import engine
from engine.errors import ModelError
from engine.formats import Refusal, sort_paths
from engine.formats.openvino.reader import IMPORTERS
from engine.graph.reference import evaluate, relative_error
from tests.engine.formats.random_openvino import ov

o, o1, o4 = (pytest.importorskip(f"openvino.opset{number}") for number in (15, 1, 4))

SHAPE = 1, 4, 6, 8
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal(SHAPE, np.float32)
UNARY = """abs ceiling cos erf exp floor hsigmoid hswish is_nan mish negative relu sigmoid sign sin
    softplus softsign swish tanh"""
BINARY = """add divide equal floor_mod greater greater_equal less less_equal maximum minimum mod
    multiply not_equal squared_difference subtract"""
WINDOW = {"strides": [2, 1], "pads_begin": [1, 0], "pads_end": [0, 1]}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def whole(*numbers):
    return np.array(numbers, np.int64)


def real(number):
    return np.array(number, np.float32)


def masks(x):
    return o.greater(x, real(0)), o.less(x, normal(8))


def quantised(x, low, high, levels=256):
    return o.fake_quantize(x, real(low), real(high), real(low), real(high), levels)


def priors(x, kind, **more):
    settings = {"offset": 0.5, "variance": [0.1, 0.1, 0.2, 0.2], **more}
    boxes = getattr(o, kind)(o.constant(whole(3, 4)), o.constant(whole(30, 48)), settings)
    return o.add(boxes, o.reduce_mean(x, whole(0, 1, 2, 3)))


def detections(x, **more):
    sizes = {
        "width": [9.0, 20.0],
        "height": [14.0, 11.0],
        "offset": 0.5,
        "step": 8.0,
        "variance": [0.1, 0.1, 0.2, 0.2],
    }
    boxes = o.unsqueeze(
        o.prior_box_clustered(o.constant(whole(4, 6)), o.constant(whole(32, 48)), sizes), whole(0)
    )
    scores = o.softmax(
        o.matmul(o.reshape(x, whole(1, 48, 4), False), normal(4, 3), False, False), 2
    )
    settings = {
        "keep_top_k": [20],
        "nms_threshold": 0.3,
        "normalized": True,
        "confidence_threshold": 0.3,
    }
    settings |= {"code_type": "caffe.PriorBoxParameter.CENTER_SIZE", **more}
    return o.detection_output(
        o.reshape(x, whole(1, -1), False), o.reshape(scores, whole(1, -1), False), boxes, settings
    )


def by_its_shape(x):
    shape = o.shape_of(x)
    width = o.divide(o.gather(shape, np.int64(3), np.int64(0)), np.int64(3))
    steps = o.range(np.int64(0), width, np.int64(1), "f32")
    target = o.scatter_update(
        o.scatter_elements_update(shape, whole(3), whole(2), whole(0)),
        whole(2),
        whole(-1),
        whole(0),
    )
    return o.add(o.reshape(x, target, False), o.convert_like(steps, x))


def recurrent(x, gates, direction, **more):
    """Two sequences of twelve steps, with a hidden state of three."""
    count = 2 if direction == "bidirectional" else 1
    states = [normal(2, count, 3)] * (gates - 2)
    bias = normal(count, 3 * (gates + len(more)))
    weights = normal(count, 3 * gates, 8), normal(count, 3 * gates, 3), bias
    layer = o.lstm_sequence if gates == 4 else o.gru_sequence
    steps = o.reshape(x, whole(2, 12, 8), False)
    y, *last = layer(steps, *states, whole(12, 12), *weights, 3, direction, **more).outputs()
    return o.add(y, o.unsqueeze(last[-1], whole(2)))


def aligned_boxes(x, mode):
    boxes = real([[1, 2, 13, 9], [-3, 4, 6, 4.5]])
    return o.roi_align(x, boxes, whole(0, 0), 2, 3, 0, 0.5, "avg", mode)


def fourth_interpolate(x):
    settings = {"mode": "nearest", "shape_calculation_mode": "scales", "nearest_mode": "simple"}
    settings |= {"coordinate_transformation_mode": "asymmetric", "pads_begin": [0], "pads_end": [0]}
    inputs = [x, *map(o.constant, (whole(12, 16), real([2, 2]), whole(2, 3)))]
    return ov.utils.node_factory.NodeFactory("opset4").create("Interpolate", inputs, settings)


def int8_convolution(x):
    weight = o.convert(o.constant((normal(5, 4, 3, 3) * 30).astype(np.int8)), "f32")
    weight = o.multiply(o.subtract(weight, real(3)), np.abs(normal(5, 1, 1, 1)) / 99)
    return o.convolution(quantised(x, -2.56, 2.54), weight, dilations=[1, 1], **WINDOW)


def int8_depthwise(x):
    ends = np.abs(normal(4, 1, 1, 1)) + 0.5
    weight = o.reshape(quantised(normal(4, 1, 3, 3), -ends, ends, 255), whole(4, 1, 1, 3, 3), False)
    return o.group_convolution(
        quantised(x, 0, ends.reshape(1, 4, 1, 1)), weight, dilations=[1, 2], **WINDOW
    )


LAYERS = {
    "lstm": lambda x: recurrent(x, 4, "bidirectional"),
    "gru": lambda x: recurrent(x, 3, "reverse"),
    "gru with a late reset": lambda x: recurrent(x, 3, "forward", linear_before_reset=True),
    "roi align": lambda x: aligned_boxes(x, "asymmetric"),
    "roi align on centres": lambda x: aligned_boxes(x, "half_pixel_for_nn"),
    "3-D convolution": lambda x: o.convolution(
        o.reshape(x, whole(1, 2, 4, 4, 6), False),
        normal(3, 2, 3, 2, 2),
        [2, 1, 1],
        [1, 0, 1],
        [1, 1, 0],
        [1, 1, 2],
    ),
    **{name: getattr(o, name) for name in UNARY.split()},
    **{name: lambda x, name=name: getattr(o, name)(x, normal(6, 1)) for name in BINARY.split()},
    **{name: lambda x, name=name: getattr(o, name)(o.exp(x)) for name in ("log", "sqrt")},
    **{
        f"{kind}_{name}": lambda x, name=f"{kind}_{name}": getattr(o, name)(
            *masks(x)[: 2 - name.endswith("not")]
        )
        for kind, names in (("logical", "and or xor not"), ("bitwise", "and or not"))
        for name in names.split()
    },
    **{
        f"reduce_{name}": lambda x, name=name: getattr(o, f"reduce_{name}")(
            masks(x)[0] if "logical" in name else x, whole(-1, 1)
        )
        for name in ("l1", "l2", "max", "mean", "min", "prod", "sum", "logical_and", "logical_or")
    },
    "power": lambda x: o.power(o.exp(x), normal(8)),
    "select": lambda x: o.select(masks(x)[0], x, normal(8)),
    "clamp": lambda x: o.clamp(x, -0.5, 1),
    "elu": lambda x: o.elu(x, 0.5),
    "selu": lambda x: o.selu(x, real([1.5]), real([1.1])),
    "gelu": lambda x: o.gelu(x, "TANH"),
    "hard_sigmoid": lambda x: o.hard_sigmoid(x, real(0.3), real(0.4)),
    "round": lambda x: o.round(x, "half_away_from_zero"),
    "prelu": lambda x: o.prelu(x, normal(4)),
    "softmax": lambda x: o.softmax(x, -2),
    "log_softmax": lambda x: o.log_softmax(x, 1),
    "convert": lambda x: o.divide(o.convert(o.multiply(x, real(9)), "i32"), np.int32(4)),
    "mvn": lambda x: o.mvn(x, whole(2, 3), True, 0.1, "outside_sqrt"),
    "mvn 2": lambda x: o4.mvn(x, True, True, 0.1),
    "normalize_l2": lambda x: o.normalize_l2(x, whole(1), 0.5, "max"),
    "grn": lambda x: o.grn(x, 0.2),
    "lrn": lambda x: o.lrn(x, whole(1), 0.3, 0.7, 2.0, 3),
    "batch_norm": lambda x: o.batch_norm_inference(
        x, normal(4), normal(4) + 1, normal(4) / 2, normal(4) ** 2, 0.1
    ),
    "group_norm": lambda x: o.group_normalization(x, normal(4), normal(4) + 1, 2, 0.1),
    "convolution": lambda x: o.convolution(
        x, normal(5, 4, 3, 2), [2, 2], [0, 0], [0, 0], [1, 1], "same_lower"
    ),
    "int8 convolution": int8_convolution,
    "int8 depthwise": int8_depthwise,
    "fake_quantize off the grid": lambda x: o.fake_quantize(
        x, real(0.3), real(1.7), real(-1), real(4), 16
    ),
    "backprop": lambda x: o.convolution_backprop_data(
        x, normal(4, 3, 3, 3), [2, 2], None, [1, 0], [0, 1], [1, 1], output_padding=[1, 0]
    ),
    "backprop to a shape": lambda x: o.convolution_backprop_data(
        x, normal(4, 3, 3, 3), [2, 2], whole(12, 16), auto_pad="same_upper"
    ),
    "group backprop": lambda x: o.group_convolution_backprop_data(x, normal(2, 2, 3, 2, 2), [2, 2]),
    "max_pool": lambda x: o.max_pool(
        x, dilations=[1, 1], kernel_shape=[3, 2], rounding_type="ceil", **WINDOW
    ).output(0),
    "avg_pool": lambda x: o.avg_pool(x, kernel_shape=[3, 2], exclude_pad=False, **WINDOW),
    "adaptive_avg_pool": lambda x: o.adaptive_avg_pool(x, whole(4, 3)),
    "adaptive_max_pool": lambda x: o.adaptive_max_pool(x, whole(3, 2), "i32").output(0),
    "matmul": lambda x: o.matmul(x, x, True, False),
    "einsum": lambda x: o.einsum([x, x], "abcd,abed->ace"),
    "attention": lambda x: o.scaled_dot_product_attention(
        x, o.sin(x), o.cos(x), o.constant(normal(6, 6))
    ),
    "grid_sample": lambda x: o.grid_sample(
        x, o.constant(normal(1, 3, 5, 2)), {"mode": "bilinear", "padding_mode": "border"}
    ),
    "interpolate": lambda x: o.interpolate(
        x, whole(9, 5), "linear_onnx", "sizes", axes=whole(2, 3)
    ),
    "interpolate cubic": lambda x: o.interpolate(
        x, real([2, 1.5]), "cubic", "scales", axes=whole(2, 3)
    ),
    "interpolate 4": fourth_interpolate,
    "interpolate 1": lambda x: o1.interpolate(
        x, o.constant(whole(9, 11)), {"axes": [2, 3], "mode": "linear", "align_corners": True}
    ),
    "reshape": lambda x: o.unsqueeze(
        o.squeeze(o.reshape(x, whole(0, 0, -1), True), whole(0)), whole(-1)
    ),
    "transpose": lambda x: o.transpose(x, whole(0, 3, 1, 2)),
    "concat": lambda x: o.concat([x, o.constant(normal(1, 4, 6, 1))], -1),
    "split": lambda x: o.split(x, np.int64(2), 3),
    "variadic_split": lambda x: o.variadic_split(x, np.int64(-1), whole(3, -1)),
    "slice": lambda x: o.slice(x, whole(5, 1), whole(-9, 7), whole(-2, 3), whole(2, 3)),
    "strided_slice": lambda x: o.strided_slice(
        x,
        whole(0, 2, 1),
        whole(1, 3, 4),
        whole(1, 1, 2),
        [0, 0, 1],
        [0, 0, 0],
        shrink_axis_mask=[0, 1, 0],
    ),
    "gather": lambda x: o.gather(x, whole(2, -1), np.int64(1)),
    "gather_nd": lambda x: o.gather_nd(x, whole([0, 1], [0, 3])),
    "top_k": lambda x: o.gather_elements(x, o.topk(x, np.int64(3), 2, "max", "value").output(1), 2),
    "scatter_nd": lambda x: o.scatter_nd_update(x, whole([0, 1]), normal(1, 6, 8)),
    "broadcast": lambda x: o.broadcast(
        o.reduce_max(x, whole(0, 2, 3)), whole(2, 4, 3), whole(1), "EXPLICIT"
    ),
    "tile": lambda x: o.tile(x, whole(2, 3)),
    "pad": lambda x: o.pad(x, whole(0, 0, 1, 2), whole(0, 0, 2, 0), "reflect"),
    "roll": lambda x: o.roll(x, whole(2, -3), whole(2, 3)),
    "shuffle_channels": lambda x: o.shuffle_channels(x, 1, 2),
    "depth_to_space": lambda x: o.depth_to_space(
        o.tile(o.space_to_depth(x, "blocks_first", 2), whole(1)), "depth_first", 2
    ),
    "space_to_batch": lambda x: o.space_to_batch(
        x, whole(1, 1, 2, 3), whole(0, 0, 1, 1), whole(0, 0, 1, 0)
    ),
    "batch_to_space": lambda x: o.batch_to_space(
        o.reshape(x, whole(4, 1, 6, 8), False),
        whole(1, 1, 2, 2),
        whole(0, 0, 1, 0),
        whole(0, 0, 0, 2),
    ),
    "patches": lambda x: o.extract_image_patches(x, [2, 2], [2, 2], [1, 1], "valid"),
    "reorg_yolo": lambda x: o.reorg_yolo(x, [2]),
    "region_yolo 2": lambda x: o.region_yolo(o.tile(x, whole(1, 4, 1, 1)), 4, 3, 2, True, [], 1, 3),
    "region_yolo 3": lambda x: o.region_yolo(
        o.tile(x, whole(1, 4, 1, 1)), 4, 3, 6, False, [0, 1], 1, 3
    ),
    "shape_of": by_its_shape,
    "prior_box": lambda x: priors(
        x,
        "prior_box",
        min_size=[8.0, 12.0],
        max_size=[14.0, 20.0],
        aspect_ratio=[2.0],
        flip=True,
        clip=True,
    ),
    "prior_box of MXNet": lambda x: priors(
        x,
        "prior_box",
        min_size=[0.2, 0.4],
        aspect_ratio=[2.0, 0.5],
        scale_all_sizes=False,
        step=0.3,
    ),
    "prior_box dense": lambda x: priors(
        x, "prior_box", fixed_size=[8.0], density=[2.0], fixed_ratio=[2.0], step=12.0
    ),
    "detection_output": lambda x: detections(x, top_k=9),
    "detection_output by corners": lambda x: detections(
        o.tanh(x / real(5)),
        code_type="caffe.PriorBoxParameter.CORNER",
        background_label_id=1,
        clip_after_nms=True,
    ),
}


def written(build, folder, halves=False):
    y = build(x := o.parameter(SHAPE, np.float32))
    model = ov.Model(y.outputs() if hasattr(y, "outputs") else [y], [x])
    ov.save_model(model, folder / "m.xml", compress_to_fp16=halves)
    return folder / "m.xml"


def by_openvino(path):
    settings = {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": "NO"}
    return ov.Core().compile_model(path, "CPU", settings)([X]).to_tuple()


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_means_what_openvino_takes_it_to(name, tmp_path):
    path = written(LAYERS[name], tmp_path)
    ours = evaluate(engine.load(path, head="raw").graph, X)
    for actual, expected in zip(ours, by_openvino(path), strict=True):
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=3e-5)


def test_every_layer_has_a_case(tmp_path):
    texts = (written(build, tmp_path).read_text() for build in LAYERS.values())
    tried = {kind for text in texts for kind in re.findall(r' type="(\w+)"', text)}
    assert IMPORTERS.keys() - tried <= {"Identity", "PRelu", "Relu", "Softmax"}  # Other spellings.


@pytest.mark.parametrize("build", [int8_convolution, int8_depthwise])
def test_fake_quantize_runs_in_integers(build, tmp_path, device):
    path = written(build, tmp_path)
    with engine.compile(engine.load(path), device) as network:
        assert [step.dtype for step in network.steps if "conv" in step.kind] == ["int8"]
        assert relative_error(network.run(X)[0], by_openvino(path)[0]) < 1e-4


def test_halves_and_the_weights_beside_it(tmp_path):
    path = written(LAYERS["convolution"], tmp_path, halves=True)
    (tmp_path / "photo.xml").write_text("<annotation/>")
    for source in path, tmp_path, path.with_suffix(".bin"):
        assert (
            relative_error(evaluate(engine.load(source).graph, X)[0], by_openvino(path)[0]) < 1e-5
        )
    dropped = sort_paths([path.with_suffix(".bin"), path])
    assert (dropped.models, dropped.weights, dropped.problems) == ((path,), (), ())
    path.with_suffix(".bin").write_bytes(b"1234")
    with pytest.raises(ModelError, match=r"m\.bin has 4 bytes.*truncated"):
        engine.load(path)
    path.with_suffix(".bin").unlink()
    with pytest.raises(ModelError, match=r"needs its weights, m\.bin"):
        engine.load(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_an_editor_saves_it(encoding, tmp_path):
    path = written(LAYERS["convolution"], tmp_path)
    expected = evaluate(engine.load(path).graph, X)[0]
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert np.array_equal(evaluate(engine.load(path).graph, X)[0], expected)


def test_an_old_version_is_named(tmp_path):
    (tmp_path / "m.xml").write_text('<net name="old" version="6"><layers/></net>')
    with pytest.raises(ModelError, match="IR version 6"):
        engine.load(tmp_path / "m.xml")


def test_one_message_lists_all_that_is_unsupported(tmp_path):
    with pytest.raises(Refusal, match=r"(?s)2 problems.*Acos \(2 layers.*CumSum \(1 layer"):
        engine.load(written(lambda x: o.cum_sum(o.acos(o.relu(o.acos(x))), np.int64(1)), tmp_path))


def test_a_damaged_file_is_refused_or_runs(tmp_path, exhaustive):
    def build(x):
        return detections(o.add(x, o.reduce_mean(int8_depthwise(x), whole(2, 3), True)))

    path, random, refused = written(build, tmp_path), np.random.default_rng(0), 0
    text, words = path.read_text(), ["", "0", "-1", "7", "99999999999", "1e99", "nan", "x", "1,2,3"]
    numbers = [found.span() for found in re.finditer(r"(?<=[\">])[-\d., ]+(?=[\"<])", text)]
    for turn in range(5000 if exhaustive else 300):
        start, end = numbers[random.integers(len(numbers))]
        path.write_text(text[:start] + (random.choice(words) + text[end:]) * (turn % 10 > 0))
        try:
            engine.load(path)
        except ModelError as error:
            refused += 1
            assert len(str(error)) < 3000
    assert refused > 60
