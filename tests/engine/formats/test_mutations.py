"""Whatever is done to a file, its reader loads it or raises one of the product's own errors."""

import random
import re

import numpy as np
import pytest
from safetensors.numpy import save_file

import engine
from engine.formats.labels import read_labels
from engine.graph.reference import evaluate
from tests.engine.formats.darknet_files import seeded_weights, write_cfg, write_weights
from tests.engine.formats.definitions import SMALL, small_tensors, write_definition, write_flat

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

WORDS = [
    "0", "-1", "1", "2", "3", "7", "-9", "0.5", "1e400", "nan", "inf", "99999999999999999999", "",
    '""', '"input"', '"1/0"', '"a/b"', '"\\u0000"', '"."', "[]", "[0]", "[[1]]", "[1, 2, 3]", "{}",
    "true", "1979-05-27", "é", "²", "\0", "\n", ",", "-1,-2", "9" * 5000,
]  # fmt: skip
LAYERS = """
  { type = "dwconv2d", name = "a", kernel = [3, 1], stride = 1, padding = [1, 0], dilation = 1 },
  { type = "leakyrelu", slope = 0.1 }, { type = "add", from = ["input", "a"] },
  { type = "upsample", scale = 2, mode = "bilinear" }, { type = "maxpool2d", kernel = 2 },
  { type = "concat", from = "a" }, { type = "permute", order = [0, 1, 3, 2] },
  { type = "avgpool2d", kernel = 3, padding = 1, ceil = true }, { type = "softmax" },
"""
SECTIONS = """
  [crop] crop_height=8 crop_width=8 [conv] filters=4 size=3 pad=1 stride=1 batch_normalize=1
  groups=1 dilation=1 activation=mish [maxpool] size=2 stride=2 padding=1 [shortcut] from=-2
  weights_type=per_channel weights_normalization=softmax [reorg] stride=2 [upsample] stride=2
  [route] layers=-1,3 groups=2 group_id=1 [avgpool] [scale_channels] from=-2 [batchnorm]
  [local] filters=7 size=3 pad=1
"""
ENDINGS = [
    "[yolo] mask=1 num=2 anchors=1,2,3,4 classes=2 scale_x_y=1.1",
    "[region] num=1 anchors=1,2 classes=2 coords=4",
    "[connected] output=28 [detection] side=2 classes=2 num=1 softmax=1",
    "[connected] output=6 batch_normalize=1 [softmax] groups=2 temperature=2",
]


def mutate_text(rng, content):
    parts = re.split(r'([\w."/-]+)', content.decode())
    for _ in range(rng.randint(1, 2)):
        index = rng.randrange(1, len(parts), 2)
        if rng.random() < 0.8:  # Mostly a value, since a broken key is refused at once.
            index = rng.choice(
                [i for i in range(1, len(parts), 2) if set("=,:") & set(parts[i - 1])]
            )
        parts[index] = rng.choice(WORDS if rng.random() < 0.7 else parts[1::2])
    return "".join(parts).encode()


def mutate_bytes(rng, content):
    content, at = bytearray(content), rng.randrange(len(content))
    match rng.randrange(4):
        case 0:
            del content[at:]
        case 1:
            content[at:at] = rng.randbytes(rng.randint(1, 8))
        case _:
            for _ in range(rng.randint(1, 4)):
                content[rng.randrange(len(content))] = rng.choice([0, 255, 57, rng.randrange(256)])
    return content


@pytest.fixture
def survives(exhaustive):
    def check(path, read, *mutations):
        original, outcomes = path.read_bytes(), set()
        read()
        for seed in range(5000 if exhaustive else 200):
            rng = random.Random(seed)
            path.write_bytes(rng.choice(mutations)(rng, original))
            try:
                read()
                outcomes.add("read")
            except engine.Error:
                outcomes.add("refused")
        assert outcomes == {"read", "refused"}

    return check


def load_and_run(*paths):
    graph = engine.load(*paths).graph
    outputs = evaluate(graph, np.ones(graph.input_shape, np.float32))
    assert [output.shape for output in outputs] == [*graph.results.values()]


def test_definitions(tmp_path, survives):
    source = 'resize = "crop"\ncrop = 0.9\nscale = "1/255"\nmean = [1, 2, 3]\nfill = 0'
    output = 'head = "classify"\nlabels = ["a", "b", "c"]\nfrom = "fc"\n[kernels]\nconv = "x"'
    path = write_definition(tmp_path, LAYERS + SMALL, 'name = "n"', source, output)
    survives(path, lambda: load_and_run(path), mutate_text, mutate_text, mutate_bytes)


def test_saved_settings(tmp_path, survives):
    write_weights(write_cfg(tmp_path, "[connected] output=7", (1, 1, 1)), np.ones(14))
    (tmp_path / "a.txt").write_text("a\nb")
    path = tmp_path / "saved.toml"
    path.write_text(
        'network = "net.cfg"\nweights = "net.weights"\ninput = { shape = [1, 1, 1] }\n'
        'output = { head = "yolov1", classes = 2, boxes = 1, labels = "a.txt" }'
    )
    survives(path, lambda: load_and_run(path), mutate_text)


@pytest.mark.parametrize("ending", ENDINGS, ids=["yolo", "region", "detection", "softmax"])
def test_cfgs(tmp_path, survives, ending):
    path = write_cfg(tmp_path, f"{SECTIONS} {ending}", (3, 10, 10))
    survives(path, lambda: load_and_run(path), mutate_text, mutate_text, mutate_bytes)


def test_darknet_weights(tmp_path, survives):
    cfg = write_cfg(tmp_path, "[conv] batch_normalize=1 [connected] output=2", (1, 2, 2))
    path = write_weights(cfg, *(slot.array for slot in seeded_weights(cfg)[0]))
    survives(path, lambda: engine.load(cfg), mutate_bytes)


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".bin", write_flat),
        (".safetensors", lambda path, tensors: save_file(tensors, path)),
        (".npz", lambda path, tensors: np.savez(path, **tensors)),
        (".npz", lambda path, tensors: np.savez_compressed(path, **tensors)),
    ],
    ids=["bin", "safetensors", "npz", "compressed"],
)
def test_weights(tmp_path, survives, suffix, write):
    model, path = write_definition(tmp_path), tmp_path / f"w{suffix}"
    write(path, small_tensors())
    survives(path, lambda: engine.load(model, path), mutate_bytes)


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".csv", 'index,name\n0,cat\n1,"hot dog"\n2,n01440764 tench\n'),
        (".json", '{"id2label": {"0": "cat", "1": ["n01", "dog"]}}'),
        (".yaml", "nc: 2\nnames:\n  0: cat\n  1: dog\n"),
    ],
)
def test_labels(tmp_path, survives, suffix, text):
    path = tmp_path / f"labels{suffix}"
    path.write_text(text)
    survives(path, lambda: read_labels(path), mutate_text, mutate_bytes)
