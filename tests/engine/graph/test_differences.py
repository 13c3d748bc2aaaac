from dataclasses import astuple, replace

import numpy as np
import pytest

import engine
from engine.graph import Listed, diff_listings, listing_of
from tests.engine.reports.test_diagram import chain, random_listing

BIG = 1, 8, 32, 32
SMALL = 1, 8, 16, 16


def differences(before, after):
    return [astuple(each) for each in diff_listings(before, after).differences.values()]


def numbered(*layers):
    """Name the layers by their position, as Darknet does."""
    return chain(*((f"layer_{n}", *layer) for n, layer in enumerate(layers)))


def test_one_new_layer_is_one_difference_though_it_renames_the_rest():
    rest = [("maxpool2d", SMALL), ("conv2d", SMALL), ("relu", SMALL), ("conv2d", SMALL)]
    before = numbered(("conv2d", BIG), *rest)
    after = numbered(("conv2d", BIG), ("sigmoid", BIG), *rest)
    assert differences(before, after) == [("added", "layer_1", "", "sigmoid 1x8x32x32")]
    assert differences(after, before) == [("removed", "layer_1", "sigmoid 1x8x32x32", "")]
    merged = diff_listings(after, before).merged
    assert merged[2].reads == (1,) and set(merged[3].reads) == {1, 2}


def test_branches_in_another_order_are_no_difference():
    branches = Listed("a", "relu", (0,), BIG), Listed("b", "conv2d", (0,), SMALL)
    start = Listed("x", "input", shape=BIG)
    assert not differences((start, *branches), (start, *branches[::-1]))


def test_quantising_changes_types_and_adds_no_layers():
    before = chain(("conv", "conv2d", BIG), ("pool", "maxpool2d", SMALL))
    after = (
        before[0],
        replace(before[1], dtype="int8"),
        Listed("q", "quantize", (1,), BIG, type="uint8, scale 0.1"),
        replace(before[2], reads=(2,), type="uint8, scale 0.1"),
    )
    assert differences(before, after) == [
        ("changed", "conv", "float", "int8"),
        ("changed", "pool", "float", "uint8"),
    ]


def test_another_input_size_changes_shapes_and_nothing_else():
    before = listing_of(engine.load("shapes").graph)
    diff = diff_listings(before, listing_of(engine.load("shapes", input_size=(96, 96)).graph))
    assert diff.counts == {"changed": len(before)}
    assert astuple(diff.differences[1]) == ("changed", "stem.0.0", "1x16x64x64", "1x16x48x48")


def test_a_larger_kernel_shows_in_the_parameters():
    before = chain(("conv", "conv2d", BIG))
    models = [(before[0], replace(before[1], parameters=count)) for count in (216, 600)]
    assert differences(*models) == [("changed", "conv", "216 parameters", "600 parameters")]


@pytest.mark.parametrize("seed", range(6))
def test_the_merged_listing_holds_both_models_in_running_order(seed):
    rng = np.random.default_rng(seed)
    before, after = (
        tuple(replace(x, kind=str(rng.choice(["relu", "add", "conv2d"]))) for x in listing)
        for listing in (random_listing(seed, 40), random_listing(seed + 6, 30))
    )
    diff = diff_listings(before, after)
    assert len(before) - diff.counts["removed"] == len(after) - diff.counts["added"]
    kept = [x.name for index, x in enumerate(diff.merged) if diff.kind_at(index) != "removed"]
    assert kept == [x.name for x in after]
    assert all(read < index for index, x in enumerate(diff.merged) for read in x.reads)
