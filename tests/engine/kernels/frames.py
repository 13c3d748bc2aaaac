"""Checks of the kernels around a network, which run on the device under test and on Oclgrind."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

import engine
from engine.devices import to_device
from engine.graph import ops
from engine.input_settings import Filter, Preprocessing, ResizeMode
from engine.output_settings import Head
from engine.runtime import run_samples
from engine.vision.inputs.samples import image_sample
from engine.vision.inputs.sources import Source
from engine.vision.preprocessing.fitting import FittedImage, fit_image, normalise
from tests.engine.kernels.harness import Net

BATCH = 3


def echo(*shape):
    """A model that returns its input."""
    net = Net(*shape)
    return net.model(net(ops.Unary("neg"), net(ops.Unary("neg"))))


def harsh_image(random, largest):
    """Black and white blocks, on which a bicubic filter overshoots, with some noise."""
    height, width = random.integers(1, largest, 2)
    block = random.integers(1, 9)
    blocks = random.integers(0, 2, (height // block + 1, width // block + 1, 3)) * 255
    image = blocks.repeat(block, 0).repeat(block, 1)[:height, :width]
    return np.where(random.random(image.shape) < 0.1, 128, image).astype(np.uint8)


def check_preprocessing(device, channels, largest, cases):
    """Hold images from the host to the host's pixels exactly, and those on the device closely."""
    random = np.random.default_rng(channels)
    plain = echo(1, channels, 21, 26)
    with engine.compile(plain, device, batch=BATCH, brief=False) as compiled:
        for case in range(cases):
            settings = Preprocessing(
                resize=get_args(ResizeMode)[case % 6],
                filter=get_args(Filter)[case // 6 % 4 if cases > 6 else case % 4],
                channels=random.choice(["rgb", "bgr", "gray"]),
                scale=(1.0,),
                mean=(10.0, 20.0, 30.0)[:channels],
                crop=random.choice([1.0, 0.875]),
                fill=[114, "mean"][case // 2 % 2],
            )
            model = replace(plain, preprocessing=settings)
            network = compiled.view(model)
            images = [harsh_image(random, largest) for _ in range(random.integers(1, BATCH + 1))]
            expected = np.concatenate([normalise(fit_image(x, model)[0], model) for x in images])

            fitted = [FittedImage.of(x, model) for x in images]
            network.frames.resize_on_host_where_better(fitted)
            (actual,) = network.run_images(fitted, (), None)
            assert np.array_equal(actual[: len(images)], expected), settings

            # The fourth channel makes the pixels lie apart, as those of a camera's RGBA do.
            rgba = [to_device(network.queue, np.dstack([x, x[..., 0]])) for x in images]
            fitted = [FittedImage.of(x[..., :3], model) for x in rgba]
            (actual,) = network.run_images(fitted, (), None)
            assert np.abs(actual[: len(images)] - expected).max() <= 1, settings


def table_detector():
    """A YOLOv8 table of 299 anchors, which is no multiple of the kernel's eight."""
    net = Net(1, 3, 13, 23)
    boxes = net.binary("mul", net.unary("sigmoid", net.conv(net.x, 4)), np.float32(12))
    logits = net.binary("sub", net.conv(net.x, 60), np.float32(2.5))
    table = net(ops.Concat(1), boxes, net.unary("sigmoid", logits))
    return replace(net.model(net(ops.Reshape((1, 64, 299)), table)), head=Head("yolov8"))


def samples_of(model, images):
    return [image_sample(model, Source(Path(f"{n}.png")), x) for n, x in enumerate(images)]


def assert_gathering_changes_nothing(network, images, floor):
    """Hold the predictions from gathered candidates to those from whole outputs."""
    model = network.model
    whole = list(run_samples(network, samples_of(model, images), floor, keep_outputs=True))
    gathered = list(run_samples(network, samples_of(model, images), floor))
    assert all(result.outputs for result in whole)
    assert not any(result.outputs for result in gathered)
    selection = replace(model.selection, threshold=floor)
    expected = [result.record(selection) for result in whole]
    assert [result.record(selection) for result in gathered] == expected
    assert any(record["detections"] for record in expected)


def check_gathering(device):
    random = np.random.default_rng(0)
    images = [harsh_image(random, 40) for _ in range(4)]
    with engine.compile(table_detector(), device, batch=BATCH) as network:
        for floor in 0.01, 0.5:  # The first gives more rows than one download holds.
            assert_gathering_changes_nothing(network, images, floor)
