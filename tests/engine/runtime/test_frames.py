"""The path from a frame to its answer: order, memory, live input, boards and pyopencl arrays."""

import logging
from dataclasses import replace

import numpy as np
import pyopencl
import pyopencl.array
import pytest
from PIL import Image

import engine
from engine.graph import ops
from engine.input_settings import Preprocessing
from engine.output_settings import Head
from engine.planning.plan import Options
from engine.reports.conclusions import findings
from engine.runtime import batch_for_throughput, run_samples
from tests.engine.kernels import frames
from tests.engine.kernels.harness import Net, as_gpu

DETECTORS = [
    "onnx/yolov8n",
    "onnx/yolov5n-fp16",
    "onnx/yolox-nano",
    "onnx/nanodet-m",
    "onnx/ultraface",
    "onnx/yunet",
    "darknet/yolo-fastest",
    "tflite/yolov8n-int8",
    "tflite/palm-lite",
    "openvino/yolo11n-int8",
]


@pytest.fixture(scope="module")
def images():
    random = np.random.default_rng(1)
    return [frames.harsh_image(random, 60) for _ in range(11)]


@pytest.fixture(scope="module")
def detector(device):
    with engine.compile(frames.table_detector(), device) as network:
        yield network


def answers(results):
    return [result.as_dict().get("detections") for result in results]


@pytest.mark.rotating(1)
@pytest.mark.parametrize("name", DETECTORS)
def test_real_detectors_answer_the_same_from_gathered_candidates(name, device, shared):
    photos = [np.asarray(Image.open(shared(f"photos/{x}.jpg"))) for x in ("dog", "person")]
    with engine.compile(engine.load(shared(name)), device) as network:
        frames.assert_gathering_changes_nothing(network, photos, floor=0.01)


def test_a_board_sends_back_the_candidates_alone(board, images):
    with engine.compile(frames.table_detector(), host="board") as network:
        frames.assert_gathering_changes_nothing(network, images[:3], floor=0.3)


def test_an_output_that_is_not_finite_is_still_reported(device):
    net = Net(1, 3, 13, 23)
    scores = net.unary("sigmoid", net.conv(net.x, 60))
    boxes = net.binary("add", net.conv(net.x, 4), np.float32(9))
    darkness = net.unary("log", net(ops.Reduce("max", (1,)), net.x))  # Black gives an infinity.
    table = net(ops.Concat(1), net.binary("add", boxes, darkness), scores)
    model = replace(net.model(net(ops.Reshape((1, 64, 299)), table)), head=Head("yolov8"))
    grey, black = np.full((13, 23, 3), 200, np.uint8), np.zeros((13, 23, 3), np.uint8)
    with engine.compile(model, device) as network:
        results = list(engine.predict(network, [grey, grey, grey, black, grey]))
    assert [bool(result.error) for result in results] == [False, False, False, True, False]
    assert not results[2].outputs and "infinit" in results[3].error


@pytest.mark.parametrize("batch", [1, 4])
def test_frames_in_flight_keep_their_order_and_are_few(device, detector, images, batch):
    taken = 0

    def counted(samples):
        nonlocal taken
        for sample in samples:
            taken += 1
            yield sample

    many = images * 3
    with engine.compile(detector.model, as_gpu(device), batch=batch) as network:
        assert network.runs_beside_host
        results = []
        for result in run_samples(network, counted(frames.samples_of(network.model, many))):
            results.append(result)
            assert taken - len(results) < 3 * batch
    assert [result.source.path.stem for result in results] == [str(n) for n in range(len(many))]
    selection = detector.model.selection
    expected = run_samples(detector, frames.samples_of(detector.model, many))
    for ours, theirs in zip(results, expected, strict=True):
        scores = ([found.score for found in x.findings(selection)] for x in (ours, theirs))
        np.testing.assert_allclose(*scores, atol=1e-5)


def test_a_camera_that_reuses_its_memory_gets_an_answer_for_each_frame(device, images):
    filled = [np.resize(image, (20, 30, 3)) for image in images]

    def camera():
        frame = np.empty((20, 30, 3), np.uint8)
        for image in filled:
            frame[...] = image
            yield frame

    with engine.compile(frames.table_detector(), as_gpu(device), batch=4) as network:
        live = answers(engine.predict(network, camera()))
        assert live == answers(engine.predict(network, filled)) and any(live)


def test_paths_and_arrays_may_be_mixed(detector, images, tmp_path):
    Image.fromarray(images[0]).save(tmp_path / "a.png")
    from_opencv = np.ascontiguousarray(images[0][..., ::-1])[..., ::-1]
    given = [images[0], tmp_path / "a.png", from_opencv, np.asfortranarray(images[0])]
    first, *others = answers(engine.predict(detector, given))
    assert first and others == [first] * 3


def test_predict_takes_images_that_are_on_the_device(detector, images, caplog):
    fitting = [np.resize(image, (13, 23, 3)) for image in images[:3]]
    given = [pyopencl.array.to_device(detector.queue, image) for image in fitting]
    with caplog.at_level(logging.WARNING):
        on_device = answers(engine.predict(detector, given))
    assert on_device == answers(engine.predict(detector, fitting)) and not caplog.records


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_run_takes_and_gives_arrays_in_the_callers_context(detector, precision):
    queue = pyopencl.CommandQueue(pyopencl.Context([detector.queue.device]))
    net = Net(1, 3, 9, 7)
    y = net.conv(net.x, 5, 3)
    x = net.normal(1, 3, 9, 7)
    with engine.compile(net.model(y, net.unary("relu", y)), queue, precision=precision) as network:
        outputs = network.run(pyopencl.array.to_device(queue, x))
        for ours, expected in zip(outputs, network.run(x), strict=True):
            assert ours.context == queue.context and np.array_equal(ours.get(), expected)
        with pytest.raises(engine.Error, match="must be float32 of 1x3x9x7"):
            network.run(pyopencl.array.to_device(queue, x[..., :3].copy()))


def test_an_array_of_another_context_goes_through_the_host_and_says_so(detector, caplog):
    queue = pyopencl.CommandQueue(pyopencl.Context([detector.queue.device]))
    x = np.random.default_rng(0).random((1, 3, 13, 23), np.float32)
    (y,) = detector.run(pyopencl.array.to_device(queue, x))
    assert np.array_equal(y.get(), detector.run(x)[0]) and "through the host" in caplog.text


def test_only_a_gpu_gets_a_batch_and_only_if_that_pays(device):
    model = frames.table_detector()
    gpu = replace(as_gpu(device), compute_units=64)
    assert batch_for_throughput(model, gpu, Options()) == 8
    assert batch_for_throughput(model, replace(device, kind="cpu"), Options()) == 1
    assert batch_for_throughput(model, replace(gpu, global_memory=2**20), Options()) == 1
    assert batch_for_throughput(replace(model, pins={"conv2d": "tiled"}), gpu, Options()) == 1
    net = Net(1, 64, 160, 160)
    heavy = net.model(net.conv(net.x, 64, 3))
    assert batch_for_throughput(heavy, replace(gpu, compute_units=1), Options()) == 1


def test_a_profile_names_the_stage_that_limits_the_rate(detector, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.jpg")
    profile = engine.profile(detector, tmp_path / "a.jpg", seconds=0.02)
    stages = profile.stages
    assert stages.images_per_s > 0 and stages.preprocess_ms > 0 and stages.head_ms > 0
    assert stages.limited_by in ("decoding", "preprocessing", "network", "postprocessing")
    slow = replace(profile, stages=replace(stages, images_per_s=250, limited_by="decoding"))
    assert "rate is 250 images/s, limited by decoding the files." in " ".join(findings(slow))


@pytest.mark.parametrize("zero", [127, 128])
@pytest.mark.parametrize("pixels", [False, True])
def test_bytes_halfway_between_a_quantisers_steps_reach_it_unchanged(device, zero, pixels):
    net = Net(1, 3, 16, 16)
    step = np.float32([2 / 255])
    y = net(ops.Quantize(step, np.array([zero]), 0, 255))
    signed = Preprocessing(scale=(1.0,), mean=(127.5,), std=(127.5,))
    model = replace(net.model(net.unary("neg", y)), preprocessing=signed)
    image = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, axis=2)
    with engine.compile(model, device, pixels=pixels) as network:
        (result,) = run_samples(network, frames.samples_of(model, [image]))
    (values,) = result.outputs.values()
    assert np.array_equal(np.rint(zero - values[0] / step), image.transpose(2, 0, 1))


def test_an_output_that_ends_in_a_channel_shuffle_is_in_order_on_the_device(device):
    net = Net(1, 16, 5, 6)
    joined = net(ops.Concat(1), net.conv(net.x, 16), net.conv(net.x, 16, 3))
    swapped = net(ops.Transpose((0, 2, 1, 3, 4)), net(ops.Reshape((1, 2, 16, 5, 6)), joined))
    x = net.normal(1, 16, 5, 6)
    with engine.compile(net.model(net(ops.Reshape((1, 32, 5, 6)), swapped)), device) as network:
        (y,) = network.run(pyopencl.array.to_device(network.queue, x))
        assert np.array_equal(y.get(), network.run(x)[0])
