"""A figure carries its uncertainty, and no verdict contradicts another."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from engine.checking import RuntimeVerdict
from engine.profiling.other_load import OtherLoad
from engine.reports import advise, decision, decision_table
from engine.tolerances import TensorAgreement
from engine.vision import Score
from tests.engine.profiling.profiles import profile_of, step

HARD = np.random.default_rng(0).permutation(400) / 400


def variant(ms, accuracy, **fields):
    """Every variant finds the same images hard."""
    right = accuracy > HARD
    left_out = tuple(np.delete(right, np.s_[n::40]).mean() for n in range(40))
    score = Score("set", "same", len(right), {"top1": right.mean()}, (), left_out)
    return profile_of(step("a"), latency=ms, score=score, **fields)


@pytest.mark.parametrize(
    ("target_ms", "verdict"), [(58, "too close"), (57, "too close"), (70, "meets"), (45, "misses")]
)
def test_a_target_within_the_margin_is_too_close_to_call(target_ms, verdict):
    profile = variant(57.73, 0.5, target_ms=target_ms)
    assert profile.target_verdict == verdict and verdict in advise(profile)[0].text


def test_a_time_that_other_programs_slowed_is_marked():
    profiles = [variant(10, 0.8), variant(20, 0.8, other_load=0.5)]
    assert "unsteady, ±50%" in decision_table(profiles).rows[1]
    assert "times of 2 are unsteady" in decision(profiles)[-1]


def test_another_programs_use_of_the_cpu_is_measured(device):
    load = OtherLoad(SimpleNamespace(device=replace(device, kind="cpu"), in_agent=False))
    cores = range(os.cpu_count())
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in cores]
    time.sleep(0.4)
    fraction = load.fraction()
    for process in spinners:
        process.kill()
        process.wait()
    assert fraction > 0


@pytest.mark.parametrize(
    ("variants", "target_ms", "winner", "why"),
    [
        ([(30, 0.8), (20, 0.795), (10, 0.5)], None, 2, "cannot rule out"),
        ([(30, 0.8), (20, 0.795), (10, 0.5)], 15, 3, "loses 0.300"),
        ([(30, 0.6), (40, 0.89)], None, 2, "gains 0.290"),
        ([(30, 0.8), (29.9, 0.795)], None, 1, "most accurate"),
    ],
)
def test_the_conclusion_names_one_winner_and_why(variants, target_ms, winner, why):
    text = " ".join(decision([variant(*each, target_ms=target_ms) for each in variants]))
    assert text.startswith(f"Take {winner} ") and text.count("Take") == 1 and why in text


@pytest.mark.parametrize(
    ("error", "limit", "verdict"),
    [
        (0.3, 0.86, "Inconclusive"),
        (0.01, 0.86, "Passed"),
        (0.3, 0.36, "Passed"),
        (0.9, 0.86, "Failed"),
    ],
)
def test_a_runtime_that_disagrees_with_itself_proves_nothing(error, limit, verdict):
    found = RuntimeVerdict("LiteRT", {"y": TensorAgreement(error, limit)}, ("y",))
    assert found.outcome == verdict
    assert ("inconclusive" in found.sentences()[0]) == (verdict == "Inconclusive")
