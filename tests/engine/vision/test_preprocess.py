import numpy as np
import pytest
from PIL import Image

from engine.errors import InputError
from engine.vision.preprocessing.fitting import as_rgb, fit_image, normalise
from tests.engine.vision.making import model_of, red_corner

MODES = ["stretch", "letterbox", "letterbox-corner", "crop"]


def noise(width, height):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def bright_box(pixels):
    """The edges of a white box on black, to a fraction of a pixel."""
    light = pixels[..., 0] / 255
    edges = []
    for profile in light.max(axis=0), light.max(axis=1):
        centre = np.average(np.arange(len(profile)) + 0.5, weights=profile)
        edges.append((centre - profile.sum() / 2, centre + profile.sum() / 2))
    return np.transpose(edges).ravel()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("size", "box"), [((3775, 1571), (1500, 300, 2300, 1200)), ((301, 977), (40, 400, 222, 555))]
)
def test_a_known_box_comes_back(mode, size, box):
    picture = np.zeros((size[1], size[0], 3), np.uint8)
    picture[box[1] : box[3], box[0] : box[2]] = 255
    model = model_of((1, 3, 1280, 1280), resize=mode, filter="area", fill=0, crop=0.9)
    pixels, placement = fit_image(picture, model)
    assert placement.to_image(bright_box(pixels)) == pytest.approx(box, abs=1)


@pytest.mark.parametrize("mode", MODES[:3])
def test_a_box_in_a_picture_of_one_row_comes_back(mode):
    picture = np.zeros((1, 2000, 3), np.uint8)
    picture[:, 700:1300] = 255
    pixels, placement = fit_image(picture, model_of((1, 3, 1280, 1280), resize=mode, fill=0))
    assert placement.to_image(bright_box(pixels)) == pytest.approx((700, 0, 1300, 1), abs=1)


def test_cropping_a_thin_strip_keeps_its_middle():
    picture = np.zeros((1, 200_001, 3), np.uint8)
    picture[:, 99_990:100_010] = 255
    pixels, placement = fit_image(picture, model_of((1, 3, 224, 224), resize="crop"))
    assert pixels.min() == 255
    assert placement.input_box == pytest.approx((100_000, 0, 100_001, 1), abs=0.01)


def test_letterbox_puts_the_odd_bar_at_the_bottom():
    black = np.zeros((5, 8, 3), np.uint8)
    centred, _ = fit_image(black, model_of((1, 3, 8, 8), resize="letterbox"))
    corner, _ = fit_image(black, model_of((1, 3, 8, 8), resize="letterbox-corner"))
    assert centred[:, 0, 0].tolist() == [114, 0, 0, 0, 0, 0, 114, 114]
    assert corner[:, 0, 0].tolist() == [0, 0, 0, 0, 0, 114, 114, 114]


def test_bicubic_crop_is_pillows():
    picture = noise(451, 300)
    model = model_of((1, 3, 224, 224), resize="crop", filter="bicubic", crop=0.95)
    resized = Image.fromarray(picture).resize((353, 235), Image.Resampling.BICUBIC)
    assert np.array_equal(fit_image(picture, model)[0], resized.crop((64, 6, 288, 230)))


@pytest.mark.parametrize("channels_last", [False, True])
def test_normalising_follows_the_models_channel_order_and_layout(channels_last):
    picture = noise(13, 7)
    model = model_of(
        (1, 7, 13, 3) if channels_last else (1, 3, 7, 13),
        channels="bgr",
        channels_last=channels_last,
        scale=(0.5,),
        mean=(1, 2, 3),
        std=(4, 5, 6),
    )
    pixels, _ = fit_image(picture, model)
    expected = (picture[None, ..., ::-1] * 0.5 - (1, 2, 3)) / (4, 5, 6)
    tensor = normalise(pixels, model)
    assert tensor.dtype == np.float32
    assert tensor.flags.c_contiguous
    assert np.allclose(tensor if channels_last else tensor.transpose(0, 2, 3, 1), expected, 0, 1e-5)
    assert np.array_equal(as_rgb(pixels, model), picture)


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        ((1, 1, 40, 60), "rgb"),
        ((1, 3, 40, 60), "gray"),
        ((1, 4, 40, 60), "gray"),
        ((1, 40, 60), "rgb"),
    ],
)
def test_grey_fills_every_channel(shape, order):
    model = model_of(shape, channels=order, scale=(1,))
    tensor = normalise(fit_image(red_corner(), model)[0], model)
    assert tensor.shape == shape
    assert (tensor[..., 0, 0] == 76).all()
    assert (tensor[..., -1, -1] == 128).all()


@pytest.mark.parametrize(("shape", "cause"), [((1, 784), "not an image"), ((1, 6, 8, 8), "6 chan")])
def test_an_input_that_is_no_picture_is_explained(shape, cause):
    with pytest.raises(InputError, match=cause):
        fit_image(red_corner(), model_of(shape))
