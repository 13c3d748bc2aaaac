import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.errors import ModelError, OutputError
from engine.formats.definition import save_definition
from engine.formats.settings import adjust
from engine.graph.reference import evaluate, relative_error
from engine.input_settings import Preprocessing
from engine.output_settings import Cells
from tests.engine.formats.darknet_files import write_cfg
from tests.engine.formats.definitions import SMALL, write_definition, write_flat

X = np.random.default_rng(0).normal(size=(1, 4, 7, 9)).astype(np.float32)


def run(folder, layers, **options):
    model = engine.load(write_definition(folder, layers, shape=X.shape[1:], **options))
    return evaluate(model.graph, X)


@pytest.mark.parametrize(
    ("keys", "module"),
    [
        ('"conv2d", filters = 6, kernel = 3', "Conv2d(4, 6, 3)"),
        (
            '"conv2d", filters = 6, kernel = [3, 2], stride = [2, 1], padding = [1, 2], '
            "dilation = 2, groups = 2, bias = false",
            "Conv2d(4, 6, (3, 2), (2, 1), (1, 2), 2, 2, False)",
        ),
        (
            '"conv2d", filters = 2, kernel = 3, padding = [0, 1, 2, 3]',
            "Sequential(nn.ZeroPad2d((1, 3, 0, 2)), nn.Conv2d(4, 2, 3))",
        ),
        ('"dwconv2d", kernel = 3, multiplier = 2', "Conv2d(4, 8, 3, groups=4)"),
        ('"pwconv2d", filters = 5, stride = 2', "Conv2d(4, 5, 1, 2)"),
        ('"dense", units = 5', "Sequential(nn.Flatten(), nn.Linear(252, 5))"),
        ('"batchnorm", eps = 0.1', "BatchNorm2d(4, 0.1)"),
        ('"leakyrelu"', "LeakyReLU()"),
        ('"leakyrelu", slope = 0.2', "LeakyReLU(0.2)"),
        ('"relu6"', "ReLU6()"),
        ('"gelu"', "GELU()"),
        ('"hardsigmoid"', "Hardsigmoid()"),
        ('"hardswish"', "Hardswish()"),
        ('"maxpool2d", kernel = 2, ceil = true', "MaxPool2d(2, ceil_mode=True)"),
        ('"avgpool2d", kernel = 3, stride = 2, padding = 1', "AvgPool2d(3, 2, 1)"),
        ('"globalavg"', "AdaptiveAvgPool2d(1)"),
        ('"softmax"', "Softmax(1)"),
        ('"upsample"', "Upsample(scale_factor=2)"),
        ('"upsample", scale = 3, mode = "bilinear"', "Upsample(None, 3, 'bilinear')"),
        ('"flatten"', "Flatten()"),
    ],
)
def test_layers_mean_what_they_mean_in_pytorch(tmp_path, keys, module):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    peer = eval(f"nn.{module}", {"nn": torch.nn}).eval().requires_grad_(False)
    state = {k: v.uniform_(0.1, 1).numpy() for k, v in peer.state_dict().items() if v.ndim}
    if state:
        write_flat(tmp_path / "net.bin", state)
    (y,), expected = run(tmp_path, f"{{ type = {keys} }}"), peer(torch.from_numpy(X)).numpy()
    assert y.shape == expected.shape and relative_error(y, expected) < 1e-5


def test_the_manuals_definition_takes_weights_saved_as_the_manual_says(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn, x = torch.nn, torch.rand(1, 3, 224, 224)
    parts = {
        "stem": nn.Conv2d(3, 32, 3, 2, 1, bias=False),
        "stem_bn": nn.BatchNorm2d(32),
        "mix": nn.Conv2d(32, 32, 3, padding=1, groups=32),
        "fc": nn.Linear(32, 2),
    }
    peer = nn.ModuleDict(parts).eval().requires_grad_(False)
    features = nn.functional.relu6(peer.stem_bn(peer.stem(x)))
    expected = peer.fc((features + peer.mix(features)).mean((2, 3))).numpy()
    manual = (Path(__file__).parents[3] / "docs" / "models.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    Path("net.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", manual)[1])
    exec(re.search(r"(?s)```python\n(.*?)```", manual)[1], {"model": peer})
    for weights in "net.bin", "net.npz", "net.safetensors":
        (y,) = evaluate(engine.load("net.toml", weights).graph, x.numpy())
        assert relative_error(y, expected) < 1e-5


def test_branches_and_several_outputs(tmp_path):
    layers = """
      { type = "relu", name = "a" },
      { type = "tanh", name = "b", from = "input" },
      { type = "add", name = "sum", from = "a" },
      { type = "mul", name = "product", from = ["a", "b", "input"] },
      { type = "concat", name = "both", from = "input" },
    """
    total, both = run(tmp_path, layers, output='from = ["sum", "both"]')
    assert np.allclose(total, X.clip(0) + np.tanh(X))
    assert np.allclose(both, np.concatenate([X.clip(0) * np.tanh(X) * X, X], 1))


def test_settings_and_pins(tmp_path):
    source = 'resize = "crop"\ncrop = 0.9\nscale = "1/128"\nmean = [1, 2, 3]\nchannels = "bgr"'
    output = 'head = "classify"\nlabels = ["a", "b", "c"]\n[kernels]\n"conv" = "tile 4x4"'
    model = engine.load(
        write_definition(tmp_path, top='name = "Mine"', source=source, output=output)
    )
    assert model.preprocessing == Preprocessing(
        "crop", "bilinear", "bgr", (1 / 128,), (1, 2, 3), crop=0.9
    )
    assert (model.name, model.head.labels, model.pins) == (
        "Mine",
        tuple("abc"),
        {"conv": "tile 4x4"},
    )


@pytest.mark.parametrize(("last", "ends_in_softmax"), [("", False), ('{ type = "softmax" }', True)])
def test_softmax_is_applied_once(tmp_path, last, ends_in_softmax):
    model = engine.load(write_definition(tmp_path, SMALL + last, output='head = "classify"'))
    assert bool(model.head.probabilities) == ends_in_softmax
    assert model.preprocessing == Preprocessing()


def test_a_layer_that_leads_nowhere_is_noted(tmp_path):
    layers = '{ type = "relu", name = "lost" }, { type = "tanh", from = "input" }'
    assert "'lost'" in engine.load(write_definition(tmp_path, layers)).notes[0]


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ('type = "conv2d", kernel = 3', r"layer 2 \(conv2d\): 'filters' is missing"),
        ('type = "dense", name = "fc", units = 0', r"layer 2 \(fc\): 'units' cannot be 0"),
        ('type = "dense", units = "ten"', "'units' cannot be 'ten'"),
        ('type = "dwconv2d", kernel = 3, strides = 2', "'strides' is not a key.*mean 'stride'"),
        ('type = "dwconv2d", kernel = [3]', "'kernel' has too few numbers"),
        ('type = "leakyrelu", alpha = 0.1', "'alpha' is not a key here. Did you mean 'slope'"),
        ('type = "pwconv2d", filters = 1, activation = "relu"', "not a key here. The keys"),
        ('type = "add", from = -2', "'from' cannot be -2. It takes layers' names"),
        ('type = "Conv2D"', "'type' cannot be 'Conv2D'. Did you mean 'conv2d'"),
        ("filters = 3", "layer 2 .*'type' is missing"),
        ('type = "add"', "'from' is missing"),
        ('type = "add", from = "frist"', "'from' names 'frist'.*mean 'first'"),
        ('type = "relu", name = "first"', "'name' cannot be 'first'"),
        ('type = "pwconv2d", filters = 4, groups = 2', "'pwconv2d_2': 'groups' must divide"),
        ('type = "maxpool2d", kernel = 9', "'maxpool2d_2'.*larger than its 8x8 input"),
        ('type = "dense", units = 16000000', "the limit is"),
    ],
)
def test_a_wrong_layer_is_named_with_its_key(tmp_path, layer, message):
    with pytest.raises(ModelError, match=message):
        engine.load(
            write_definition(tmp_path, f'{{ type = "relu", name = "first" }}, {{ {layer} }}')
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2\nnew = true", "format = 2.*Update"),
        ("format = 1\nname = ", "not valid TOML"),
        ("format = 1", "either 'layers' or 'network'"),
        ('layers = [{ type = "relu" }]', "needs 'shape'"),
        ('network = "net.toml"', "'network' must be"),
        ('network = "gone.onnx"', "gone.onnx does not exist"),
        ('network = "shapes"\n[input]\nresize = "fit"', r"\[input\]: 'resize' cannot be 'fit'"),
        ('network = "shapes"\n[output]\nlabels = 3', r"\[output\]: 'labels' cannot be 3"),
        ('network = "shapes"\n[output]\nweights = "a.bin"', "'weights' belongs above"),
        ("layers = [" + "{}," * 20_001 + "]", "20,000 layers"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_document(tmp_path, text, message):
    (tmp_path / "net.toml").write_text(text)
    with pytest.raises(ModelError, match=message):
        engine.load(tmp_path / "net.toml")


def test_every_mistake_is_listed_at_once(tmp_path):
    path = write_definition(tmp_path, '{ type = "dense" }, { type = "lstm" }', source="fill = 300")
    with pytest.raises(ModelError, match=r"(?s)3 problems.*'fill'.*'units'.*'lstm'"):
        engine.load(path)


def test_text_as_windows_saves_it(tmp_path):
    (tmp_path / "weights").mkdir()
    write_flat(tmp_path / "weights" / "a.bin")
    path = write_definition(tmp_path, top="weights = 'weights\\a.bin'")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert not engine.load(path).timing_only


def assert_opens_again(model, path):
    save_definition(model, path)
    again = engine.load(path)
    for part in "name", "preprocessing", "head", "pins", "timing_only":
        assert getattr(again, part) == getattr(model, part)
    assert again.graph.shapes == model.graph.shapes and again.files.weights == model.files.weights
    return again


def test_saved_over_itself_a_definition_keeps_its_layers_and_comments(tmp_path):
    path = write_definition(tmp_path, top="# Trained on Tuesday.", output='head = "classify"')
    model = engine.load(path, write_flat(tmp_path / "other.bin"), input_size=(12, 10))
    model = adjust(model, mean=[0.1, 0.2, 0.3], labels=['"a"', "b\\", "测试"], resize="letterbox")
    assert_opens_again(replace(model, pins={"conv.1": "a b"}), path)
    assert "# Trained on Tuesday." in path.read_text(encoding="utf-8")
    assert_opens_again(adjust(model, labels=[], head="raw"), path)


def test_saved_settings_of_a_cfg_move_with_it(tmp_path):
    folder = tmp_path / "Größe 测试"
    folder.mkdir()
    cfg = write_cfg(folder, "[conv] filters=7 [yolo] classes=2 anchors=3,4")
    (folder / "net.names").write_text("a\nb")
    assert_opens_again(engine.load(cfg, input_size=(16, 32), channels="bgr"), folder / "saved.toml")
    moved = engine.load(folder.rename(tmp_path / "moved") / "saved.toml")
    assert moved.head.labels == ("a", "b")
    assert_opens_again(moved, tmp_path / "elsewhere.toml")


def test_saved_settings_of_an_onnx_model_are_no_guess(shared, tmp_path):
    model = engine.load(
        shared("onnx/yolox-nano/yolox_nano.onnx"), labels=shared("labels/coco.names")
    )
    assert model.origins["head"].source == "evidence"
    assert assert_opens_again(model, tmp_path / "saved.toml").notes == ()


def test_saved_settings_of_an_example_name_it(tmp_path):
    path = tmp_path / "saved.toml"
    again = assert_opens_again(engine.load("shapes", layout="darknet"), path)
    assert again.head.cells == Cells("darknet", 4, 1, squared=True)
    assert_opens_again(again, path)
    assert 'network = "shapes"' in path.read_text() and "weights" not in path.read_text()


def test_saving_never_replaces_another_kind_of_file(tmp_path):
    with pytest.raises(OutputError, match="must end in"):
        save_definition(engine.load("shapes"), tmp_path / "net.onnx")
    with pytest.raises(OutputError, match="Cannot write"):
        save_definition(engine.load("shapes"), tmp_path / "absent" / "net.toml")


def test_another_networks_definition_is_not_saved_over_unasked(tmp_path):
    mine = write_definition(tmp_path)
    text, model = mine.read_text(), engine.load("shapes")
    with pytest.raises(engine.Error, match="is not known to be a definition"):
        engine.save_definition(model, mine)
    assert mine.read_text() == text
    engine.save_definition(model, mine, overwrite=True)
    engine.save_definition(model, mine)
    assert engine.load(mine).head.kind == "yolov1"
