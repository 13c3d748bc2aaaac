import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import engine
from engine.errors import ModelError
from engine.formats import adjust
from engine.input_settings import IMAGENET_MEAN
from engine.vision import Source, load_sample
from tests.engine.formats.onnx import models
from tests.engine.vision.making import save

CONVNEXT = {
    "feature_extractor_type": "ConvNextFeatureExtractor", "size": 32, "crop_pct": 0.8,
    "resample": 3, "do_normalize": True, "image_mean": [0.4, 0.5, 0.6],
    "image_std": [0.2, 0.2, 0.3],
}  # fmt: skip
SQUARE = {"height": 32, "width": 32}


def saved(processor, **keys):
    return {"image_processor_type": f"{processor}ImageProcessor", **keys}


PROCESSORS = [
    (CONVNEXT, ("crop", 0.8, "bicubic", (0.4, 0.5, 0.6), (32, 32))),
    (
        {"size": {"height": 24, "width": 40}, "image_mean": 0.5, "image_std": 0.5},
        ("stretch", 1, "bilinear-antialias", (0.5,), (40, 24)),
    ),
    (
        {
            "size": {"shortest_edge": 64},
            "do_center_crop": True,
            "crop_size": {"height": 48, "width": 48},
        },
        ("crop", 0.75, "bilinear-antialias", (0.0,), (48, 48)),
    ),
    (saved("Segformer", size=32), ("stretch", 1, "bilinear-antialias", IMAGENET_MEAN, (32, 32))),
    (saved("DPT", size=32), ("stretch", 1, "bicubic", (0.5,), (32, 32))),
    (saved("PoolFormer"), ("crop", 224 / 248, "bicubic", IMAGENET_MEAN, (224, 224))),
    (saved("Levit"), ("crop", 0.875, "bicubic", IMAGENET_MEAN, (224, 224))),
    (saved("Swin2SR"), ("stretch", 1, "bilinear-antialias", (0.0,), (224, 224))),
    (
        {"image_processor": saved("Sam", size={"longest_edge": 32}, pad_size=SQUARE)},
        ("letterbox-corner", 0.875, "bilinear-antialias", IMAGENET_MEAN, (32, 32)),
    ),
]


def classifier(folder, classes):
    folder.mkdir(parents=True, exist_ok=True)
    text = f"""(float[n,3,h,w] x) => (float[n,{classes}] y) {{
        a = GlobalAveragePool(x)  b = Flatten(a)  y = MatMul(b, weight) }}"""
    weight = np.random.default_rng(0).standard_normal((3, classes), np.float32)
    return models.save(folder, text, weight=weight).rename(folder / "model.onnx")


def repository(folder, processor=CONVNEXT):
    shutil.copy(file := classifier(folder / "onnx", 3), file.with_stem("model_quantized"))
    (folder / "config.json").write_text(json.dumps({"id2label": {"0": "a", "2": "c", "1": "b"}}))
    name = "processor_config" if "image_processor" in processor else "preprocessor_config"
    (folder / f"{name}.json").write_text(json.dumps(processor))
    return folder


@pytest.mark.parametrize(("processor", "right"), PROCESSORS)
def test_a_folder_brings_its_size_preprocessing_and_labels(tmp_path, processor, right):
    model = engine.load(repository(tmp_path / "tiny", processor))
    own = model.preprocessing
    assert (own.resize, own.crop, own.filter, own.mean, model.image_shape[:2]) == right
    assert (model.name, model.head.labels) == ("tiny", ("a", "b", "c"))


def test_padding_after_the_normalisation_is_zero(tmp_path):
    processor = saved("Sam", size={"longest_edge": 32}, pad_size=SQUARE)
    model = engine.load(repository(tmp_path / "tiny", processor))
    wide = save(tmp_path / "wide.png", np.full((16, 32, 3), 255, np.uint8))
    (x,) = load_sample(model, Source(wide)).arrays(model)
    assert x[0, :, :16].min() > 2 and np.abs(x[0, :, 16:]).max() < 0.01


def test_an_unknown_processor_is_named_and_its_settings_are_assumed(tmp_path):
    model = engine.load(repository(tmp_path / "tiny", saved("Novel", size=SQUARE)))
    assert "NovelImageProcessor" in model.notes[0] and model.assumes("normalisation")


def test_a_folder_without_a_network_names_the_command(tmp_path):
    shutil.rmtree(repository(tmp_path) / "onnx")
    with pytest.raises(ModelError, match="optimum-cli export onnx --model"):
        engine.load(tmp_path)


def test_a_repository_is_fetched_once(tmp_path, monkeypatch, empty_cache):
    root = repository(tmp_path)
    names = [path.relative_to(root).as_posix() for path in root.rglob("*.*")] + ["../evil.onnx"]

    def download(repository, name, local_dir, **_):
        (local_dir / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(root / name, local_dir / name)

    about = SimpleNamespace(sha="abc", siblings=[SimpleNamespace(rfilename=n) for n in names])
    monkeypatch.setattr("huggingface_hub.model_info", lambda *_, **__: about)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    for _ in range(2):
        assert engine.load("hf:someone/tiny").head.labels == ("a", "b", "c")
    assert (root / "onnx/model_quantized.onnx").exists()
    for name in "hf:someone/tiny/absent.onnx", "hf:../up":
        with pytest.raises(ModelError, match="hf:"):
            engine.load(name)


def test_usual_labels_are_a_stated_guess_and_a_file_of_their_name_wins(tmp_path, monkeypatch):
    model = engine.load(path := classifier(tmp_path, 1001))
    assert (
        model.head.labels[:2] == ("background", "tench") and model.head.label_ids[1] == "n01440764"
    )
    assert any("labels are assumed" in note for note in model.notes)
    named = adjust(model, labels="imagenet")
    assert not any("labels are assumed" in note for note in named.notes)
    engine.save_definition(named, tmp_path / "a.toml")
    assert engine.load(tmp_path / "a.toml").head == named.head
    assert engine.load(path, labels="none").head.labels == ()
    path = classifier(tmp_path / "b", 91)
    assert (
        engine.load(path).head.labels == ()
        and engine.load(path, labels="coco91").head.labels[18] == "dog"
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "voc").write_text("\n".join(f"mine {n}" for n in range(91)))
    assert engine.load(path, labels="voc").head.labels[0] == "mine 0"
