import itertools

import numpy as np
import pytest

from engine.graph import Listed
from engine.graph.names import short_name
from engine.profiling import tree_of
from engine.profiling.blocks import links
from engine.reports import MAX_BOXES, in_stages, lay_out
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
        is_beside = a.x + a.width <= b.x or b.x + b.width <= a.x
        assert is_beside or a.y + a.height <= b.y or b.y + b.height <= a.y
    for place, layer in enumerate(listing):
        assert all(units[read].y < units[place].y for read in layer.reads)
    for frame in (box for box in diagram.boxes if box.form == "frame"):
        for inner in (units[place] for place in frame.group.layers):
            assert frame.x < inner.x and inner.x + inner.width < frame.x + frame.width
            assert frame.y < inner.y and inner.y + inner.height < frame.y + frame.height
    link_count = sum(len(layer.reads) for layer in listing)
    assert tree.blocks or sum(wire.arrow for wire in diagram.wires) == link_count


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


def chain(*layers):
    """A listing in which each (name, kind, shape) reads the one before it."""
    rest = (Listed(name, kind, (n,), shape) for n, (name, kind, shape) in enumerate(layers))
    return (Listed("x", "input", shape=(1, 3, 64, 64)), *rest)


@pytest.mark.parametrize("seed", range(4))
def test_stages_keep_every_layer_in_order_with_few_boxes_at_each_level(seed):
    listing = random_listing(seed, 300)
    tree = in_stages(tree_of(listing))
    assert sorted(tree.root.layers) == list(range(300))
    assert len({block.key for block in tree.blocks}) == len(tree.blocks)
    for block in tree.root, *tree.blocks:
        assert len(block.children) <= MAX_BOXES
        assert all(writer < reader for writer, reader in links(block.children, listing))


def test_a_flat_network_is_folded_by_map_size_and_its_wires_have_shapes():
    layers = [(f"conv_{n}", "conv2d", (1, 8, 32 >> n // 10, 32 >> n // 10)) for n in range(30)]
    layers[5] = "conv_5", "pad", (1, 8, 34, 34)
    diagram = lay_out(in_stages(tree_of(chain(*layers))), ())
    names = [box.group.name.replace("\N{EN DASH}", "to") for box in diagram.boxes]
    assert names == ["x", "conv_0 to 9", "conv_10 to 19", "conv_20 to 29"]
    labels = sorted(diagram.labels, key=lambda label: label.y)
    assert [label.text for label in labels] == ["1x3x64x64", "1x8x32x32", "1x8x16x16", "1x8x8x8"]
    for box, label in zip(diagram.boxes, labels, strict=True):
        assert 0 <= label.y - (box.y + box.height) < label.height


def test_a_large_block_is_a_stage_by_itself():
    backbone = [(f"backbone/{n // 3}/{n}", "conv2d", (1, 8)) for n in range(15)]
    heads = [(f"head_{n}", "dense", (1, 8)) for n in range(12)]
    tree = in_stages(tree_of(chain(*backbone, *heads)))
    assert [len(group.layers) for group in tree.root.children] == [1, 15, 12]


def test_quantisation_is_a_badge_and_no_line():
    listing = (
        Listed("x", "input"),
        Listed("/a/one/Conv", "conv2d", (0,), dtype="int8"),
        Listed("/a/one/Conv_output_QuantizeLinear", "quantize", (1,), type="uint8, scale 0.1"),
        Listed("/a/two/Conv", "conv2d", (2,), dtype="float"),
        Listed("pool", "maxpool2d", (3,)),
        Listed("q", "quantize", (4,), type="uint8, scale 0.2"),
    )
    tree = tree_of(listing)

    def texts(unfolded):
        lines = [line for box in lay_out(tree, unfolded).boxes[1:] for line in box.lines]
        return [(line.left.split()[-1], line.badge) for line in lines]

    assert texts(()) == [("a", "1/2 int8"), ("pool", "uint8")]
    assert texts({tree.blocks[0].key})[1:3] == [("one", "int8"), ("two", "float")]


@pytest.mark.parametrize(
    ("name", "within", "short"),
    [
        ("/model.0/conv/Conv", "", "model.0/conv"),
        ("/model.2/cv1/conv/Conv", "model.2", "cv1/conv"),
        ("/model.2/Concat_1", "model.2", "Concat_1"),
        ("/features/features.1/conv/Conv", "", "features.1/conv"),
        ("__module.layer1.conv/aten::_convolution/Convolution", "", "layer1.conv"),
        ("net/block1/Relu6;net/block1/BiasAdd", "", "net/block1"),
        ("layer1.0.conv1", "layer1.0", "layer1.0.conv1"),
        ("/", "", "/"),
    ],
)
def test_names_lose_what_their_place_and_their_type_say(name, within, short):
    assert short_name(name, within) == short
