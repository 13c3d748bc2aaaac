import math
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from engine.formats.onnx import read_onnx
from engine.formats.onnx.translate import TAIL_ONLY
from tests.engine.formats.onnx.models import on, on_host, save
from tests.engine.formats.onnx.node_cases import CLAIMED, is_float32, node_cases, operator, outcome

DOCS = Path(__file__).parents[4] / "docs" / "onnx.md"


def verdicts(cases, folder, run):
    found = {case.name: outcome(case, folder, run) for case in cases}
    assert {name: text for name, text in found.items() if text.startswith("wrong")} == {}
    return Counter((is_float32(case), found[case.name] == "passed") for case in cases)


def assert_as_documented(counts):
    assert counts[True, True] >= 0.9 * (counts[True, True] + counts[True, False])
    for title, float32 in ("float32", True), ("other types", False):
        row = f"| {title} | {counts[float32, True]} | {counts[float32, False]} | 0 |"
        assert row in DOCS.read_text(encoding="utf-8")


def test_every_case_with_the_numpy_references(tmp_path):
    assert_as_documented(verdicts(node_cases(), tmp_path, on_host))


@pytest.mark.timeout(3600)
def test_cases_on_the_device(device, exhaustive, tmp_path):
    if exhaustive:
        assert_as_documented(verdicts(node_cases(), tmp_path, on(device)))
        return
    rng = random.Random(0)
    cases = {operator(case): case for case in rng.sample(node_cases(), 300) if is_float32(case)}
    assert verdicts(rng.sample(list(cases.values()), 20), tmp_path, on(device))[True, True] >= 17


def test_every_claimed_operator_has_cases_and_is_documented():
    assert CLAIMED - {operator(case) for case in node_cases()} <= {"Erfc", "GlobalLpPool"}
    assert set(re.findall(r"\w+", DOCS.read_text(encoding="utf-8"))) >= CLAIMED | TAIL_ONLY


def test_the_operators_that_have_no_cases(tmp_path):
    text = (
        "(float[1,1,2] x) => (float[1,1,2] a, float[1,1,1] b) { a = Erfc(x) b = GlobalLpPool(x) }"
    )
    erfc, norm = on_host(read_onnx(save(tmp_path, text)), np.float32([[[0.3, -0.4]]]))
    np.testing.assert_allclose(erfc, [[[math.erfc(0.3), math.erfc(-0.4)]]], rtol=1e-6)
    np.testing.assert_allclose(norm, [[[0.5]]], rtol=1e-6)
