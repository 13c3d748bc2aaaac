"""MediaPipe's `.task` files."""

import io
import zipfile

import pytest

import engine
from engine.formats import bundles, sort_paths
from tests.engine.formats.tflite_files import written


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def test_a_bundle_opens_as_its_detector_and_names_the_others(shared, tmp_path):
    detector, mesh = (
        next(shared(f"tflite/{name}").glob("*.tflite")).read_bytes()
        for name in ("blazeface-short", "face-mesh")
    )
    inner = zipped({"face_landmarks_detector.tflite": mesh, "face_detector.tflite": detector})
    path = tmp_path / "faces.task"
    # MediaPipe pads the front of a bundle to align its members.
    path.write_bytes(b"\0\0" + zipped({"face_landmarker.task": inner, "geometry.binarypb": b"x"}))
    model = engine.load(path)
    assert model.head.kind == "anchors" and path in model.files.paths
    assert "also holds faces.task/face_landmarks_detector.tflite" in " ".join(model.notes)
    member = path / "face_landmarks_detector.tflite"
    assert sort_paths([path, member]).models == (path, member)
    engine.save_definition(engine.load(member), tmp_path / "mesh.toml")
    assert "faces.task/face_landmarks_detector.tflite" in (tmp_path / "mesh.toml").read_text()
    assert engine.load(tmp_path / "mesh.toml").head.kind == "landmarks"
    with pytest.raises(engine.Error, match=r"holds no hand\.tflite\. It has face_landmarks"):
        engine.load(path / "hand.tflite")


def test_a_members_name_leads_nowhere_but_to_the_cache(tmp_path):
    _, file = written(lambda file, x: [file("RELU", x)], tmp_path)
    path = tmp_path / "in" / "one.task"
    path.parent.mkdir()
    path.write_bytes(zipped({"../../escaped.tflite": file.read_bytes()}))
    network = engine.load(path).files.network
    assert network.name == "escaped.tflite" and network.parent.parent.name == "bundles"
    assert network.read_bytes() == file.read_bytes()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (zipped({"notes.txt": b"a"}), "holds no .tflite model"),
        (zipped({"a.tflite": b"a" * 200})[:150], "not a whole MediaPipe bundle"),
        (zipped({"a.tflite": b"a" * 200}), "a.tflite"),
        (zipped({"a.tflite": b"a" * 2000}), "is over 1 GiB"),
        (b"", "empty"),
    ],
    ids=["no model", "cut", "bad model", "large", "empty"],
)
def test_a_bad_bundle_is_refused(data, message, tmp_path, monkeypatch):
    monkeypatch.setattr(bundles, "_MAX_BYTES", 1000)
    (tmp_path / "bad.task").write_bytes(data)
    with pytest.raises(engine.Error, match=message):
        engine.load(tmp_path / "bad.task")
