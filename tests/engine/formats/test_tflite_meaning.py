"""The TFLite reader consumes every option and quantisation field, and checks the stated shapes."""

import random
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers

import engine
from engine.errors import ModelError
from engine.formats.tflite import read_tflite
from engine.graph.reference import evaluate, relative_error
from tests.engine.formats import random_tflite
from tests.engine.formats.tflite_files import File, small_detector


def both(build, tmp_path, reference=True):
    """Return our first output and LiteRT's."""
    file = File()
    path = file.save(tmp_path / "m.tflite", build(file))
    graph = read_tflite(path).graph
    given = [x if graph.type(graph.inputs[0]).quantised else np.float32(x) for x in file.given]
    return evaluate(graph, *given)[0], file.run_by_litert(path, reference)[0]


def refusal(build, tmp_path):
    file = File()
    with pytest.raises(ModelError) as caught:
        read_tflite(file.save(tmp_path / "m.tflite", build(file)))
    return str(caught.value)


def integer_division(file, kind, **options):
    x = file.input_of(np.int32([6, -6, 7, -7, 7, -7, 0]))
    return file(kind, x, [-2, -2, -2, -2, 2, 2, -2], to=file.tensor(dtype="int32"), **options)


EXACT = {
    "cast of a quantised tensor": lambda f: f("CAST", f.input(9, dtype="int8", scale=0.1, zero=3)),
    "cast of floats out of range": lambda f: f(
        "CAST", f.input_of(np.float32([-3, 0.7, 255.9, 300])), to=f.tensor(dtype="uint8")
    ),
    "cast of integers out of range": lambda f: f(
        "CAST", f.input_of(np.int32([-3, 7, 255, 300])), to=f.tensor(dtype="uint8")
    ),
    **{
        f"nearest from 14 to 46 {flags}": lambda f, flags=flags: f(
            "RESIZE_NEAREST_NEIGHBOR",
            f.input(1, 14, 14, 2),
            [46, 46],
            options="ResizeNearestNeighbor",
            **dict.fromkeys(flags, True),
        )
        for flags in ((), ("halfPixelCenters",), ("alignCorners",))
    },
    "removed axis under begin_mask": lambda f: f(
        "STRIDED_SLICE", f.input(4, 3), [2], [3], [1],
        options="StridedSlice", beginMask=1, shrinkAxisMask=1,
    ),
    "reshape by its option": lambda f: f(
        "RESHAPE", f.input(4, 3), options="Reshape", newShape=[2, -1]
    ),
    "floor division": lambda f: integer_division(f, "FLOOR_DIV"),
    "division": lambda f: integer_division(f, "DIV", options="Div"),
}  # fmt: skip


@pytest.mark.parametrize("name", EXACT)
def test_it_gives_exactly_what_litert_gives(name, tmp_path):
    np.testing.assert_array_equal(*both(EXACT[name], tmp_path), strict=True)


def test_integer_division_is_exact_on_the_device(tmp_path, device):
    file = File()
    outputs = [integer_division(file, "FLOOR_DIV"), integer_division(file, "DIV", options="Div")]
    path = file.save(tmp_path / "m.tflite", outputs)
    with engine.compile(read_tflite(path), device) as network:
        actual = network.run(*map(np.float32, file.given))
    np.testing.assert_array_equal(actual, file.run_by_litert(path))


def blockwise(file, kind=schema.QuantizationDetails.BlockwiseQuantization):
    values = file.random.integers(-8, 8, (8, 64), np.int8)
    weights = file.constant(values.ravel()[::2] & 15 | values.ravel()[1::2] << 4)
    tensor, details = file.graph.tensors[weights], schema.BlockwiseQuantizationT()
    details.scales = file.constant(file.random.uniform(0.01, 0.1, (8, 2)).astype("float16"))
    details.zeroPoints, details.blockSize = -1, 32
    tensor.shape, tensor.type = [8, 64], schema.TensorType.INT4
    tensor.quantization = schema.QuantizationParametersT()
    tensor.quantization.detailsType, tensor.quantization.details = kind, details
    x, y = file.input(1, 64), file.tensor((1, 8))
    return file("FULLY_CONNECTED", x, weights, -1, to=y, options="FullyConnected")


def hybrid_uint8(file, kind):
    shape = (5, 16) if kind == "FullyConnected" else (5, 1, 1, 16)
    weights = file.constant(file.codes(*shape).view("uint8"), scale=0.01)
    inputs = file.input(1, 2, 2, 16), weights, file.normal(5)
    if kind == "FullyConnected":
        return file("FULLY_CONNECTED", *inputs, options=kind)
    return file("CONV_2D", *inputs, options=kind, strideH=1, strideW=1)


@pytest.mark.parametrize(
    "build",
    [blockwise, lambda f: hybrid_uint8(f, "FullyConnected"), lambda f: hybrid_uint8(f, "Conv2D")],
)
def test_quantised_weights_on_a_float_input(build, tmp_path):
    """LiteRT's kernels round the input to 8 bits, each in a way of its own."""
    assert relative_error(*both(build, tmp_path, reference=False)) < 0.02


def test_a_box_may_have_several_classes(tmp_path):
    class SeveralClasses(random.Random):
        def randint(self, low, high):
            return high if high < 5 else super().randint(low, high)

        def random(self):
            return 0.6  # It asks for the fast kind of suppression.

    file = File()
    path = file.save(tmp_path / "m.tflite", random_tflite.post_process(file, SeveralClasses(0)))
    actual, expected = evaluate(read_tflite(path).graph, *file.given), file.run_by_litert(path)
    rows = 4 * int(expected[3][0])
    assert rows > 4 and [y.shape for y in actual] == [y.shape for y in expected]
    for ours, theirs in zip(actual[:3], expected, strict=False):
        np.testing.assert_allclose(ours[:, :rows], theirs[:, :rows], atol=1e-6)


def unknown_custom_option(file):
    outputs, layer = small_detector(file), file.graph.operators[-1]
    options = flexbuffers.Loads(bytes(layer.customOptions)) | {"soft_sigma": 0.5}
    layer.customOptions = list(flexbuffers.Dumps(options))
    return outputs


def scales_along_the_inputs(file):
    weights = file.constant(file.codes(4, 4), scale=[0.1, 0.2, 0.3, 0.4], axis=1)
    return file("FULLY_CONNECTED", file.input(1, 4), weights, -1, options="FullyConnected")


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda f: f("RELU", f.input(4), options="LeakyRelu", alpha=0.5), "option alpha=0.5"),
        (lambda f: f("TILE", f.input(4), [2], [3]), "its input 3 is not supported"),
        (
            lambda f: f(
                "FULLY_CONNECTED", f.input(1, 4), f.normal(2, 4), -1,
                options="FullyConnected", quantSpec=[1, 2],
            ),
            "option field_6=set",
        ),
        (unknown_custom_option, "option soft_sigma=0.5"),
        (lambda f: blockwise(f, kind=1), "quantisation details of 't0'"),
        (scales_along_the_inputs, "scales along axis 1"),
        (lambda f: f("RELU", f.input(1, 4), to=f.tensor((1, 5))), "1x4, but the file states 1x5"),
    ],
)  # fmt: skip
def test_what_is_not_understood_is_refused_by_name(build, words, tmp_path):
    assert words in refusal(build, tmp_path)


def with_open_size(tmp_path, default=1):
    file = File()
    x = file.input(1, default, default, 3)
    inner = file.conv(x, 3, 4, size=3, stride=2, to=file.tensor((1, 1, 1, 4)))
    y = file("RELU", inner, to=file.tensor((1, 1, 1, 4)))
    file.graph.tensors[x].shapeSignature = [1, -1, -1, 3]
    file.graph.tensors[y].shapeSignature = [1, -1, -1, 4]
    return file.save(tmp_path / "m.tflite", y)


@pytest.mark.parametrize("default", [1, 2])
def test_an_open_size_is_chosen(default, tmp_path):
    path = with_open_size(tmp_path, default)
    x = np.random.default_rng(0).standard_normal((1, 10, 14, 3), np.float32)
    interpreter = Interpreter(str(path))
    interpreter.resize_tensor_input(0, x.shape, strict=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    expected = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    assert relative_error(evaluate(read_tflite(path, (14, 10)).graph, x)[0], expected) < 1e-5


def test_an_open_size_is_never_one_pixel(tmp_path):
    model = read_tflite(with_open_size(tmp_path))
    assert model.graph.input_shape == (1, 224, 224, 3)
    assert "1x224x224x3 is assumed" in model.notes[0]
    assert read_tflite(with_open_size(tmp_path, 2)).graph.input_shape == (1, 2, 2, 3)


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("missing", [8, 30, 60])
def test_a_file_without_its_last_bytes_is_refused(missing, labelled, tmp_path):
    file = File()
    path = file.save(tmp_path / "m.tflite", file.image(1, 8, 8, 3))
    if labelled:
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("labels.txt", "a\nb\nc")
    path.write_bytes(path.read_bytes()[:-missing])
    with pytest.raises(ModelError, match="truncated"):
        read_tflite(path)


def test_real_files_without_their_last_bytes_are_refused(shared, tmp_path):
    for source in shared("tflite").glob("*/*.tflite"):
        (tmp_path / "m.tflite").write_bytes(source.read_bytes()[:-30])
        with pytest.raises(ModelError, match="truncated"):
            read_tflite(tmp_path / "m.tflite")
