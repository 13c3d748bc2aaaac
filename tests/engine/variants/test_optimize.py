import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

import engine
from engine.errors import Cancelled, InputError, ModelError
from engine.examples import EXAMPLES
from engine.profiling.changes import ScoreChange
from engine.runtime import TuningResult
from engine.variants import (
    Goal,
    Measurement,
    Variant,
    compare_variants,
    pareto_front,
    read_images,
    save_result,
)
from engine.variants.optimizing import choosing
from engine.variants.optimizing.bench import Bench
from engine.variants.optimizing.search import _Search
from engine.variants.optimizing.sizes import smaller_sizes
from engine.variants.store import SearchRecord
from engine.vision import Score, Source
from tests import brief_search
from tests.app.window import files
from tests.engine.profiling.profiles import profile_of, step
from tests.engine.vision import labelled

PHOTOS = EXAMPLES["shapes"].samples
NOISE = 0.004, -0.004, 0.002, -0.002, 0.0, 0.0


@pytest.fixture
def brief(monkeypatch):
    brief_search.shorten(monkeypatch)
    brief_search.time_by_work(monkeypatch)


def rows_of(*figures, **more):
    """Variants from triples of speed-up, score and agreement. The first is the original."""
    measurements = []
    for number, (speed_up, value, agreement) in enumerate(figures):
        left_out = tuple(value + each for each in NOISE[number:] + NOISE[:number])
        score = Score("set", "same", 6, {"map50_95": value}, (), left_out)
        record = SearchRecord(str(number), 100 / speed_up, speed_up, 0.01, agreement)
        record = replace(record, **more.get(f"row{number}", {}))
        profile = replace(profile_of(step("a", 1)), score=score)
        measurements.append(Measurement(number, profile, "search", Variant("m"), search=record))
    return compare_variants(measurements, measurements[0])


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        (Goal(speed_up=2, max_drop=0.03), 2),  # Row 3 scores higher, but only by chance.
        (Goal(target_ms=50), 2),
        (Goal(speed_up=4), 4),
        (Goal(speed_up=4, max_drop=0.03), None),
        (Goal(max_drop=0.03), 3),
        (Goal(max_drop=0), 0),
        (Goal(), 1),
        (Goal(target_ms=500), 0),
    ],
)
def test_the_winner_follows_the_goal_and_distrusts_a_lucky_score(goal, expected):
    rows = rows_of((1, 0.5, 1), (1.5, 0.49, 0.9), (2.2, 0.48, 0.8), (3, 0.485, 0.6), (5, 0.3, 0.4))
    winner = choosing.winner(rows, goal)
    assert (winner and winner.measurement.number) == expected
    assert [row.measurement.number for row in pareto_front(rows)] == [4, 3, 1, 0]
    if not winner:
        assert [row.measurement.number for row in choosing.nearest(rows, goal)] == [3, 4]


def test_a_variant_that_fails_on_other_images_does_not_win():
    failed = {"confirmation": ScoreChange("set", 30, "map50_95", 0.5, 0.4, 0.02)}
    rows = rows_of((1, 0.5, 1), (1.5, 0.49, 0.9), (3, 0.5, 0.6), row2=failed)
    assert choosing.winner(rows, Goal(max_drop=0.03)) is rows[1]


@pytest.mark.parametrize(
    "goal",
    [{"speed_up": 0}, {"max_drop": 3}, {"max_drop": float("nan")}, {"speed_up": 2, "target_ms": 5}],
)
def test_a_senseless_goal_is_refused(goal):
    with pytest.raises(InputError):
        Goal(**goal)


@pytest.mark.parametrize(
    ("count", "sizes"), [(27, (27, 0, 27)), (45, (35, 0, 10)), (120, (67, 33, 20))]
)
def test_images_are_set_aside_only_where_there_are_enough(tmp_path, count, sizes):
    for number in range(count):
        (tmp_path / f"{number}.png").touch()
    images = read_images(engine.load("shapes"), tmp_path, (), engine.silent)
    parts = images.search, images.confirmation, images.calibration
    assert tuple(map(len, parts)) == sizes and not images.dataset
    assert images.calibrates_on_scored == (count == 27)
    assert not set(images.search) & set(images.confirmation)


def test_damaged_labels_are_not_taken_for_absent_ones(tmp_path):
    file = labelled.coco(tmp_path, 3)
    file.write_text(file.read_text()[:-30])
    with pytest.raises(InputError, match="instances_val2017"):
        read_images(engine.load("shapes"), tmp_path, (), engine.silent)


def test_other_files_in_a_labels_folder_nearby_are_not_labels(tmp_path):
    labelled.draw(tmp_path / "photos", 2)
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / "imagenet-old.txt").write_text("tench\ngoldfish\n")
    images = read_images(engine.load("shapes"), tmp_path / "photos", (), engine.silent)
    assert len(images.search) == 2 and not images.dataset


def test_sizes_take_the_shape_of_the_images_too(tmp_path):
    model = engine.load("shapes", input_size=(640, 640))
    Image.new("RGB", (320, 180)).save(tmp_path / "wide.png")
    sizes = smaller_sizes(model, [Source(tmp_path / "wide.png")])
    assert {(640, 352), (512, 512), (512, 288)} <= set(sizes) and (640, 640) not in sizes
    areas = [width * height for width, height in sizes]
    assert areas == sorted(areas, reverse=True)
    cropping = engine.load("shapes", input_size=(640, 640), resize="crop")
    assert all(w == h for w, h in smaller_sizes(cropping, [Source(tmp_path / "wide.png")]))


def test_the_winner_is_confirmed_on_other_images_and_a_hopeless_variant_is_dropped(
    monkeypatch, device, tmp_path
):
    brief_search.shorten(monkeypatch, int8=True)
    brief_search.time_by_work(monkeypatch)
    monkeypatch.setattr("engine.variants.optimizing.sizes._SCALES", (0.75,))
    data = labelled.yolo(tmp_path, 75)
    result = engine.optimize(engine.load("shapes"), data, max_drop=0.1, device=device)
    record = result.best.measurement.search
    assert result.best.load().graph.quantised and record.retimed
    assert (result.best.score.images, record.confirmation.images) == (33, 30)
    assert "30 unseen images" in result.key_figures(result.best)[2].caption
    assert not any("flatter" in note for note in result.notes)
    dropped = result.as_dict()["dropped"]  # This model's boxes are right only at its own size.
    assert dropped and all(x["input_size"] == [96, 96] and x["images"] < 33 for x in dropped)


def test_a_cancelled_search_keeps_what_it_has_and_resumes(brief, device, tmp_path, monkeypatch):
    shutil.copytree(PHOTOS[0].parent, tmp_path / "in", ignore=shutil.ignore_patterns("*[!g]"))
    measured = []
    measure = Bench.measure
    monkeypatch.setattr(Bench, "measure", lambda *a: (measure(*a), measured.append(a[1])))
    updates = []

    def progress(*_):
        if len(updates) > 1:
            raise Cancelled

    def run(**more):
        return engine.optimize(engine.load("shapes"), tmp_path / "in", device=device, **more)

    with pytest.raises(Cancelled):
        run(progress=progress, on_update=updates.append)
    assert len(updates[-1].variants) == 2 and not updates[-1].is_finished
    result = run()
    assert measured == ["fp32-96x96", "fp32-32x32"] and len(result.variants) == 3
    assert result.original.metrics["map50_95"] == 1 and "no labels" in result.notes[0]


def test_a_time_limit_still_gives_a_result(brief, device, tmp_path):
    result = engine.optimize("shapes", labelled.yolo(tmp_path, 4), seconds=1e-3, device=device)
    assert result.ran_out_of_time and result.best is result.original and len(result.measured) == 1


def test_a_model_without_a_usual_metric_is_scored_by_its_own_answers(brief, device, tmp_path):
    model = engine.load(files.segmenter(tmp_path / "a.onnx"), head="semantic", input_size=(64, 64))
    images = files.pictures(tmp_path / "in", 3)
    result = engine.optimize(model, images, speed_up=1.5, device=device)
    assert result.original.metrics == {"agreement": 1} and result.best.speed_up > 1.5


def test_the_saved_folder_can_be_moved_and_has_the_tuned_kernels(device, tmp_path, monkeypatch):
    tune_step = _Search._tune
    brief_search.shorten(monkeypatch)
    monkeypatch.setattr(_Search, "_tune", tune_step)
    monkeypatch.setattr("engine.variants.optimizing.search.smaller_sizes", lambda *_: [])

    def pin_a_rival(network, *_):
        step = [step for step in network.steps if len(step.candidates) > 1][-1]
        return TuningResult({step.name: step.candidates[1].label}, 2, 1, 1, 0, (), ())

    def image_timer(network):
        return lambda count: [1 if network.model.pins else 2] * count

    monkeypatch.setattr("engine.variants.optimizing.search.tune", pin_a_rival)
    monkeypatch.setattr("engine.variants.optimizing.bench.image_timer", image_timer)
    source = tmp_path / "source"
    source.mkdir()
    for name in "shapes.toml", "shapes.safetensors":
        shutil.copy(PHOTOS[0].with_name(name), source)
    result = engine.optimize(source / "shapes.toml", PHOTOS, tmp_path / "out", device=device)
    save_result(result, tmp_path / "out")  # An unchanged result is replaced without a question.
    shutil.rmtree(source)
    model = engine.load(Path(shutil.move(tmp_path / "out", tmp_path / "moved"), "best.toml"))
    assert model.pins == result.best.measurement.variant.pins != {} and not model.timing_only
    with engine.compile(model, device) as network:
        assert {
            step.name: step.candidate.label for step in network.steps
        }.items() >= model.pins.items()


def test_random_weights_are_refused(device):
    with pytest.raises(ModelError, match="random weights"):
        engine.optimize("parking-mobilenet", PHOTOS, device=device)
