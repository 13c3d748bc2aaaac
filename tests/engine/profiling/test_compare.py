from dataclasses import replace

import pytest

from engine.profiling.comparison import compare
from engine.profiling.timings import Spread
from tests.engine.profiling.profiles import profile_of, step


def matched(a, b):
    return [(m.layers, m.a_ms, m.b_ms) for m in compare(a, b).matches]


def test_fused_steps_match_their_separate_layers():
    fused = profile_of(step("conv", 3, ["conv", "bn", "relu"]), step("pool", 1))
    plain = profile_of(step("conv", 3), step("bn", 0.5), step("relu", 0.25), step("pool", 2))
    assert matched(fused, plain) == [(("conv", "bn", "relu"), 3, 3.75), (("pool",), 1, 2)]
    assert [match.change for match in compare(fused, plain).matches] == [25, 100]


def test_fusions_that_overlap_become_one_match():
    a = profile_of(step("a", 1, "ab"), step("c", 2, "cd"), step("e", 4))
    b = profile_of(step("a", 8), step("b", 16, "bc"), step("d", 32), step("e", 64))
    assert matched(a, b) == [(tuple("abcd"), 3, 56), (("e",), 4, 64)]


def test_a_step_that_only_one_has_is_kept_without_a_change():
    a, b = profile_of(step("a")), profile_of(step("layout", 2, []), step("a"))
    assert matched(a, b) == [(("a",), 1, 1), (("layout",), 0, 2)]
    assert compare(a, b).matches[1].change is None


def test_other_batches_are_compared_by_the_image():
    found = compare(
        profile_of(step("a", 2), latency=4), profile_of(step("a", 8), latency=8, batch=4)
    )
    assert (found.change, found.matches[0].b_ms) == (pytest.approx(-50), 2)
    assert found.notes == ("The batches differ, so times are for one image.",)
    assert "50.0% less time" in str(found)


def test_another_model_and_doubtful_clocks_are_pointed_out():
    a = profile_of(step("a"))
    b = replace(a, model=replace(a.model, sha256="0"), warnings=("Odd.",))
    assert compare(a, a).notes == ()
    assert compare(a, b).notes == (
        "The two models differ in their layers or weights.",
        "B: Odd.",
    )
    larger = replace(a, model=replace(b.model, input_shape=(1, 3, 9, 9)))
    assert compare(a, larger).notes == ("The input sizes differ: 1x3x8x8 and 1x3x9x9.",)


def test_a_difference_within_the_noise_is_called_so():
    def timed(*run_ms):
        return replace(profile_of(step("a")), run_ms=run_ms, latency_ms=Spread.of(run_ms))

    assert "within the noise" in str(compare(timed(9, 10, 12), timed(8.8, 9.4, 11)))
    assert "6.0% less" in str(compare(timed(9.9, 10, 10.1), timed(9.3, 9.4, 9.5)))
