"""Models that are not one picture in and one tensor out can still be profiled and verified."""

import onnx
import pytest

import engine
from engine.reports import read_report, write_report

GRAPHS = {
    "no kernel": "(float[1, 4] x) => (float[1, 4] y) { y = Identity(x) }",
    "two inputs": "(float[1, 4] a, float[4] b) => (float[1, 4] y) { y = Add(a, b) }",
    "a vector": "(float[4] x) => (float[4] y) { y = Relu(x) }",
    "a fixed batch": "(float[3, 1, 2, 2] x) => (float[3, 1, 2, 2] y) { y = Relu(x) }",
    "a host tail": """(float[1, 4] x) => (float[1, 2] top, int64[1, 2] places) <int64[1] k = {2}> {
        positive = Relu(x)
        top, places = TopK(positive, k)
    }""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_it_is_profiled_reported_and_verified(device, tmp_path, name):
    text = f'<ir_version: 8, opset_import: ["": 13]> odd {GRAPHS[name]}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "odd.onnx")
    with engine.compile(engine.load(tmp_path / "odd.onnx", head="raw"), device) as network:
        found = engine.profile(network, runs=2, limits=False)
        verdict = engine.verify(network)
    assert verdict.passed and len(verdict.table().rows) == len(found.layers)
    assert found.options.batch == (3 if name == "a fixed batch" else 1)
    assert (found.stages.tail_ms > 0) == (name == "a host tail")
    for report in "a.json", "a.csv", "a.html":
        write_report(found, tmp_path / report)
    assert read_report(tmp_path / "a.json") == found
