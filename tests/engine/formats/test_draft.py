import random
import re
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.errors import ModelError, WouldReplace
from engine.formats import Draft, appraise

REST = "\n# Of the input.\n[input]\nshape = [3, 8, 8]  # Small.\n"
STYLES = {
    "lines": """# Top.
layers = [
  # The stem: { type = "relu" },
  { type = "conv2d", filters = 4, kernel = 1 },  # First.

  { type = "relu", name = "a # }" }  # Second.
  , { type = "add", from = "conv2d_1" }
]
""",
    "one line": 'layers = [{type="conv2d",filters=4,kernel=1},{type="relu",name="a # }"},'
    '{type="add",from="conv2d_1"}]  # All.\n',
    "tables": """# Top.

# The stem.
[[layers]]
type = "conv2d"  # First.
# Few.
filters = 4
kernel = [
  1, 1
]

[[layers]]
type = "relu"
name = "a # }"
[[ layers ]]  # Last.
type = "add"
from = "conv2d_1"
""",
}


def comments(draft):
    return sorted(re.findall(r"# [A-Z].*", draft.text))


@pytest.mark.parametrize("style", STYLES)
def test_seeded_edits_do_what_they_say_and_keep_every_comment(style):
    rng, first = random.Random(0), Draft(STYLES[style] + REST)
    draft, kinds = first, ["conv2d", "relu", "add"]
    for turn in range(60):
        place = rng.randrange(len(kinds))
        match rng.choice(["add", "move", "name", "remove"]):
            case "add":
                draft = draft.with_layer("tanh", place)
                kinds.insert(place + 1, "tanh")
            case "move" if place:
                draft = draft.moved(place, down=False)
                kinds.insert(place - 1, kinds.pop(place))
            case "name":
                draft = draft.changed(place, "name", f'"{turn}\\')
            case "remove" if kinds[place] == "tanh":
                draft = draft.without(place)
                del kinds[place]
        assert [layer["type"] for layer in draft.layers] == kinds
        assert draft.layers[kinds.index("add")]["from"] == draft.names[kinds.index("conv2d")]
        assert comments(draft) == comments(first) and draft.document["input"] == {
            "shape": [3, 8, 8]
        }


def test_a_comment_moves_with_its_layer_and_readers_of_a_removed_one_read_its_source():
    draft = Draft(STYLES["lines"] + REST)
    assert re.search(r"Second.\n\n  # The stem.*\n.*conv2d.*First", draft.moved(0, down=True).text)
    assert draft.without(0).layers[1]["from"] == "input"
    with pytest.raises(ModelError, match="taken"):
        draft.changed(0, "name", "a # }")


def test_shapes_and_costs_go_as_far_as_the_mistakes_allow(tmp_path):
    np.zeros(20, np.float32).tofile(tmp_path / "w.bin")
    draft = Draft(STYLES["lines"] + REST, tmp_path).with_weights(tmp_path / "w.bin")
    found = appraise(draft.with_layer("dense", 2))
    assert [(x.shape, x.parameters) for x in found.listing[1::3]] == [
        ((1, 4, 8, 8), 16),
        ((1, 10), 2570),
    ]
    assert (found.needs, found.has, found.problems) == (2586, 20, ()) and found.unfit
    assert not appraise(draft.changed(0, "filters", 5)).unfit
    broken = appraise(draft.changed(1, "type", "lstm"))
    assert [bool(x.shape) for x in broken.listing] == [True, True, False, False]
    assert "lstm" in broken.listing[2].problem and broken.needs is None


def test_an_example_is_saved_as_a_copy_that_finds_its_weights(tmp_path):
    draft = Draft.of(engine.load("shapes")).save(path := tmp_path / "mine.toml")
    assert not engine.load(path).timing_only and path.read_text().startswith("# A small detector")
    wider = draft.changed(0, "filters", 24).save(path)
    with pytest.raises(ModelError):
        engine.load(path)
    lenient = engine.load(path, lenient=True)
    assert lenient.timing_only and "do not fit" in lenient.notes[0]
    Path(path).write_text("# Edited elsewhere.\n" + wider.text, encoding="utf-8")
    with pytest.raises(WouldReplace):
        wider.save(path)
