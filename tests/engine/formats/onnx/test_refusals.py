import random

import numpy as np
import onnx
import pytest

import engine
from engine.errors import ModelError
from engine.formats.onnx import read_onnx
from engine.formats.problems import Refusal
from engine.graph.reference import evaluate
from tests.engine.formats.onnx.models import parse, save
from tests.engine.formats.onnx.random_graphs import save_random_graph

RELU = "(float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Relu(x) }"


def save_with_side_file(path, text, location="net.data", **weights):
    proto = parse(text, **weights)
    onnx.save(proto, path, save_as_external_data=True, location="net.data", size_threshold=0)
    proto.graph.initializer[0].external_data[0].value = location
    path.write_bytes(proto.SerializeToString())
    return path


def test_every_problem_is_listed_at_once(tmp_path):
    text = """(float[1,3,4,4,4,4] x) => (float[1,10] y) {
        volume = Conv(x, k)
        a = Tan(volume)
        b = Tan(a)
        shape = Shape(b)
        folded_later = Equal(shape, shape)
        y = vendor.Magic(b, w, folded_later)
        k = Constant<value=float[1,3,1,1,1,1] {1, 2, 3}>()
    }"""
    path = save_with_side_file(tmp_path / "net.onnx", text, w=(4,))
    (tmp_path / "net.data").unlink()
    with pytest.raises(engine.Error) as caught:
        engine.load(path, labels=["one", "two", "three"])
    side, conv, tan, magic, labels = str(caught.value).splitlines()[1:]
    assert "net.data is missing" in side
    assert "Conv (1 layer, 'volume'): only 1-D, 2-D and 3-D" in conv
    assert "Tan (2 layers, first 'a')" in tan
    assert "vendor.Magic (1 layer" in magic
    assert "3 labels" in labels


@pytest.mark.parametrize("how", ["relative", "absolute", "link"])
def test_a_side_file_outside_the_folder_is_not_read(tmp_path, how):
    (folder := tmp_path / "model").mkdir()
    (outside := tmp_path / "outside.data").write_bytes(bytes(4))
    (folder / "link").symlink_to(outside)
    location = {"relative": "../outside.data", "absolute": str(outside), "link": "link"}[how]
    text = "(float[1] x) => (float[1] y) { y = Add(x, w) }"
    with pytest.raises(Refusal, match="outside the model's folder"):
        read_onnx(save_with_side_file(folder / "net.onnx", text, location, w=(1,)))


def test_truncated_files_are_named(tmp_path):
    text = "(float[64] x) => (float[64] y) { y = Add(x, w) }"
    path = save_with_side_file(tmp_path / "side.onnx", text, w=(64,))
    (tmp_path / "net.data").write_bytes(bytes(100))
    with pytest.raises(Refusal, match=r"net\.data is truncated"):
        read_onnx(path)
    path = save(tmp_path, text, w=(64,))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ModelError, match="truncated download"):
        read_onnx(path)


@pytest.mark.parametrize("opset", [6, 99])
def test_an_opset_out_of_range(tmp_path, opset):
    with pytest.raises(ModelError, match=f"opset {opset}, and opsets 7 to"):
        read_onnx(save(tmp_path, RELU, opset=opset))


def test_an_assumed_size_that_does_not_fit_is_named(tmp_path):
    text = "(float[n,3,h,w] x) => (float[n,2] y) { flat = Flatten(x) y = Gemm(flat, k) }"
    with pytest.raises(Refusal, match=r"(?s)take 12 inputs.*224x224 is assumed"):
        read_onnx(save(tmp_path, text, k=(12, 2)))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Expand(x, huge)", "the limit is"),
        ("c = ConstantOfShape(huge) \n y = Add(x, c)", "a model may make"),
        ("y = Add(x, nowhere)", "makes the tensor 'nowhere'"),
        ("y = Relu(z) \n z = Relu(y)", "cycle"),
        ("y = Cast<to=17>(x)", "it makes float8"),
        ("y = Reshape(x, huge)", "cannot be reshaped"),
        ("y = Softmax<axis=5>(x)", "axis 5 does not fit"),
        ('y = LeakyRelu<alpha="1); evil(">(x)', "not valid"),
    ],
)
def test_malformed_and_oversized_graphs(tmp_path, body, message):
    text = f"(float[1,1] x) => (float[?,?] y) {{ {body} }}"
    with pytest.raises(ModelError, match=message):
        read_onnx(save(tmp_path, text, huge=[10**6, 10**6]))


def test_integer_arithmetic_is_not_done_in_floats(tmp_path):
    model = read_onnx(
        save(tmp_path, "(int32[2] x) => (int32[2] y) { y = Div(x, w) }", w=np.int32(2))
    )
    assert evaluate(model.graph, np.float32([7, -7]))[0].tolist() == [3, -3]
    assert "The host, not the device" in model.notes[0]


def test_many_large_constants_are_refused_before_they_are_made(tmp_path):
    lines = " ".join(f"c{n} = ConstantOfShape(side) x{n + 1} = Add(x{n}, c{n})" for n in range(12))
    path = save(
        tmp_path, f"(float[1] x0) => (float[] x12) {{ {lines} }}", side=np.array([16000] * 2)
    )
    with pytest.raises(Refusal, match="256,000,000 constants"):
        read_onnx(path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_damaged_files_raise_only_our_errors(tmp_path, exhaustive):
    rng, refused, path = random.Random(0), 0, tmp_path / "damaged.onnx"
    for seed in range(400 if exhaustive else 20):
        whole = save_random_graph(tmp_path, seed).read_bytes()
        for _ in range(40):
            data = bytearray(whole)
            for _ in range(rng.randint(1, 3)):
                data[rng.randrange(-100, min(len(data), 600))] = rng.choice(
                    [0, 1, 2, 255, rng.randrange(256)]
                )
            path.write_bytes(data)
            try:
                read_onnx(path)
            except ModelError:
                refused += 1
    assert refused > 400
