import math
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from engine.formats.onnx import read_onnx
from engine.formats.onnx.tail import read_block
from engine.formats.onnx.translate import TAIL_ONLY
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


def verdicts(cases, folder, run):
    found = {case.name: outcome(case, folder, run) for case in cases}
    assert {name: text for name, text in found.items() if text.startswith("wrong")} == {}
    return Counter((is_float32(case), found[case.name] == "passed") for case in cases)


def assert_covered(counts):
    assert counts[True, True] >= 0.9 * (counts[True, True] + counts[True, False])


def test_every_case_with_the_numpy_references(tmp_path):
    assert_covered(verdicts(node_cases(), tmp_path, on_host))


@pytest.mark.timeout(3600)
def test_cases_on_the_device(device, exhaustive, tmp_path):
    if exhaustive:
        assert_covered(verdicts(node_cases(), tmp_path, on(device)))
        return
    rng = random.Random(0)
    cases = {operator(case): case for case in rng.sample(node_cases(), 300) if is_float32(case)}
    assert verdicts(rng.sample(list(cases.values()), 20), tmp_path, on(device))[True, True] >= 17


@pytest.mark.parametrize("name", sorted(OPERATORS.keys() - {"Cast", "CastLike", "Erfc"}))
def test_a_host_operator_against_its_cases(name):
    """Those on the element types that a tail can meet. test_tail.py has the casts."""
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
    names = {name.rpartition(".")[2] for name in CLAIMED | TAIL_ONLY}
    assert set(re.findall(r"\w+", DOCS.read_text(encoding="utf-8"))) >= names


def test_the_operators_that_have_no_cases(tmp_path):
    text = (
        "(float[1,1,2] x) => (float[1,1,2] a, float[1,1,1] b) { a = Erfc(x) b = GlobalLpPool(x) }"
    )
    erfc, norm = on_host(read_onnx(save(tmp_path, text)), np.float32([[[0.3, -0.4]]]))
    np.testing.assert_allclose(erfc, [[[math.erfc(0.3), math.erfc(-0.4)]]], rtol=1e-6)
    np.testing.assert_allclose(norm, [[[0.5]]], rtol=1e-6)
