"""The time of a heat map, and the window's stalls while a large evaluation is looked into.

python -m tests.benchmarks.errors [--model resnet18] [--images 2000] [--only heat|stalls]
"""

import argparse
import gc
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import engine
from engine.checking import heat_map
from engine.checking.occlusion import PASSES
from engine.examples import EXAMPLES
from engine.vision import Source, read_image
from tests.benchmarks.window import opened, report, resting, run_until
from tests.engine.vision import labelled

_DISTINCT_IMAGES = 20


def time_heat_map(name, device):
    model = engine.load(name)
    source = Source(EXAMPLES["shapes"].samples[0])
    image = read_image(source.path)
    with engine.compile(model, device) as network:
        latency_ms = engine.profile(network, seconds=1).latency_ms.median
        times = []
        for _ in range(3):
            start = time.perf_counter()
            heat_map(network, source, image, model.selection)
            times.append(time.perf_counter() - start)
    seconds = statistics.median(times)
    ratio = 1000 * seconds / (PASSES * latency_ms)
    report(f"A heat map of {name}", f"{seconds:.2f} s, {ratio:.2f} of {PASSES} runs", "5 s")


def mislabelled_set(folder, count):
    """Write a COCO data set in which three objects in four have the wrong class."""
    file = labelled.coco(folder, _DISTINCT_IMAGES)
    document = json.loads(file.read_text())
    ids = [category["id"] for category in document["categories"]]
    images, annotations = [], []
    for number in range(count):
        original = document["images"][number % _DISTINCT_IMAGES]
        images.append(original | {"id": number, "file_name": f"{number}.png"})
        os.link(folder / "val2017" / original["file_name"], folder / "val2017" / f"{number}.png")
        for each in document["annotations"]:
            if each["image_id"] == original["id"]:
                wrong = ids[ids.index(each["category_id"]) - (len(annotations) % 4 > 0)]
                own = {"id": len(annotations) + 1, "image_id": number, "category_id": wrong}
                annotations.append(each | own)
    file.write_text(json.dumps(document | {"images": images, "annotations": annotations}))
    return file


def measure_stalls(file, device):
    from PySide6.QtCore import QTimer

    from tests.app.driving import pick

    with opened(device=device) as window:
        session = window.session
        view = window.panels["Mistakes"]
        steps = {
            "evaluating": lambda: session.evaluating.open(file),
            "opening Mistakes": lambda: window.reveal("Mistakes"),
            "choosing a kind": lambda: view.kinds["wrong class"].click(),
            "choosing a class": lambda: pick(view.classes, "star"),
            "scrolling to the end": view.grid.scrollToBottom,
            "making a heat map": view.detail.explain.toggle.trigger,
            "opening Slices": lambda: window.reveal("Slices"),
            "opening Confusion": lambda: window.reveal("Confusion"),
            "collecting all garbage": gc.collect,
            "changing a setting": lambda: session.models.adjust(channels="bgr"),
            "evaluating that": session.evaluating.start,
            "opening Changes": lambda: window.reveal("Changes"),
            "opening an image": lambda: session.predict_on(session.review.mistake.path),
        }
        for name, step in steps.items():
            earliest = time.perf_counter() + 0.3
            QTimer.singleShot(0, step)

            def is_done(earliest=earliest):
                is_busy = session.evaluating.running or not resting(window)
                return time.perf_counter() > earliest and not is_busy

            report(f"Longest stall, {name}", f"{run_until(window, is_done)[0]:.0f} ms", "100 ms")
        report("Mistakes", f"{len(session.review.scored.mistakes):,}", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="resnet18", help="The model of the heat map.")
    parser.add_argument("--images", type=int, default=2000)
    parser.add_argument("--device")
    parser.add_argument("--only", choices=["heat", "stalls"])
    given = parser.parse_args()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    report("", "measured", "target")
    if given.only != "stalls":
        time_heat_map(given.model, given.device)
    if given.only != "heat":
        with tempfile.TemporaryDirectory() as scratch:
            measure_stalls(mislabelled_set(Path(scratch), given.images), given.device)


if __name__ == "__main__":
    main()
