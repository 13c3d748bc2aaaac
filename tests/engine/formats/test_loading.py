import io
import zipfile
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import engine
from engine.errors import ModelError
from engine.formats.discovery.sorting import Sorted, sort_paths
from engine.formats.settings import adjust
from engine.input_settings import Preprocessing
from engine.vision.heads.classify import CLASSIFY as CLASSIFY_HEAD
from tests.engine.formats.darknet_files import write_cfg, write_weights
from tests.engine.formats.definitions import write_definition, write_flat

DENSE = '{ type = "dense", units = 108 }'
CLASSIFY = 'head = "classify"'


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"0")
    return content.getvalue()


def write_onnx(folder, body, output="float[1,3] y", kind="float", channels=3):
    text = f'<ir_version: 8, opset_import: ["": 17]> g ({kind}[1,{channels},8,8] x) => ({output})'
    onnx.save(onnx.parser.parse_model(f"{text} {{ {body} }}"), folder / "net.onnx")
    return folder / "net.onnx"


POOLED = "f = Cast<to=1>(x) p = GlobalAveragePool(f) y = Flatten(p)"


def test_files_of_the_models_name_are_found(tmp_path):
    path = write_definition(tmp_path, output=CLASSIFY)
    write_flat(tmp_path / "another.bin")
    weights = write_flat(tmp_path / "net.BIN")
    (tmp_path / "net.txt").write_text("a\nb\nc")
    (tmp_path / "labels.txt").write_text("x\ny\nz")
    for source in path, weights, tmp_path:
        model = engine.load(source, preset="0-1")
        assert (model.files.weights, model.head.labels, model.notes) == (
            (weights,),
            tuple("abc"),
            (),
        )


def test_the_only_files_that_fit_are_found(tmp_path):
    path = write_definition(tmp_path, output=CLASSIFY)
    write_flat(tmp_path / "half.bin", dtype="<f2")
    write_flat(tmp_path / "best.bin")
    (tmp_path / "voc.names").write_text("x\ny")
    (tmp_path / "notes.txt").write_text("buy\nsome\nmilk")
    (tmp_path / "data.yaml").write_text("names: [a, b, c]")
    model = engine.load(path)
    assert model.head.labels == tuple("abc") and "best.bin" in model.notes[0]


def test_nothing_is_taken_when_several_files_fit(tmp_path):
    path = write_definition(tmp_path, output=CLASSIFY)
    for name in "abc", "xyz":
        write_flat(tmp_path / f"{name}.bin")
        (tmp_path / f"{name}.names").write_text("\n".join(name))
    model = engine.load(path)
    assert model.timing_only and not model.head.labels
    assert "abc.bin, xyz.bin" in model.notes[0] and "abc.names, xyz.names" in model.notes[1]


def test_another_models_weights_are_left_alone(tmp_path):
    write_definition(tmp_path, name="other")
    write_flat(tmp_path / "other.bin")
    assert engine.load(write_definition(tmp_path)).timing_only


def test_named_weights_that_are_missing_are_not_replaced(tmp_path):
    write_flat(tmp_path / "net.bin")
    with pytest.raises(ModelError, match=r"gone\.bin does not exist"):
        engine.load(write_definition(tmp_path, top='weights = "gone.bin"'))
    assert not engine.load(tmp_path / "net.toml", tmp_path / "net.bin").timing_only


def test_darknet_weights_find_their_cfg(tmp_path):
    cfg = write_cfg(tmp_path, "[conv]")
    weights = write_weights(cfg, np.ones(4)).rename(tmp_path / "net_final.weights")
    assert engine.load(weights).files.network == cfg
    cfg.unlink()
    with pytest.raises(ModelError, match=r"weights alone.*its \.cfg"):
        engine.load(weights)


def test_an_onnx_head_without_evidence_waits_until_it_is_named(tmp_path):
    path = write_onnx(tmp_path, POOLED)
    unnamed, named = engine.load(path), engine.load(path, head="classify")
    assert "--head classify" in unnamed.notes[0] and unnamed.preprocessing == Preprocessing()
    assert named.notes == adjust(unnamed, head="classify").notes
    (assumed,) = named.notes
    assert "a default is assumed" in assumed
    assert not adjust(named, preset="imagenet", resize="crop").notes
    assert named.preprocessing == CLASSIFY_HEAD.preprocessing


def test_a_note_never_describes_preprocessing_that_was_replaced(tmp_path):
    path = write_onnx(tmp_path, POOLED)
    assert "crop, ImageNet" in engine.load(path, head="classify").notes[0]
    (assumed,) = engine.load(path, head="classify", resize="stretch").notes
    assert "ImageNet" in assumed and "crop" not in assumed


def test_a_folder_is_not_taken_for_weights(tmp_path):
    with pytest.raises(ModelError, match="is a folder"):
        engine.load("shapes", weights=tmp_path)


def test_flags_win_over_what_a_head_brings(tmp_path):
    model = engine.load(write_onnx(tmp_path, POOLED), head="classify", mean=0.5, resize="stretch")
    assert (model.preprocessing.mean, model.preprocessing.resize) == ((0.5,), "stretch")
    assert model.preprocessing.std == CLASSIFY_HEAD.preprocessing.std


def test_grey_and_byte_inputs_get_no_imagenet_mean(tmp_path):
    grey = engine.load(write_onnx(tmp_path, POOLED, "float[1,1] y", channels=1), head="classify")
    assert (grey.preprocessing.channels, grey.preprocessing.mean) == ("gray", (0,))
    of_bytes = engine.load(write_onnx(tmp_path, POOLED, kind="uint8")).preprocessing
    assert (of_bytes.scale, of_bytes.mean, of_bytes.std) == ((1,), (0,), (1,))


def test_a_head_brings_its_preprocessing_whatever_came_before(tmp_path):
    model = engine.load(write_onnx(tmp_path, POOLED), head="raw", scale=1)
    assert adjust(model, head="classify").preprocessing == CLASSIFY_HEAD.preprocessing


@pytest.mark.parametrize(
    ("values", "black", "white"),
    [("NominalRange_0_255", 0, 255), ("Normalized_0_1", 0, 1), ("normalized_1_1", -1, 1)],
)
def test_onnx_image_metadata_outlives_every_head(tmp_path, values, black, white):
    proto = onnx.load(path := write_onnx(tmp_path, POOLED))
    said = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": values}
    onnx.helper.set_model_props(proto, said)
    onnx.save(proto, path)
    for head in None, "raw", "classify":
        used = engine.load(path, head=head).preprocessing
        ends = (np.array([0, 255]) * used.scale - used.mean) / used.std
        assert (used.channels, *ends) == ("bgr", black, white)


@pytest.mark.parametrize("setting", [{"input_size": "64x64"}, {"input_size": 64}, {"std": "1/2"}])
def test_a_setting_of_the_wrong_kind_is_refused(setting):
    with pytest.raises(ModelError, match=repr(*setting.values())):
        engine.load("shapes", **setting)


@pytest.mark.parametrize("stated", [CLASSIFY, ""])
@pytest.mark.parametrize("head", ["classify", "raw"])
def test_a_definitions_preprocessing_outlives_these_heads(tmp_path, stated, head):
    path = write_definition(tmp_path, source="mean = 0.25", output=stated)
    model = engine.load(path, head=head)
    assert (model.head.kind, model.preprocessing.mean) == (head, (0.25,))


def test_a_yolov1_head_takes_its_class_count_from_the_labels(tmp_path):
    path = write_definition(tmp_path, DENSE)
    assert engine.load(path, head="yolov1", labels=["a", "b"]).head.cells.classes == 2
    path = write_definition(tmp_path, DENSE, output='head = "yolov1"\nclasses = 7')
    with pytest.raises(ModelError, match="7 classes"):
        engine.load(path, labels=["a", "b"])


def test_adjusting_keeps_the_graph_and_checks_the_result():
    model = engine.load("shapes")
    assert adjust(adjust(model, head="raw"), head="yolov1").head == model.head
    assert adjust(model, channels="bgr").graph is model.graph
    with pytest.raises(ModelError, match="yolov8 head does not fit"):
        adjust(model, head="yolov8")
    with pytest.raises(TypeError, match="colour"):
        adjust(model, colour="red")


def test_all_problems_are_listed_at_once(tmp_path):
    path, weights = write_definition(tmp_path, output=CLASSIFY), tmp_path / "short.bin"
    weights.write_bytes(bytes(100))
    with pytest.raises(ModelError) as refusal:
        engine.load(path, weights, labels=["a", "b"], mean=[1, 2], resize="fit")
    for words in "4 problems", "100 bytes", "2 labels", "mean has 2", "'fit'":
        assert words in str(refusal.value)


def test_labels_are_checked_even_if_operators_are_missing(tmp_path):
    path = write_onnx(tmp_path, "a = Det(x) b = Det(a) y = Det(b)")
    with pytest.raises(ModelError, match=r"(?s)Det \(3 layers.*4 labels"):
        engine.load(path, labels=list("abcd"))


def test_an_onnx_model_takes_no_weights(tmp_path):
    with pytest.raises(ModelError, match="takes no weight file"):
        engine.load(write_onnx(tmp_path, POOLED), write_flat(tmp_path / "w.bin"))


@pytest.mark.parametrize("size", [(0, 8), (8, -1), (10**6, 10**6)])
def test_impossible_input_sizes(tmp_path, size):
    with pytest.raises(ModelError, match=r"empty|limit"):
        engine.load(write_definition(tmp_path), input_size=size)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html>\n<html lang='en'>", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:1c44\n", "Git LFS pointer"),
        (zipped("archive/data.pkl"), "PyTorch checkpoint"),
        (b"\x89HDF\r\n\x1a\n", "TensorFlow"),
        (b"7767517\r\n75 83\r\nInput data 0 1 data", "an ncnn model"),
        (b"\x14\0\0\0ORTM\0\0", "ONNX Runtime's own format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("suffix", [".onnx", ".cfg", ".toml", ".weights", ".bin", ".safetensors"])
def test_a_file_is_named_by_its_content(tmp_path, suffix, content, words):
    path = tmp_path / f"file{suffix}"
    path.write_bytes(content)
    owner = write_cfg(tmp_path, "[conv]") if suffix == ".weights" else write_definition(tmp_path)
    for arguments in [path], [owner, path]:
        with pytest.raises(ModelError, match=words):
            engine.load(*arguments)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.pt", "PyTorch.*onnx.*flat .bin"),
        ("a.pb", "TensorFlow.*tf2onnx"),
        ("a.DLC", "SNPE.*ONNX"),
        ("a.param", "ncnn.*ONNX"),
        ("a.caffemodel", "Caffe.*ONNX"),
        ("deploy.prototxt", "Caffe.*ONNX"),
        ("a.mnn", "MNN.*ONNX"),
        ("a.ort", "ONNX Runtime's own format.*ONNX file"),
        ("saved/model.ncnn.param", "ncnn.*ONNX"),
        ("saved/saved_model.pb", "TensorFlow"),
        ("a.docx", "is not a model"),
    ],
)
def test_other_frameworks_are_named_with_the_way_out(tmp_path, name, words):
    (tmp_path / "saved").mkdir()
    (tmp_path / name).write_bytes(b"\1\2\3\4")
    path = tmp_path / Path(name).parts[0]
    with pytest.raises(ModelError, match=words):
        engine.load(path)


def test_a_mistyped_example():
    with pytest.raises(ModelError, match="Did you mean 'resnet18'"):
        engine.load("resnet-18")


def test_a_folder_may_have_an_examples_name(tmp_path, monkeypatch):
    (tmp_path / "shapes").mkdir()
    write_definition(tmp_path / "shapes")
    monkeypatch.chdir(tmp_path)
    assert (engine.load("shapes").name, engine.load("./shapes").name) == ("shapes", "net")


def test_a_text_file_past_the_limit(tmp_path):
    with (tmp_path / "net.cfg").open("wb") as file:
        file.truncate(2**24 + 1)
    with pytest.raises(ModelError, match="the limit for a text file"):
        engine.load(tmp_path / "net.cfg")


def test_sorting(tmp_path):
    texts = {
        "a.JPG": "", "clip.mp4": "x", "x.npy": "x", "list.txt": "a.JPG", "labels.txt": "cat\ndog",
        "classes.json": '["a"]', "run.json": '{"format": 1, "latency_ms": {}}', "net.onnx": "x",
        "net.onnx.data": "x", "net.toml": "x", "net.weights": "x", "best.pt": "x", "a.docx": "x",
        "model/net.cfg": "x", "photos/a.png": "x",
    }  # fmt: skip
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def paths(*names):
        return tuple(tmp_path / name for name in names)

    found = sort_paths([*paths(*(name.split("/")[0] for name in texts), "gone.jpg"), "shapes"])
    assert found == Sorted(
        models=(*paths("net.toml", "net.onnx", "model/net.cfg"), Path("shapes")),
        weights=paths("net.weights"),
        labels=paths("labels.txt", "classes.json"),
        inputs=paths("a.JPG", "clip.mp4", "x.npy", "list.txt", "photos"),
        reports=paths("run.json"),
        problems=found.problems,
    )
    for problem, words in zip(found.problems, ["PyTorch", "a.docx", "does not exist"], strict=True):
        assert words in problem
