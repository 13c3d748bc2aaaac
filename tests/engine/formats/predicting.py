"""Run a model on photos, and hold what it finds against expected.json."""

import numpy as np

import engine
from engine.model import Selection
from engine.runtime.prediction.predicting import run_sources
from engine.vision.inputs.sources import find_sources


def findings(model, device, photos):
    """For each photo, what was found and the photo's size."""
    with engine.compile(model, device) as network:
        results = list(run_sources(network, find_sources(photos)))
    return [(result.findings(Selection()), result.size) for result in results]


def assert_detections(found, size, expected, more=0):
    """Scores within 0.01 and boxes within 2 pixels. One near the threshold may come or go.

    Darknet's own rules give a few `more` boxes than OpenCV's.
    """
    unmatched = list(found)
    for wanted in expected:
        box = np.clip(wanted["box"], 0, size * 2)
        same = [
            each
            for each in unmatched
            if each.label == wanted["label"]
            and abs(each.score - wanted["score"]) <= 0.01
            and np.abs(each.box - box).max() <= 2
        ]
        assert same or wanted["score"] < 0.27, f"{wanted} is not among {found}"
        unmatched = [each for each in unmatched if each not in same[:1]]
    assert sum(each.score >= 0.27 for each in unmatched) <= more
