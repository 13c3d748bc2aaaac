import json
from dataclasses import replace

import pytest

import engine
from engine.errors import InputError
from engine.model import RunSettings, Selection
from engine.profiling import Change
from engine.variants import (
    MeasurementStore,
    Variant,
    read_measurement,
    settings_as_json,
    with_json_settings,
)
from engine.variants.changing import apply_change
from tests.app.window import files
from tests.engine.profiling.profiles import profile_of, step


@pytest.fixture
def unstated(tmp_path):
    """An ONNX file that says nothing of its preprocessing."""
    return Variant(str(files.segmenter(tmp_path / "a.onnx")), {"head": "raw"}).load()


def reopened(variant):
    stored = json.loads(json.dumps(settings_as_json(variant)))
    return with_json_settings(Variant(variant.source), stored).load()[1]


@pytest.mark.parametrize(
    "changes",
    [
        [{"filter": "area"}],
        [{"head": "semantic"}, {"head": "raw"}],
        [{"head": "semantic"}],
        [{"mean": (0.5,)}, {"head": "semantic"}],
        [{"head": "semantic"}, {"channels": "bgr"}],
        [{"head": "semantic"}, {"preset": "caffe"}, {"head": "raw"}],
        [{"mean": (0.5,)}, {"preset": "caffe"}, {"preset": "0-1"}],
    ],
)
def test_adjusted_settings_open_again_with_the_same_values_and_origins(unstated, changes):
    variant, model = unstated
    for settings in changes:
        variant, model = variant.adjusted(model, **settings)
    again = reopened(variant)
    assert again.preprocessing == model.preprocessing and again.origins == model.origins


def test_choosing_a_head_leaves_its_preprocessing_assumed(unstated):
    variant, model = unstated[0].adjusted(unstated[1], head="semantic")
    assert model.assumes("normalisation") and reopened(variant).assumes("normalisation")
    assert variant.changed_settings == "head"


def test_the_key_ignores_thresholds_and_follows_everything_else():
    variant = Variant("shapes", pins={}, device="a")
    assert replace(variant, selection=Selection(threshold=0.9)).key == variant.key
    changes = [
        Change("", precision="fp16"),
        Change("", batch=2),
        Change("", input_size=(64, 32)),
        Change("", device="b"),
    ]
    assert len({variant.key, *(apply_change(variant, each).key for each in changes)}) == 5


def test_a_change_drops_the_pins_of_tuning_and_keeps_the_users():
    own = Variant("shapes", pins={"stem": "vector"})
    for change in Change("", precision="fp16"), Change("", input_size=(64, 64)):
        assert apply_change(own, change).pins == own.pins
        assert apply_change(replace(own, is_tuned=True), change).pins == {}


def test_a_definition_holds_a_variant(tmp_path):
    variant = Variant("shapes").with_settings(input_size=(96, 96), filter="area")
    _, adjusted = variant.load()
    engine.save_definition(replace(adjusted, run=RunSettings("fp16", 2)), tmp_path / "a.toml")
    model = engine.load(tmp_path / "a.toml")
    assert (model.image_shape, model.preprocessing.filter) == ((96, 96, 3), "area")
    assert model.run.resolve() == ("fp16", 2)


def test_the_store_saves_prunes_and_restores_measurements(tmp_path):
    def save():
        for write in store.pending_writes():
            write()

    store = MeasurementStore(tmp_path)
    variant = Variant("shapes", {"input_size": (64, 64)}, pins={"a": "b"}, is_tuned=True)
    first, second, _ = (store.add(profile_of(step("a", 1)), "quick", variant) for _ in range(3))
    store.amend(first, name="mine")
    save()
    store.prune()
    save()
    later = MeasurementStore(tmp_path)
    for file in later.stored_files():
        later.restore(read_measurement(file))
    assert [(each.number, each.name) for each in later.measurements] == [(1, "mine"), (3, "")]
    assert later.measurements[0].variant.key == variant.key
    assert later.measurements[0].variant.is_tuned and not later.pending_writes()
    assert later.add(second.profile, "full").number == 4
    (tmp_path / "00009-x.json").write_text("{}")
    with pytest.raises(InputError, match="cannot be read"):
        read_measurement(tmp_path / "00009-x.json")
