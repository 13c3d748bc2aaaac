from dataclasses import replace

import numpy as np
import pytest

from engine.profiling.facts import MemoryFacts
from engine.profiling.roofline import headroom, outran_peaks, roofline_of
from engine.reports.conclusions import findings
from engine.reports.tables import headroom_table
from tests.engine.profiling.profiles import PEAKS, profile_of, step


def test_each_step_is_bound_by_the_limit_that_takes_longest():
    profile = profile_of(
        step("heavy", ms=3, flops=10**8),
        step("wide", ms=5, flops=10**6, bytes=2 * 10**7),
        step("tiny", ms=0.02, flops=100, bytes=100, launches=3),
    )
    found = [(room.bound, room.floor_ms, room.could_win_ms) for room in headroom(profile)]
    assert found == [
        ("compute", pytest.approx(1), pytest.approx(2)),
        ("memory", pytest.approx(2), pytest.approx(3)),
        ("launch", pytest.approx(0.015), pytest.approx(0.005)),
    ]
    assert [row[1] for row in headroom_table(profile).rows] == ["wide", "heavy", "tiny"]


def test_winograd_is_judged_by_the_arithmetic_that_it_does():
    profile = profile_of(step("w", ms=1, flops=32 * 10**7, device_flops=8 * 10**7))
    assert roofline_of(profile).points[0][1] == pytest.approx(80)
    assert roofline_of(profile).roofs[0].gflops == PEAKS.gflops
    assert headroom(profile)[0].could_win_ms == pytest.approx(0.2)


def test_only_tensor_core_steps_get_the_tensor_cores_roof():
    steps = step("mma", flops=5 * 10**8, tensor_cores=True), step("plain", flops=5 * 10**7)
    profile = profile_of(*steps, peaks=replace(PEAKS, tensor_gflops=1000))
    assert [room.floor_ms for room in headroom(profile)] == pytest.approx([0.5, 0.5])
    assert [roof.gflops for roof in roofline_of(profile).roofs] == [100, 100, 1000]
    assert len(roofline_of(replace(profile, layers=steps[1:], timeline=())).roofs) == 2


def test_weights_are_in_the_cache_only_if_the_whole_network_fits():
    small = profile_of(step("dense", flops=1, bytes=10**6, weight_bytes=5 * 10**5))
    large = replace(small, memory=MemoryFacts(10**8, 10**6, 0))
    assert headroom(small)[0].floor_ms == pytest.approx(0.01 + 0.01)
    assert headroom(large)[0].floor_ms == pytest.approx(0.01 + 0.05)


def test_no_step_lies_above_the_roofs_or_could_win_less_than_nothing():
    random = np.random.default_rng(1)
    sizes = random.integers(1, 10**9, (50, 2)).tolist()
    profile = profile_of(*(step(f"s{n}", flops=f, bytes=b) for n, (f, b) in enumerate(sizes)))
    chart = roofline_of(profile)
    for intensity, gflops in chart.points.values():
        highest = max(min(roof.gflops, roof.gb_per_s * intensity) for roof in chart.roofs)
        assert gflops <= highest * (1 + 1e-9)
    assert outran_peaks(profile) and not outran_peaks(profile_of(step("slow")))
    assert all(0 <= room.could_win_ms <= 1 for room in headroom(profile) if room)


@pytest.mark.parametrize("stale", [{"memory_gbps": 0.01, "cache_gbps": ()}, {"launch_us": 1e5}])
def test_a_step_that_beats_any_limit_by_far_shows_the_peaks_stale(stale):
    profile = profile_of(step("a", bytes=10**6))
    assert not outran_peaks(profile)
    profile = replace(profile, peaks=replace(profile.peaks, **stale))
    assert outran_peaks(profile) and headroom(profile) == [None]
    assert "measure it again" in " ".join(findings(profile))


def test_nothing_is_claimed_without_peaks_a_time_or_the_right_device():
    profile = profile_of(step("a"), step("untimed", ms=0), step("far", device="Other"))
    assert [room is None for room in headroom(profile)] == [False, True, True]
    assert headroom(replace(profile, peaks=None)) == [None] * 3
    assert list(roofline_of(profile).points) == [0]
