import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import engine
from app.main import main

PICTURES = sorted(Path(engine.__file__).parent.glob("examples/shapes/*.jpg"))


@pytest.fixture(scope="module")
def network(device):
    with engine.compile(engine.load("shapes"), device, pixels=True) as network:
        yield network


def test_it_gives_what_the_command_prints(network, capsys):
    flags = "--json", "--threshold", "0.4", "--device", network.device.key
    assert main(["run", "shapes", *map(str, PICTURES), *flags]) == 0
    results = [result.as_dict() for result in engine.predict(network, PICTURES, threshold=0.4)]
    assert results == json.loads(capsys.readouterr().out) and results[0]["detections"]


@pytest.mark.parametrize("options", [{}, {"batch": 2}])
def test_an_array_is_taken_like_its_file_by_any_network(network, options):
    (filed,) = engine.predict(network, PICTURES[0])
    with engine.compile(network.model, network.device, **options) as other:
        (given,) = engine.predict(other, np.asarray(Image.open(PICTURES[0])))
    ours, theirs = (result.as_dict()["detections"] for result in (given, filed))
    assert [found["label"] for found in ours] == [found["label"] for found in theirs] != []
    np.testing.assert_allclose([f["box"] for f in ours], [f["box"] for f in theirs], atol=0.1)


def test_a_bad_file_costs_one_result(network, tmp_path):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "b.jpg").write_bytes(PICTURES[0].read_bytes())
    bad, good = (result.as_dict() for result in engine.predict(network, tmp_path))
    assert "empty" in bad["error"] and good["detections"]


@pytest.mark.parametrize(
    "given", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), [np.zeros((8, 8), np.uint8)], [3]]
)
def test_other_arrays_are_refused_at_once(network, given):
    with pytest.raises(engine.Error, match=r"RGB uint8|RGB arrays"):
        engine.predict(network, given)
