import json
import struct

import numpy as np
import pytest

import engine
from engine.errors import ModelError
from engine.graph.ops import Resize
from engine.graph.reference import evaluate, relative_error
from engine.model import Selection
from engine.output_settings import Anchors, Cells
from engine.vision.heads import decode
from engine.vision.inputs.images import read_image
from engine.vision.inputs.sources import find_sources
from tests.engine.formats.darknet_files import HEADER, seeded_weights, write_cfg, write_weights
from tests.engine.formats.predicting import assert_detections, findings
from tests.engine.vision.making import save

LINEAR = "[convolutional] size=1 activation=linear"


def run(folder, layers, x, *weights, **options):
    x = np.asarray(x, np.float32)
    cfg = write_cfg(folder, layers, x.shape)
    if weights:
        write_weights(cfg, *weights, **options)
    return evaluate(engine.load(cfg).graph, x[None])[0][0]


def numbers(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("name", ["yolo-fastest", "mobilenet-yolov3-nano"])
def test_trained_detectors_match_opencv(shared, device, name):
    model = engine.load(next(shared(f"darknet/{name}").glob("*.cfg")))
    assert not model.timing_only and not model.notes
    expected = json.loads(shared("expected.json").read_text())[f"darknet/{name}"]
    photos = [shared(f"photos/{photo}") for photo in expected]
    for found, wanted in zip(findings(model, device, photos), expected.values(), strict=True):
        assert_detections(*found, wanted, more=3)


@pytest.mark.parametrize(
    ("name", "head", "shapes"),
    [
        ("alexnet", "classify", [(1000,)]),
        ("darknet19", "classify", [(1000,)]),
        ("efficientnet_b0", "classify", [(1000,)]),
        ("resnet18", "classify", [(1000,)]),
        ("vgg-16", "classify", [(1000,)]),
        ("yolov1", "yolov1", [(1715,)]),
        ("yolov1-tiny", "yolov1", [(1470,)]),
        ("yolov2", "darknet", [(425, 19, 19)]),
        ("yolov2-tiny", "darknet", [(425, 13, 13)]),
        ("yolov3", "darknet", [(255, 19, 19), (255, 38, 38), (255, 76, 76)]),
        ("yolov3-tiny", "darknet", [(255, 13, 13), (255, 26, 26)]),
        ("yolov4", "darknet", [(255, 76, 76), (255, 38, 38), (255, 19, 19)]),
        ("yolov4-csp", "darknet", [(255, 64, 64), (255, 32, 32), (255, 16, 16)]),
        ("yolov4-tiny", "darknet", [(255, 13, 13), (255, 26, 26)]),
    ],
)
def test_published_cfgs_load_for_timing(shared, name, head, shapes):
    model = engine.load(shared(f"darknet/cfg/{name}.cfg"))
    assert (model.head.kind, model.timing_only) == (head, True)
    assert [shape[1:] for shape in model.graph.results.values()] == shapes
    usual = "crop" if head == "classify" else "stretch"
    assert model.preprocessing.resize == ("letterbox" if name == "yolov4-csp" else usual)


@pytest.mark.parametrize(("keys", "side"), [("", 3), ("padding=0", 2)])
def test_max_pool_pads_never_win(tmp_path, keys, side):
    x = -1 - np.arange(25).reshape(1, 5, 5)
    y = run(tmp_path, f"[maxpool] size=2 stride=2 {keys}", x)
    assert y.tolist() == x[:, ::2, ::2][:, :side, :side].tolist()


def test_reorg(tmp_path):
    y = run(tmp_path, "[reorg] stride=2", np.arange(16).reshape(4, 2, 2))
    assert y.ravel().tolist() == [0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15]


def test_reorg3d_is_space_to_depth(tmp_path):
    x = numbers(3, 4, 6)
    expected = np.concatenate([x[:, row::2, column::2] for row in (0, 1) for column in (0, 1)])
    assert np.array_equal(run(tmp_path, "[reorg3d] stride=2", x), expected)


def test_new_coords(tmp_path):
    yolo = "[yolo] classes=1 num=1 anchors=10,20 new_coords=1 scale_x_y=2"
    cfg = write_cfg(tmp_path, f"[maxpool] size=32 stride=32 {yolo}", (6, 32, 32))
    model = engine.load(cfg)
    outputs = evaluate(model.graph, np.full((1, 6, 32, 32), 0.5, np.float32))
    (found,) = decode(model, outputs, None, 0.01).select(Selection(threshold=0.2))
    assert (found.score, found.box) == (0.25, (11, 6, 21, 26))


def test_region_anchors_are_in_cells(tmp_path):
    layers = "[max] size=4 stride=4 [region] classes=1 num=2 anchors=1,2,3,.5 softmax=1"
    model = engine.load(write_cfg(tmp_path, layers, (12, 8, 16)))
    assert model.head.anchors == (Anchors(((4, 8), (12, 2)), softmax=True),)


def test_detection_with_a_softmax_over_each_cells_classes(tmp_path):
    x, layers = numbers(32, 1, 1), "[detection] classes=3 coords=4 side=2 num=1 softmax=1 sqrt=1"
    classes = np.exp(x[:12]).reshape(4, 3)
    expected = [*(classes / classes.sum(1, keepdims=True)).ravel(), *x[12:].ravel()]
    assert np.allclose(run(tmp_path, layers, x), expected)
    assert engine.load(tmp_path / "net.cfg").head.cells == Cells("darknet", 3, 1, squared=True)


@pytest.mark.parametrize(
    "header",
    [HEADER, struct.pack("<4i", 0, 1, 0, 7), struct.pack("<3iQ", 1, 0, 0, 7)],
    ids=["0.2", "0.1", "1.0"],
)
def test_convolution_under_each_header(tmp_path, header):
    x, weight, (bias, scale, mean) = numbers(2, 3, 3), numbers(4, 2), numbers(3, 4, 1, 1)
    variance = np.full((4, 1, 1), 1e-5)
    layers = "[conv] filters=4 batch_normalize=1"
    y = run(tmp_path, layers, x * 1e-3, bias, scale, mean * 1e-3, variance, weight, header=header)
    z = (np.einsum("fc,chw->fhw", weight, x) - mean) * 1e-3 / np.sqrt(2e-5) * scale + bias
    assert np.allclose(y, 1 / (1 + np.exp(-z)), atol=1e-6)


def test_connected_has_its_weights_before_its_batch_norm(tmp_path):
    x, weight, (bias, scale, mean) = numbers(2, 2, 3), numbers(5, 12), numbers(3, 5)
    layers = "[connected] output=5 batch_normalize=1 activation=linear"
    y = run(tmp_path, layers, x, bias, weight, scale, mean, np.full(5, 4))
    assert np.allclose(y, (weight @ x.ravel() - mean) / 2 * scale + bias, atol=1e-5)


def test_the_oldest_files_store_matrices_transposed(tmp_path):
    x, weight, header = numbers(3, 1, 1), numbers(2, 3), struct.pack("<3fi", 0.01, 0.9, 5e-4, 0)
    y = run(tmp_path, "[conn] output=2 activation=linear", x, [0, 0], weight.T, header=header)
    assert np.allclose(y, weight @ x.ravel())


@pytest.mark.parametrize(
    ("pad", "stride", "size"), [(1, 1, (4, 5)), (1, 2, (2, 3)), (0, 1, (2, 3))]
)
def test_local(tmp_path, pad, stride, size):
    x, bias, weight = numbers(2, 4, 5), numbers(3, *size), numbers(*size, 3, 2, 3, 3)
    layers = f"[local] filters=3 size=3 stride={stride} pad={pad} activation=linear"
    padded, expected = np.pad(x, [(0, 0), (pad, pad), (pad, pad)]), bias.copy()
    for f, row, column in np.ndindex(bias.shape):
        patch = padded[:, row * stride :, column * stride :][:, :3, :3]
        expected[f, row, column] += (patch * weight[row, column, f]).sum()
    assert np.allclose(run(tmp_path, layers, x, bias, weight), expected, atol=1e-5)


def test_crop(tmp_path):
    x, layers = numbers(1, 7, 6), "[crop] crop_height=4 crop_width=3"
    assert np.allclose(run(tmp_path, layers, x), 2 * x[:, 1:5, 1:4] - 1)
    assert np.array_equal(run(tmp_path, f"{layers} noadjust=1", x), x[:, 1:5, 1:4])


@pytest.mark.parametrize("filters", [2, 3, 5])
@pytest.mark.parametrize(
    ("size", "between"),
    [(6, ""), (6, "[maxpool] stride=2"), (7, "[maxpool] stride=2"), (3, "[upsample] stride=2")],
)
def test_unequal_shortcuts(tmp_path, filters, size, between):
    x, weights = numbers(3, size, size), (numbers(filters), numbers(filters, 3))
    branch = f"[dropout] {between} {LINEAR} filters={filters}"
    expected = run(tmp_path, branch, x, *weights).copy()
    side = expected.shape[1]
    skip, spread = max(size // side, 1), max(side // size, 1)
    for c, row, column in np.ndindex(min(filters, 3), min(size, side), min(size, side)):
        expected[c, row * spread, column * spread] += x[c, row * skip, column * skip]
    assert np.allclose(run(tmp_path, f"{branch} [shortcut] from=0", x, *weights), expected)


def test_weighted_shortcut(tmp_path):
    x, weights = numbers(2, 3, 3), np.array([[1, -0.2], [3, -0.5]])
    layers = "[dropout] [activation] activation=relu [shortcut] from=0 weights_type=per_channel"
    y = run(tmp_path, f"{layers} weights_normalization=relu", x, weights)
    assert np.allclose(
        y, [(x[0].clip(0) + 3 * x[0]) / 4, (x[1].clip(0) + x[1]) * 0.47619], rtol=1e-4
    )


def test_scale_channels_and_sam(tmp_path):
    x = numbers(2, 3, 3)
    y = run(tmp_path, "[dropout] [avg] [scale_channels] from=-2", x)
    assert np.allclose(y, x * x.mean((1, 2), keepdims=True))
    y = run(tmp_path, "[dropout] [logistic] [sam] from=-2", x)
    assert np.allclose(y, x / (1 + np.exp(-x)))


def test_route_groups_slice_each_input(tmp_path):
    x = numbers(4, 2, 2)
    y = run(
        tmp_path, "[dropout] [upsample] stride=1 scale=3 [route] layers=-1,0 groups=2 group_id=1", x
    )
    assert np.allclose(y, np.concatenate([3 * x[2:], x[2:]]))


def test_softmax_groups_and_temperature(tmp_path):
    x = numbers(6, 1, 1)
    shares = np.exp(x / 2).reshape(2, 3)
    y = run(tmp_path, "[soft] groups=2 temperature=2 [cost] type=sse", x)
    assert np.allclose(y, (shares / shares.sum(1, keepdims=True)).ravel())


def test_dilation_widens_the_padding(tmp_path):
    x, weight = numbers(1, 5, 5), np.eye(1, 9)
    y = run(tmp_path, "[conv] size=3 pad=1 dilation=2 activation=linear", x, [0], weight)
    assert np.array_equal(y, np.pad(x, [(0, 0), (2, 0), (2, 0)])[:, :5, :5])


def test_the_rarer_layers_run_on_the_device(tmp_path, device):
    layers = """
      [crop] crop_height=12 crop_width=8 [conv] filters=4 size=3 pad=1 batch_normalize=1
      activation=mish [maxpool] size=2 stride=2 [shortcut] from=-2 [reorg] stride=2
      [upsample] stride=2 [shortcut] from=4 weights_type=per_channel [avgpool]
      [scale_channels] from=-2 [route] layers=-1,3 groups=2 group_id=1
      [local] filters=5 size=3 pad=1 activation=leaky [connected] output=28 batch_normalize=1
      activation=linear [detection] side=2 classes=2 num=1 softmax=1
    """
    assert_device_matches_reference(write_cfg(tmp_path, layers, (3, 15, 10)), device)


@pytest.mark.parametrize("name", ["resnet18", "efficientnet_b0", "yolov1", "yolov2", "yolov4-csp"])
def test_published_cfgs_run_on_the_device(shared, tmp_path, device, exhaustive, name):
    if not exhaustive:
        pytest.skip("it runs with --exhaustive")
    text = shared(f"darknet/cfg/{name}.cfg").read_text()
    (tmp_path / "net.cfg").write_text(text.replace("[net]", "[net]\nwidth=128\nheight=64"))
    assert_device_matches_reference(tmp_path / "net.cfg", device)


def assert_device_matches_reference(cfg, device):
    slots, x = seeded_weights(cfg)
    model = engine.load(write_weights(cfg, *(slot.array for slot in slots)))
    with engine.compile(model, device) as network:
        for actual, expected in zip(network.run(x), evaluate(model.graph, x), strict=True):
            assert relative_error(actual, expected) < 1e-3


def test_text_as_people_save_it(shared, tmp_path):
    folder = shared("darknet/yolo-fastest")
    for path in folder.glob("*.*"):
        content = path.read_bytes()
        if path.suffix != ".weights":
            content = b"\xef\xbb\xbf" + b"\r\n".join(content.strip().splitlines())
        (tmp_path / path.name).write_bytes(content)
    clean, saved = (engine.load(place / "yolo-fastest-1.1.cfg") for place in (folder, tmp_path))
    assert saved.head == clean.head and len(saved.head.labels) == 80
    assert saved.graph.shapes == clean.graph.shapes and not saved.timing_only


def test_blanks_comments_and_repeated_keys(tmp_path):
    cfg = tmp_path / "net.cfg"
    cfg.write_text(
        "; a\n[ network ]\nwidth = 8 # wide\n\theight=6\n\n[conv]\nfil ters=2\nfilters=9\n#size=3"
    )
    assert [*engine.load(cfg).graph.results.values()] == [(1, 2, 6, 8)]


def test_an_input_size_that_branches_cannot_share(tmp_path):
    cfg = write_cfg(tmp_path, "[conv] [max] stride=2 [upsample] [route] layers=0,2")
    with pytest.raises(ModelError, match=r"cannot join.*multiples of 32"):
        engine.load(cfg, input_size=(9, 8))


def test_input_size(tmp_path):
    model = engine.load(write_cfg(tmp_path, LINEAR), input_size=(20, 10))
    assert model.graph.input_shape == (1, 3, 10, 20)


@pytest.mark.parametrize(
    ("count", "words"),
    [(13, ["72 bytes", "needs 76", "runs out in layer 'conv_1'"]), (15, ["80 bytes", "needs 76"])],
)
def test_weights_four_bytes_off(tmp_path, count, words):
    cfg = write_cfg(tmp_path, f"{LINEAR} filters=2 {LINEAR} filters=2")
    write_weights(cfg, np.ones(count))
    with pytest.raises(ModelError) as refusal:
        engine.load(cfg)
    assert all(word in str(refusal.value) for word in words)


def test_everything_unsupported_is_listed_with_its_count(tmp_path):
    layers = "[lstm] [conv] activation=stair xnor=1 [lstm] [softmax] tree=9k.tree [crnn]"
    with pytest.raises(ModelError) as refusal:
        engine.load(write_cfg(tmp_path, layers))
    for words in "[lstm] (2x)", "[crnn] (1x)", "'stair'", "xnor=1", "tree=9k.tree":
        assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("[conv] filters=many", r"layer 0 \[conv\] at line 6: filters=many"),
        ("[conv] stride=0", "stride=0 must be a whole number from 1"),
        ("[conv] filters=4 groups=2", "groups=2 must divide 3 inputs"),
        ("[conv] [route] layers=-3", "layer 1 .* reads layer -3"),
        ("[conv] [route]", "layers needs a value"),
        ("[conv] filters=18 [yolo] classes=2 num=3", "need filters=21"),
        ("[conv] filters=6 [yolo] classes=1 mask=1", "mask=1 reaches past 1 anchors"),
        ("[conv] filters=6 [yolo] classes=1 [conv]", "reads a detection layer"),
        ("[conv] filters=6 [yolo] classes=1 scale_x_y=1,05", "decimal point"),
        ("[connected] [conv]", "needs an image"),
        ("[conv] oops", "line 7: 'oops'"),
        ("[conv] filter=8", r"layer 0 \[conv\] at line 6: filter=8 is not a key"),
        ("[conv] filter=21 [yolo] classes=2 num=3", "filter=21 is not a key"),
        ("[maxpool] activation=relu", "activation=relu is not a key"),
        ("[maxpool] maxpool_zero_nonmax=1", "maxpool_zero_nonmax=1 in"),
        ("[conv] filters=16000000 size=1000", "the limit is"),
        ("[upsample] stride=100000", "the limit is"),
        ("", "not a Darknet cfg"),
    ],
)
def test_mistakes_are_placed(tmp_path, layers, message):
    with pytest.raises(ModelError, match=message):
        engine.load(write_cfg(tmp_path, layers))


def test_keys_for_training_change_nothing(tmp_path):
    plain = "[conv] filters=6 size=1 pad=1 [dropout] [yolo] classes=1"
    training = """[conv] filters=6 size=1 pad=1 padding=3 dilation=2 stopbackward=1 xnor=0
        [dropout] probability=.2 [yolo] classes=1 jitter=.3 iou_loss=ciou"""
    graphs = [engine.load(write_cfg(tmp_path, layers)).graph for layers in (plain, training)]
    assert graphs[0].shapes == graphs[1].shapes


def test_unsupported_layers_and_wrong_labels_are_refused_together(tmp_path):
    path = tmp_path / "net.cfg"
    path.write_text("[net]\nwidth=32\nheight=32\n[lstm]\n[yolo]\nclasses=80\n")
    with pytest.raises(engine.Error, match=r"(?s)2 problems.*\[lstm\] \(1x\).*3 labels.*80"):
        engine.load(path, labels=["a", "b", "c"])


@pytest.fixture
def count_boxes(shared, device, tmp_path):
    """Of yolo-fastest on the COCO photos, resized as a Darknet without OpenCV does it."""
    resize = Resize((320, 320), "linear", "align_corners")
    photos = find_sources([shared("datasets/coco-val")])
    planes = [read_image(photo.path).transpose(2, 0, 1)[None] / 255 for photo in photos]
    np.save(tmp_path / "all.npy", np.concatenate([resize.reference(x) for x in planes]))
    cfg = shared("darknet/yolo-fastest/yolo-fastest-1.1.cfg")

    def count(nms=None, iou=None):
        with engine.compile(engine.load(cfg, nms=nms), device) as network:
            results = engine.predict(network, tmp_path / "all.npy", iou=iou)
            return sum(len(result.as_dict()["detections"]) for result in results)

    return count


ONE_MORE = pytest.mark.xfail(reason="we keep 154: one box's overlap is 0.44998", strict=True)


@pytest.mark.parametrize(("nms", "count"), [pytest.param(None, 153, marks=ONE_MORE), ("iou", 138)])
def test_as_many_boxes_as_darknet_itself_keeps(count_boxes, nms, count):
    assert count_boxes(nms) == count


def test_only_a_near_tie_lies_between_us_and_darknets_count(count_boxes):
    assert count_boxes(iou=0.4499) == 153 <= count_boxes() <= 154


def test_a_classifier_takes_the_centre_and_the_first_names_of_a_long_list(tmp_path, device):
    cfg = write_cfg(tmp_path, "[conv] filters=2 activation=linear [avgpool] [softmax]", (3, 64, 64))
    write_weights(cfg, [0, 0], [[5, 0, 0], [0, 0, 5]])
    picture = np.full((64, 192, 3), (0, 0, 255), np.uint8)
    picture[:, 64:128] = 255, 0, 0
    (tmp_path / "all.list").write_text("red\nblue\ngreen")
    model = engine.load(cfg, labels=tmp_path / "all.list")
    (((best, _), _),) = findings(model, device, [save(tmp_path / "a.png", picture)])
    assert (best.label, best.score) == ("red", pytest.approx(0.993, abs=1e-3))
    assert "first 2 of all.list's 3" in model.notes[-1]
