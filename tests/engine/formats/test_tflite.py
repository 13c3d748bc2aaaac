"""TFLite files that the tests write, held to LiteRT."""

import json
import struct
import zipfile

import numpy as np
import pytest

import engine
from engine.errors import ModelError
from engine.formats import Refusal, write_onnx
from engine.graph.reference import relative_error
from tests.engine.formats.tflite_files import SHAPE, File, small_detector, written


def test_mediapipes_transposed_convolution(tmp_path, device):
    file = File()
    x, weight, options = (
        file.input(*SHAPE),
        file.normal(3, 2, 2, 4),
        struct.pack("<3i", 1, 2, 2),
    )
    y = file(
        "Convolution2DTransposeBias",
        x,
        weight,
        file.normal(3),
        to=file.tensor((1, 12, 16, 3)),
        custom=options,
    )
    path = file.save(tmp_path / "m.tflite", y)
    with engine.compile(engine.load(path), device) as network:
        assert (
            relative_error(network.run(*file.given)[0], file.run_by_litert(path, False)[0]) < 1e-5
        )


@pytest.mark.parametrize(("regular", "dtype"), [(False, "uint8"), (True, "int8")])
def test_a_quantised_detector(regular, dtype, tmp_path, device):
    file = File()
    path = file.save(tmp_path / "m.tflite", small_detector(file, regular, dtype))
    model, expected = engine.load(path), file.run_by_litert(path, False)
    assert (model.head.kind, model.head.classes, int(expected[3][0]) > 3) == ("ssd", 3, True)
    write_onnx(model, tmp_path / "m.onnx")
    for each in model, engine.load(tmp_path / "m.onnx"):
        with engine.compile(each, device) as network:
            assert [step.dtype for step in network.steps if "conv" in step.kind] == ["int8"] * 2
            count, kind = int(expected[3][0]), each.graph.type(each.graph.inputs[0])
            for given in file.given[0], kind.dequantise(file.given[0]):
                for actual, right in zip(network.run(given), expected, strict=True):
                    np.testing.assert_allclose(
                        actual[:, :count] if actual.ndim > 1 else actual,
                        right[:, :count] if right.ndim > 1 else right,
                        atol=1e-5,
                    )
            with pytest.raises(engine.Error, match=f"takes {dtype} as it is stored"):
                network.run(file.given[0].astype(np.int32))


def test_dynamic_range_runs_in_integers(tmp_path, device):
    file = File()
    weight = file.constant(file.codes(16, 3, 3, 4), scale=file.random.uniform(1, 2, 16) / 500)
    y = file(
        "CONV_2D",
        file.input(2, 6, 8, 4),
        weight,
        file.normal(16),
        options="Conv2D",
        strideH=1,
        strideW=1,
    )
    units = file.constant(file.codes(5, 16), scale=0.01)
    y = file(
        "FULLY_CONNECTED", y, units, -1, options="FullyConnected", asymmetricQuantizeInputs=True
    )
    path = file.save(tmp_path / "m.tflite", y)
    with engine.compile(engine.load(path), device) as network:
        assert sum(step.task.integer for step in network.steps) == 2
        assert relative_error(network.run(*file.given)[0], file.run_by_litert(path)[0]) < 5e-3


def classifier(tmp_path):
    file = File()
    return file.save(
        tmp_path / "m.tflite", file("MEAN", file.image(1, 8, 8, 3), [1, 2], options="Reducer")
    )


@pytest.mark.parametrize("text", ["a\nb\nc é\n", "\ufeffa\r\nb\r\nc é"])
def test_labels_come_from_the_archive_at_its_end(text, tmp_path):
    with zipfile.ZipFile(path := classifier(tmp_path), "a") as archive:
        archive.writestr("labels.txt", text)
    assert engine.load(path).head.labels == ("a", "b", "c é")


def test_ultralytics_metadata(tmp_path):
    with zipfile.ZipFile(path := classifier(tmp_path), "a") as archive:
        archive.writestr(
            "metadata.json", json.dumps({"task": "classify", "names": dict(enumerate("xyz"))})
        )
    model = engine.load(path)
    assert (model.head.kind, model.head.labels, model.states("head")) == (
        "classify",
        ("x", "y", "z"),
        True,
    )


def test_one_message_lists_all_that_is_unsupported(tmp_path):
    _, path = written(
        lambda f, x: f("Mystery", f("CUMSUM", f("RELU", f("CUMSUM", x, [1])), [1])), tmp_path
    )
    with pytest.raises(
        Refusal, match=r"(?s)2 problems.*CUMSUM \(2 layers.*Mystery \(1 layer"
    ) as caught:
        engine.load(path)
    assert [layer.kind for layer in caught.value.listing if layer.problem] == [
        "CUMSUM",
        "CUMSUM",
        "Mystery",
    ]


@pytest.mark.parametrize(
    ("kind", "named"), [("edgetpu-custom-op", "Edge TPU"), ("ethos-u", "Ethos-U")]
)
def test_a_file_for_an_accelerator_is_named(kind, named, tmp_path):
    with pytest.raises(ModelError, match=f"compiled for .*{named}"):
        engine.load(written(lambda f, x: f(kind, x), tmp_path)[1])


def test_a_damaged_file_is_refused_or_runs(tmp_path, exhaustive):
    file, random = File(), np.random.default_rng(0)
    path = file.save(tmp_path / "m.tflite", small_detector(file))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "a\nb\nc")
    whole_file, refused = path.read_bytes(), 0
    for turn in range(5000 if exhaustive else 400):
        data = bytearray(whole_file)
        at = int(random.integers(len(data) // 4)) * 4
        if turn % 4 == 0:
            del data[at:]
        else:
            word = [
                random.bytes(4),
                struct.pack("<i", random.integers(-3, 70)),
                b"\xff\xff\xff\x7f",
            ]
            data[at : at + 4] = word[turn % 4 - 1]
        path.write_bytes(data)
        try:
            engine.load(path)
        except ModelError as error:
            refused += 1
            assert len(str(error)) < 3000
    assert refused > 100
