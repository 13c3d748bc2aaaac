import itertools

import numpy as np
import pytest

from engine.graph import Listed
from engine.profiling import tree_of
from engine.reports import lay_out
from tests.engine.profiling.profiles import step


def random_listing(seed, count):
    """Names from a few blocks in no order, with branches, long skips and loose weights."""
    rng, layers = np.random.default_rng(seed), [Listed("x", "input")]
    for n in range(1, count):
        reads = {
            max(n - rng.choice([1, 1, 1, 2, 4, 30]), 0) for _ in range(rng.choice([0, 1, 1, 2]))
        }
        block = f"/m.{n // 12 + rng.choice([0, 0, 0, 1])}/cv{rng.integers(3)}/" * (seed % 2)
        layers.append(Listed(f"{block}n{n}", "relu", tuple(map(int, reads))))
    return tuple(layers)


@pytest.mark.parametrize("seed", range(12))
def test_boxes_never_overlap_and_every_layer_is_below_what_it_reads(seed):
    listing = random_listing(seed, 400 if seed < 2 else 70)
    tree = tree_of(listing)
    diagram = lay_out(tree, {block.key for block in tree.blocks})
    units = {box.group.layers[0]: box for box in diagram.boxes if box.form == "unit"}
    assert sorted(units) == list(range(len(listing)))
    for a, b in itertools.combinations(units.values(), 2):
        assert abs(a.x - b.x) >= a.width or a.y + a.height <= b.y or b.y + b.height <= a.y
    for place, layer in enumerate(listing):
        assert all(units[read].y < units[place].y for read in layer.reads)
    for frame in (box for box in diagram.boxes if box.form == "frame"):
        for inner in (units[place] for place in frame.group.layers):
            assert frame.x < inner.x and inner.x + inner.width < frame.x + frame.width
            assert frame.y < inner.y and inner.y + inner.height < frame.y + frame.height
    links = sum(len(layer.reads) for layer in listing)
    assert tree.blocks or sum(wire.arrow for wire in diagram.wires) == links


def test_blocks_come_from_names_and_total_their_steps():
    names = "layer1.0.conv1", "layer1.0.bn1", "layer1.0.conv2", "layer1.1.conv1", "fc"
    listing = (
        Listed("x", "input"),
        *(Listed(name, "conv2d", (n,)) for n, name in enumerate(names)),
    )
    steps = [step(names[0], 2, layers=names[:2]), step(names[2], 3), step(names[3], 4)]
    tree = tree_of(listing, steps)
    assert {block.title: tree.ms(block) for block in tree.blocks} == {"layer1": 9, "layer1.0": 5}
    folded = lay_out(tree, ()).boxes
    assert [box.form for box in folded] == ["unit", "folded", "unit"]
    assert folded[1].lines[0].right == "9 ms · 100%"
