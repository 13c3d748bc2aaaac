"""64-bit Arm PoCL under qemu, as a board. It shows that results are right, never how fast.

It needs --exhaustive, and Debian's mmdebstrap, qemu-user-static and binutils-aarch64-linux-gnu.
"""

import pytest

import engine
from engine.devices import select, survey
from engine.examples import EXAMPLES
from tests import arm
from tests.boards import HOST, serving

pytestmark = pytest.mark.posix("qemu and sshd")


@pytest.fixture
def arm_board(exhaustive, monkeypatch, tmp_path):
    if not exhaustive:
        pytest.skip("only with --exhaustive")
    monkeypatch.setenv("LAYERSCOPE_KERNEL_SECONDS", "600")
    (tmp_path / "cache").symlink_to(arm.folder("cache"), target_is_directory=True)
    python = str(arm.launcher("python", arm.root() / "usr/bin/python3"))
    with serving(tmp_path, monkeypatch, arm.POCL, python):
        yield select(host=HOST)


@pytest.mark.timeout(3 * 3600)
@pytest.mark.parametrize("name", ["shapes", "tflite/mobilenet-v1-uint8", "darknet/yolo-fastest"])
def test_models_agree_with_their_references(name, arm_board, shared):
    assert survey(HOST).system.endswith("aarch64")
    own = name in EXAMPLES
    photo = EXAMPLES[name].samples[0] if own else shared("photos/dog.jpg")
    with engine.compile(engine.load(name if own else shared(name)), arm_board) as network:
        verdict = engine.verify(network, photo)
        assert verdict.passed, verdict.sentences()
        assert ("int8" in name) == any(step.dtype == "int8" for step in network.steps)
        record = next(engine.predict(network, photo)).as_dict()
        assert record.get("detections") or record["classes"]
