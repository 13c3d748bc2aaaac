import math
import random
import re
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pytest

from engine.formats.onnx import read_onnx
from engine.formats.onnx.tail import HOST_ONLY, read_block
from engine.graph.host.tail import OPERATORS
from tests.engine.formats.onnx.models import on, on_host, save
from tests.engine.formats.onnx.node_cases import (
    CLAIMED,
    array,
    is_float32,
    node_cases,
    operator,
    outcome,
)

DOCS = Path(__file__).parents[4] / "docs" / "onnx.md"


# The cases on float32 data that are refused: a pattern for their names, and words of the reason.
KNOWN_REFUSALS = {
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "no agreed meaning",
    "batchnorm_*_training_mode": "only its first output",
    "constant_pad_to_empty": "would be empty",
    "gemm_linear_empty_*": "is empty",
    "gridsample_volumetric_*": "only 2-D images",
    "logsoftmax_empty_input": "is empty",
    "lstm_with_peepholes": "peepholes are not supported",
    "maxpool_with_argmax_*": "only its first output",
    "reduce_*_empty_set*": "is empty",
    "reshape_allowzero_reordered": "is empty",
    "resize_tf_crop_and_resize*": "'tf_crop_and_resize' is not supported",
    "roialign_mode_max": "'max' is not supported",
    "scatternd_mean": "'mean' is not supported",
    "shape_clip_end_negative": "would be empty",
    "shape_start_greater_than_end": "would be empty",
    "slice_start_out_of_bounds": "would be empty",
    "split_zero_size_splits_*": "is empty",
    "training_dropout*": "training mode",
}


def known_refusal(case):
    """Return words of the reason why a case is refused, or None if it should pass."""
    if "zero_ratio" in case.name:  # Dropout with a ratio of 0 is the same in training.
        return None
    name = case.name.removeprefix("test_")
    return next((words for key, words in KNOWN_REFUSALS.items() if fnmatchcase(name, key)), None)


def assert_outcomes(cases, folder, run):
    """No case may be wrong. One on float32 data passes, unless it is a known refusal."""
    unexpected = {}
    for case in cases:
        found = outcome(case, folder, run)
        if not is_float32(case):
            is_expected = not found.startswith("wrong")
        elif words := known_refusal(case):
            is_expected = found.startswith("refused") and words in found
        else:
            is_expected = found == "passed"
        if not is_expected:
            unexpected[case.name] = found
    assert unexpected == {}


def test_every_case_with_the_numpy_references(tmp_path):
    assert_outcomes(node_cases(), tmp_path, on_host)


@pytest.mark.timeout(3600)
def test_cases_on_the_device(device, exhaustive, tmp_path):
    cases = node_cases()
    if not exhaustive:
        rng = random.Random(0)
        one_each = {operator(case): case for case in rng.sample(cases, 300) if is_float32(case)}
        cases = rng.sample(list(one_each.values()), 20)
    assert_outcomes(cases, tmp_path, on(device))


@pytest.mark.parametrize("name", sorted(OPERATORS.keys() - {"Cast", "CastLike", "Erfc", "Resize"}))
def test_a_host_operator_against_its_cases(name):
    """Those on the element types that a tail can meet. test_tail.py has the casts and Resize."""
    usual = {
        "float32",
        "bool",
        *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)),
    }
    checked = 0
    for case in node_cases({name}):
        given, expected = case.data_sets[0]
        if any(isinstance(x, list) or x is None for x in given):
            continue
        given, expected = [*map(array, given)], [*map(array, expected)]
        if {x.dtype.name for x in given + expected} <= usual and "training" not in case.name:
            block = read_block(case.model.graph, case.model.opset_import[0].version)
            with np.errstate(all="ignore"):
                actual = block.run(
                    dict(zip((x.name for x in case.model.graph.input), given, strict=True))
                )
            for ours, theirs in zip(actual, expected, strict=True):
                assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), case.name
                np.testing.assert_allclose(ours, theirs, case.rtol, 1e-6, err_msg=case.name)
            checked += 1
    assert checked


def test_every_claimed_operator_has_cases_and_is_documented():
    """test_quantised.py holds ONNX Runtime's own operators to that runtime."""
    standard = {name for name in CLAIMED if "." not in name}
    assert standard - {operator(case) for case in node_cases()} <= {"Erfc", "GlobalLpPool"}
    names = {name.rpartition(".")[2] for name in CLAIMED | HOST_ONLY}
    assert set(re.findall(r"\w+", DOCS.read_text(encoding="utf-8"))) >= names


def test_the_operators_that_have_no_cases(tmp_path):
    text = (
        "(float[1,1,2] x) => (float[1,1,2] a, float[1,1,1] b) { a = Erfc(x) b = GlobalLpPool(x) }"
    )
    erfc, norm = on_host(read_onnx(save(tmp_path, text)), np.float32([[[0.3, -0.4]]]))
    np.testing.assert_allclose(erfc, [[[math.erfc(0.3), math.erfc(-0.4)]]], rtol=1e-6)
    np.testing.assert_allclose(norm, [[[0.5]]], rtol=1e-6)
