"""A slice is named when it is really worse, and seldom otherwise.

`pytest --exhaustive -s tests/engine/vision/metrics/test_slices.py` prints the rates in full.
"""

import cv2
import numpy as np
import pytest

from engine.examples.shapes.images import draw_image
from engine.vision.metrics.errors.mistakes import Diagnosis
from engine.vision.metrics.errors.slices import SIGNIFICANCE, find_slices, holm, natural_breaks
from engine.vision.metrics.errors.traits import Traits, traits_of

SIZES = {"map_small": 0, "map_medium": 0, "map_large": 0}


def random_traits(rng, count):
    return [Traits(*pair) for pair in rng.beta(4, 4, (count, 2))]


def classified(is_right):
    return Diagnosis((), [], "Top-1", np.column_stack([is_right, np.ones(len(is_right))]))


def detected(rng, count, small_factor=1.0):
    """A detector for which whole images are easy or hard, so that their objects fail together."""
    objects = rng.geometric(0.2, count)
    by_size = rng.multinomial(objects, [0.2, 0.5, 0.3]).T
    found = rng.binomial(by_size, rng.beta(2, 1, count) * [[small_factor], [1], [1]])
    counts = np.dstack([found, by_size])
    return Diagnosis((), [], "F1", counts.sum(axis=0), counts_by_size=counts, objects=objects)


def lopsided(rng, count):
    """A good detector, on images in which few objects are not of medium size."""
    objects = rng.integers(2, 7, count)
    by_size = rng.multinomial(objects, [0, 0.95, 0.05]).T
    found = rng.binomial(by_size, 0.9)
    counts = np.dstack([2 * found, found + by_size])
    return Diagnosis((), [], "F1", counts.sum(axis=0), counts_by_size=counts, objects=objects)


SIMULATIONS = {
    "classes": lambda rng, count: classified(rng.random(count) < 0.8),
    "boxes": detected,
    "lopsided": lopsided,
}


def named(diagnosis, traits):
    return [each.name for each in find_slices(diagnosis, traits, SIZES) if each.is_worse]


@pytest.mark.rotating(1)
@pytest.mark.parametrize("task", SIMULATIONS)
def test_false_alarms_are_as_rare_as_promised(task, exhaustive):
    rng = np.random.default_rng(0)
    trials = 2000 if exhaustive else 60
    alarms = 0
    for _ in range(trials):
        count = rng.choice([30, 100, 300])
        alarms += bool(named(SIMULATIONS[task](rng, count), random_traits(rng, count)))
    print(f"{task}: a slice was named in {alarms} of {trials} trials.")
    standard_error = np.sqrt(SIGNIFICANCE * (1 - SIGNIFICANCE) / trials)
    assert alarms / trials <= SIGNIFICANCE + 2 * standard_error


def test_a_few_objects_without_a_mistake_do_not_make_the_others_worse():
    counts = np.zeros((3, 160, 2), int)
    counts[1] = 8, 8
    counts[1, :64] = 6, 7
    counts[2, 100:119] = 2, 2
    diagnosis = Diagnosis((), [], "F1", counts.sum(axis=0), counts_by_size=counts)
    assert not named(diagnosis, [Traits()] * 160)


def test_nine_dark_images_among_eleven_mistakes_are_named():
    rng = np.random.default_rng(0)
    traits = random_traits(rng, 120)
    traits[:15] = [each._replace(brightness=0.1 * each.brightness) for each in traits[:15]]
    is_right = np.ones(120, bool)
    is_right[[*range(9), 50, 90]] = False
    assert named(classified(is_right), traits) == ["darkest images"]


def test_small_objects_and_crowded_images_are_named():
    rng = np.random.default_rng(0)
    traits = random_traits(rng, 200)
    assert named(detected(rng, 200, small_factor=0.4), traits) == ["small objects"]
    objects = rng.choice([1, 5, 30], 200)
    found = rng.binomial(objects, np.where(objects == 30, 0.5, 0.9))
    diagnosis = Diagnosis((), [], "F1", np.column_stack([found, objects]), objects=objects)
    assert named(diagnosis, traits) == ["most crowded images"]


@pytest.mark.parametrize("traits", [[Traits(0.5, 0.5)] * 20, [Traits()] * 20, [Traits(0.1, 0.2)]])
def test_images_that_are_alike_or_unknown_give_no_slices(traits):
    assert not find_slices(classified(np.arange(len(traits)) % 2), traits, {})


def test_holms_correction_and_the_natural_breaks():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert natural_breaks(np.array([1, 2, 3, 20, 21, 22, 23, 24, 25, 50, 51.0])) == [20, 50]


def test_dimming_changes_only_the_brightness_and_blurring_only_the_sharpness():
    image, _ = draw_image(np.random.default_rng(0), 640, 480)
    plain = traits_of(image)
    dim = traits_of((0.5 * image).round().astype(np.uint8))
    blurred = traits_of(cv2.GaussianBlur(image, (0, 0), 4))
    assert dim == pytest.approx((0.5 * plain.brightness, plain.sharpness), rel=0.1)
    assert blurred.brightness == pytest.approx(plain.brightness, abs=0.01)
    assert blurred.sharpness < 0.7 * plain.sharpness
