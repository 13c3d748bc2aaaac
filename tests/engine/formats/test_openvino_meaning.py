"""The IR reader consumes every attribute and input, and checks the shapes that the XML states."""

import numpy as np
import pytest

import engine
from engine.errors import ModelError
from engine.formats.onnx import write_onnx
from engine.formats.openvino import read_openvino
from engine.graph.reference import evaluate
from tests.engine.formats.onnx.models import onnx_runtime
from tests.engine.formats.random_openvino import Builder, opset, ov

F = np.float32
PADDED = {"strides": [2, 2], "pads_begin": [1, 1], "pads_end": [1, 1]}


def pointwise(x, weights):
    return opset.convolution(x, weights, [1, 1], [0, 0], [0, 0], [1, 1])


def inverted_range(build):
    """Folding a negative factor into a FakeQuantize after a convolution inverts its range."""
    x = pointwise(build.input(1, 2, 4, 4), build.normal(2, 2, 1, 1))
    low, high = F([1, -2]).reshape(1, 2, 1, 1), F([-2, 1]).reshape(1, 2, 1, 1)
    return build("FakeQuantize", 1, x, low, high, F(0), F(9), levels=16)


def ceil_pool(build):
    x = build.input(1, 3, 5, 5)
    return build("MaxPool", 1, x, kernel=[2, 2], rounding_type="ceil", **PADDED)


def resized(build, mode, **attributes):
    attributes |= {"mode": mode, "shape_calculation_mode": "sizes"}
    return build("Interpolate", 11, build.input(1, 2, 7, 7), [3, 11], [2, 3], **attributes)


def divided(build, rounds_down):
    x = build.input_of(np.int32([6, -6, 7, -7, 7, -7]))
    return build("Divide", 1, x, np.int32([-2, -2, -2, -2, 2, 2]), m_pythondiv=rounds_down)


def masked_attention(build):
    inputs = [build.input(1, 2, 5, 4) for _ in range(3)]
    mask = opset.greater(build.input_of(build.normal(5, 5) + 9 * np.eye(5, dtype=F)), F(0))
    return build("ScaledDotProductAttention", 13, *inputs, mask, causal=False)


def folded(build, node):
    return opset.add(build.input(1), opset.convert(node, "f32"))


LAYERS = {
    "an empty constant": lambda b: b("Reshape", 1, b.input(1, 1), np.int64([]), special_zero=False),
    "an inverted range": inverted_range,
    "a computed mask": masked_attention,
    "floor division": lambda b: divided(b, True),
    "truncated division": lambda b: divided(b, False),
    "scattered sums": lambda b: b(
        "ScatterNDUpdate", 15, b.input(4, 3), [[0], [2], [0]], b.input(3, 3), reduction="sum"
    ),
    "scattered sums of elements": lambda b: b(
        "ScatterElementsUpdate", 12, b.input(4), [1, 1], b.normal(2), 0, reduction="sum"
    ),
    "bits of constants": lambda b: folded(b, b("BitwiseAnd", 13, [2, 5], [6, 6])),
    "clamped integers": lambda b: b("Clamp", 1, b.integers(), min=-3.5, max=2.7),
    "GatherND-5": lambda b: b(
        "GatherND", 5, b.input(2, 3, 4), np.ones((2, 3, 1), np.int64), batch_dims=2
    ),
    "a last window in the padding": ceil_pool,
    "bicubic_pillow": lambda b: resized(b, "bicubic_pillow", cube_coeff=-0.75),
    "simple nearest": lambda b: resized(b, "nearest", nearest_mode="simple"),
    "Interpolate-1": lambda b: b(
        "Interpolate", 1, b.input(1, 2, 7, 7), [3, 11], axes=[2, 3], mode="nearest",
        align_corners=False,
    ),
    "an output shape and explicit padding": lambda b: b(
        "ConvolutionBackpropData", 1, b.input(1, 2, 4, 4), b.normal(2, 3, 3, 3), [8, 8],
        dilations=[1, 1], auto_pad="explicit", **PADDED,
    ),
}  # fmt: skip


def saved(layer, tmp_path):
    build = Builder()
    return build, build.save(tmp_path / "m.xml", layer(build))


@pytest.mark.parametrize("name", LAYERS)
def test_it_gives_what_openvino_gives(name, tmp_path):
    build, path = saved(LAYERS[name], tmp_path)
    (actual,) = evaluate(read_openvino(path).graph, *map(F, build.given))
    (expected,) = build.run_by_openvino(path)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=3e-5)


@pytest.mark.parametrize("layer", [ceil_pool, masked_attention])
def test_the_device_and_an_export_give_the_same(layer, tmp_path, device):
    build, path = saved(layer, tmp_path)
    model, (expected,) = read_openvino(path), build.run_by_openvino(path)
    with engine.compile(model, device) as network:
        np.testing.assert_allclose(network.run(*build.given)[0], expected, rtol=2e-4, atol=3e-5)
    write_onnx(model, tmp_path / "m.onnx")
    (exported,) = onnx_runtime(tmp_path / "m.onnx", *build.given).values()
    np.testing.assert_allclose(exported, expected, rtol=2e-4, atol=3e-5)


def test_weights_with_an_inverted_range(tmp_path):
    """OpenVINO folds them, unless its transformations for low precision are off."""

    def layer(build):
        ends = F(1), F(-2)
        weights = build("FakeQuantize", 1, 2 * build.normal(9, 1, 1, 1), *ends, *ends, levels=255)
        return pointwise(build.input(1, 1, 2, 2), weights)

    build, path = saved(layer, tmp_path)
    compiled = ov.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    (actual,) = evaluate(read_openvino(path).graph, *build.given)
    np.testing.assert_allclose(actual, compiled(build.given)[0], atol=1e-5)


def edited(tmp_path, old, new):
    _, path = saved(
        lambda b: opset.elu(pointwise(b.input(1, 2, 4, 5), b.normal(3, 2, 1, 1)), 1), tmp_path
    )
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('alpha="1"', 'alpha="1" gamma="2"', "Elu .* its attribute gamma=2 is not supported"),
        ('auto_pad="explicit"', 'auto_pad="circular"', "auto_pad=circular is not supported"),
        ('strides="1, 1"', 'strides="2, 1"', "1x3x2x5, but the file states 1x3x4x5"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(old, new, words, tmp_path):
    with pytest.raises(ModelError, match=words):
        read_openvino(edited(tmp_path, old, new))


def test_bits_of_computed_integers_are_refused(tmp_path):
    _, path = saved(lambda b: b("BitwiseAnd", 13, b.integers(), np.int32(6)), tmp_path)
    with pytest.raises(ModelError, match=r"BitwiseAnd .* must be constant"):
        read_openvino(path)


def test_model_optimizers_leftovers_are_harmless(tmp_path):
    path = edited(tmp_path, 'auto_pad="explicit"', 'group="1" output="3" output_padding="0,0"')
    assert [*read_openvino(path).graph.results.values()] == [(1, 3, 4, 5)]


def test_an_input_size_that_was_edited_makes_the_other_shapes_stale(tmp_path):
    path = edited(tmp_path, 'shape="1,2,4,5"', 'shape="1,2,6,7"')
    expected = tuple(ov.Core().read_model(path).output(0).shape)
    assert [*read_openvino(path).graph.results.values()] == [expected] == [(1, 3, 6, 7)]


def test_weights_of_twice_the_length_are_refused(tmp_path):
    path = edited(tmp_path, "<net", "<net")
    path.with_suffix(".bin").write_bytes(2 * path.with_suffix(".bin").read_bytes())
    with pytest.raises(ModelError, match=r"m\.bin has 48 bytes, but .* end at 24"):
        read_openvino(path)
