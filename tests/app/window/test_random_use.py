"""Seeded sequences of what an impatient user does. No result may outlive what it was made for."""

import random
import threading

from app.state.predict import batch
from tests.app import driving
from tests.app.driving import command, drop, pick, pump, settle, wait_for
from tests.app.window import files

STEPS = 70


def right_label(target, colour):
    """Weights named N.bin shift the answer N places, and BGR swaps red and blue."""
    names = list(files.COLOURS)
    channel = names.index(colour)
    channel = 2 - channel if target.model.preprocessing.channels == "bgr" else channel
    return names[(channel + int(target.model.files.weights[0].stem)) % 3]


def check(window):
    session, viewer = window.session, window.session.viewer
    target = session.active.loaded
    if not target:
        assert (
            not viewer.answer
            and not driving.results(window)
            and not window.image.canvas.painting.outlines
        )
        assert not any(driving.labels(window).values())
        return
    assert target.model is session.models.model and target.options == session.active.options
    assert target.device == session.devices.current == window.toolbar.device.value
    assert target.model.name in window.windowTitle()
    if viewer.answer:
        colour = list(files.COLOURS)[viewer.image[0, 0].argmax()]
        assert driving.results(window)[0] == right_label(target, colour)
    for name, label in driving.labels(window).items():
        if label and name.endswith(".png"):
            assert label == right_label(target, name.removesuffix(".png").split("-")[1])


def some_move(window, rng, droppable):
    session, toolbar = window.session, window.toolbar
    usable = [device for device in session.devices.all if device.usable]
    moves = [
        lambda: drop(window, *rng.sample(droppable, rng.randint(1, 3))),
        lambda: drop(window, rng.choice(droppable)),
        lambda: usable and session.devices.choose(rng.choice(usable)),
        lambda: pick(toolbar.precision, rng.choice(["fp32", "fp16"])),
        window.panels["Advice"].fuse.click,
        lambda: (
            (runs := [row.measurement for row in session.variant_list.rows])
            and session.active.use(rng.choice(runs).variant)
        ),
        lambda: session.contrast.choose(
            rng.choice([None, *[row.measurement for row in session.variant_list.rows]])
        ),
        session.contrast.search,
        lambda: session.models.adjust(channels=rng.choice(["rgb", "bgr"])),
        lambda: session.gallery.step(rng.randint(-9, 9)),
        lambda: session.gallery.current and session.gallery.remove(session.gallery.current),
        lambda: session.gallery.sort(rng.choice(["added", "label", "lowest score"])),
        lambda: window.reveal(rng.choice(sorted(window.panels.keys() - {"Doctor"}))),
        lambda: wait_for(lambda: session.active.variant or session.workers.opencl.idle),
        *(
            command(window, name).trigger
            for name in (
                "Run all",
                "Run all",
                "Pause or",
                "Cancel",
                "Run again",
                "Play or",
                "Reload",
            )
        ),
    ]
    return rng.choice(moves)


def test_random_use(start, tmp_path, monkeypatch, exhaustive, subtests):
    monkeypatch.setattr(batch, "SLICE_S", 0.002)
    models = [files.classifier(tmp_path, str(shift), shift) for shift in range(3)]
    pictures = files.pictures(tmp_path / "many", 60)
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "bad.toml").write_text("layers = ")
    clip = files.video(tmp_path / "clip.avi", 30, 100)
    others = "1.bin", "2.bin", "many", "empty.jpg", "bad.toml", "absent.png"
    droppable = [*models, *pictures[:3], clip, *(tmp_path / name for name in others)]
    threads = set(threading.enumerate())
    for seed in range(60 if exhaustive else 3):
        with subtests.test(seed=seed):
            rng, window = random.Random(seed), start(models[0], pictures[0].parent)
            for _ in range(STEPS):
                some_move(window, rng, droppable)()
                check(window)
                pump(rng.choice([0, 0, 1, 5, 20]))
                check(window)
                assert not any(
                    "has the details" in n.text for n in window.session.notices.posted.values()
                )
            if seed % 2:
                window.session.player.pause()
                drop(window, pictures[0])
                settle(window)
                window.session.run_again()
                settle(window)
                check(window)
                assert driving.results(window)
            driving.close(window)
            assert not set(threading.enumerate()) - threads  # An earlier test's may have ended.
