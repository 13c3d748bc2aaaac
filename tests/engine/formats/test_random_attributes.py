"""A layer with random attributes gives what its runtime gives, or is refused for a known reason.

With --exhaustive, each generator makes several hundred models.
"""

import random
import re

import numpy as np
import pytest

from engine.errors import ModelError
from engine.formats.onnx import read_onnx
from engine.formats.openvino import read_openvino
from engine.formats.tflite import read_tflite
from engine.graph.reference import evaluate
from tests.engine.formats import random_openvino, random_tflite, tflite_files
from tests.engine.formats.onnx import random_attributes
from tests.engine.formats.onnx.models import onnx_runtime

KNOWN_REFUSALS = re.compile(
    "|".join(
        [
            # The runtime's result is arbitrary, or its own kernels disagree.
            "its fused activation 4 is not supported",
            "an axis that it removes has a negative step",
            "LiteRT (divides|computes it in|would ignore its zero point)",
            "its output must have the scale 1/256",
            "no agreed meaning",
            "its last window is all padding",
            "index -?\\d+ is out of bounds",
            "reach(es)? outside",
            "window is larger than its",
            # These are not implemented.
            "it has scales for blocks",
            "on integers",
            "its integers must be constant",
            "tf_half_pixel_for_nn",
            "auto_broadcast=pdpd",
            "use_init_val=false|reduction=mean",
            "only LRN across channels",
            "its patches must cover its input exactly",
            "with one box a prior",
        ]
    )
)


def count_agreements(attempt, exhaustive, seeds):
    """Run `attempt(seed)` for each seed. It returns False if the runtime refuses the model."""
    agreements = 0
    for seed in range(250 if exhaustive else seeds):
        try:
            agreements += attempt(seed)
        except ModelError as error:
            assert KNOWN_REFUSALS.search(str(error)), f"seed {seed}: {error}"
    return agreements


def run(graph, given):
    pairs = zip(graph.inputs, given, strict=True)
    return evaluate(
        graph, *(x if graph.type(name).quantised else np.float32(x) for name, x in pairs)
    )


def assert_same(actual, expected, seed, atol=1e-4):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape, f"seed {seed}"
        np.testing.assert_allclose(ours, theirs, 2e-4, atol, err_msg=f"seed {seed}")


@pytest.mark.parametrize("name", random_tflite.GENERATORS)
def test_tflite_against_litert(name, tmp_path, exhaustive):
    def attempt(seed):
        file = tflite_files.File(seed)
        outputs = random_tflite.GENERATORS[name](file, random.Random(seed))
        path = file.save(tmp_path / "m.tflite", outputs)
        try:
            expected = file.run_by_litert(path)
        except (RuntimeError, ValueError):
            return False
        if not expected[0].size:
            return False
        actual = run(read_tflite(path).graph, file.given)
        if name == "post_process":  # LiteRT does not write the rows that it does not fill.
            rows = np.count_nonzero(actual[2])
            assert rows >= expected[3][0] and actual[0].shape == expected[0].shape
            actual, expected = ([y[:, :rows] for y in ys[:3]] + ys[3:] for ys in (actual, expected))
        quantisation = file.graph.tensors[file.graph.outputs[0]].quantization
        assert_same(actual, expected, seed, 1.01 * quantisation.scale[0] if quantisation else 1e-4)
        return True

    assert count_agreements(attempt, exhaustive, seeds=24)


@pytest.mark.parametrize("name", random_openvino.GENERATORS)
def test_ir_against_openvino(name, tmp_path, exhaustive):
    def attempt(seed):
        build = random_openvino.Builder(seed)
        try:
            last = random_openvino.GENERATORS[name](build, random.Random(seed))
            path = build.save(tmp_path / "m.xml", last)
            expected = build.run_by_openvino(path)
        except RuntimeError:
            return False
        if not expected[0].size:
            return False
        actual = run(read_openvino(path).graph, build.given)
        if name == "detection_output":  # An image of -1 ends the rows.
            assert actual[0].shape == expected[0].shape
            rows = [*expected[0][0, 0, :, 0], -1].index(-1)
            actual, expected = (
                [y[:, :, :rows], y[:, :, rows : rows + 1, 0]] for (y,) in (actual, expected)
            )
        assert_same(actual, expected, seed)
        return True

    assert count_agreements(attempt, exhaustive, seeds=6)


@pytest.mark.parametrize("name", random_attributes.GENERATORS)
def test_onnx_against_onnx_runtime(name, tmp_path, exhaustive):
    def attempt(seed):
        build = random_attributes.Builder(seed)
        output = random_attributes.GENERATORS[name](build, random.Random(seed))
        path = build.save(tmp_path / "m.onnx", output)
        try:
            expected = list(onnx_runtime(path, *build.given).values())
        except Exception:  # ONNX Runtime's errors have no other base class.
            return False
        if not expected[0].size:
            return False
        one_step = {"quantised_pool": 1.01e-2, "quantised_softmax": 1.01 / 256}
        actual = run(read_onnx(path).graph, build.given)
        assert_same(actual, expected, seed, one_step.get(name, 1e-4))
        return True

    assert count_agreements(attempt, exhaustive, seeds=16)
