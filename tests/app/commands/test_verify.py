from pathlib import Path

from engine.examples import EXAMPLES
from tests.engine.checking.networks import plant

PICTURES = EXAMPLES["shapes"].samples[:2]


def test_right_kernels_pass_and_an_unreadable_input_is_still_a_failure(layerscope):
    outcome = layerscope("verify", "shapes", *PICTURES)
    assert outcome.status == 0 and "on 2 inputs" in outcome.out and "Passed." in outcome.out
    outcome = layerscope("verify", "shapes", PICTURES[0], "absent.jpg")
    assert outcome.status == 1 and "absent.jpg" in outcome.err
    assert layerscope("verify", "shapes", "absent.jpg").status == 2


def test_a_wrong_kernel_fails_with_its_step_and_the_lost_boxes(layerscope, monkeypatch):
    plant(monkeypatch, "pool", "at_least(v, total)", "at_least(0.0f * v, total)")
    outcome = layerscope("verify", "shapes", PICTURES[0], "--chart", "errors.png")
    assert outcome.status == 1 and "the answer differs: loses" in outcome.out
    assert "The first step that goes wrong is step 4, stem.2" in outcome.out
    assert Path("errors.png").read_bytes().startswith(b"\x89PNG")
