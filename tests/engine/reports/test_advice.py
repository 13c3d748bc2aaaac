from dataclasses import replace

from engine.examples import EXAMPLES
from engine.graph import Listed
from engine.profiling import Change, Tried, compare
from engine.reports import advise, outcome, setup_changes
from engine.reports.palette import step_colours
from engine.variants import LoadedVariant, Variant, try_change
from tests.engine.profiling.profiles import profile_of, step


def test_advice_follows_what_was_measured():
    changes = Change("fp16", precision="fp16"), Change("a batch of 8", batch=8)
    profile = replace(profile_of(step("a", 40)), possible=changes, peaks=None, target_ms=33)
    stages = replace(profile.stages, profiled_ms=41)
    cpu = replace(profile, device=replace(profile.device, kind="cpu"), stages=stages)
    gpu = replace(cpu, device=replace(cpu.device, kind="gpu"))
    assert [each.change for each in advise(cpu)] == [None]
    assert tuple(each.change for each in advise(gpu)[1:]) == changes
    assert "misses the target of 33 ms" in advise(cpu)[0].text
    assert "meets the target" in advise(replace(cpu, target_ms=99))[0].text
    slow = replace(cpu, stages=replace(stages, decode_ms=90, preprocess_ms=1))
    assert "decoding the image takes 90 ms" in advise(slow)[1].text
    tried = Tried(changes[0], 40, 39, 5, 3, ())
    assert advise(replace(gpu, tried=(tried,)))[1].text == outcome(tried, 33)
    assert "within the noise" in outcome(tried) and "20% less" in outcome(
        replace(tried, after_ms=32)
    )


def test_the_slowest_part_is_never_the_whole_network():
    names = [f"net/features/block{n // 5}/conv{n}" for n in range(20)] + ["softmax"]
    listing = Listed("x", "input"), *(Listed(name, "conv2d", (n,)) for n, name in enumerate(names))
    steps = [step(name, 2 if "block2" in name else 1) for name in names]
    text = advise(profile_of(*steps, network=listing))[0].text
    assert "the slowest part is net/features/block2, with 38%" in text


def test_trying_measures_both_and_finds_the_answers_that_change(device, monkeypatch):
    monkeypatch.setattr("engine.variants.experiments.SECONDS", 0.05)
    photos = EXAMPLES["shapes"].samples

    loaded = LoadedVariant(*Variant("shapes", device=device.key).load(), device)
    with loaded.compile() as network:
        batched = try_change(loaded, network, Change("", batch=2), [*photos, "absent.jpg"]).tried
        small = try_change(loaded, network, Change("", input_size=(48, 48)), photos).tried
    assert (batched.compared, batched.differing) == (4, ())
    assert small.compared == 4 and any("loses" in how for how in small.differing)


def test_two_different_models_are_compared_by_kind_and_a_kind_keeps_its_colour():
    a = profile_of(step("a", 1), step("b", 2), step("c", 4, kind="softmax"))
    b = profile_of(step("x", 5, kind="softmax"), step("y", 1, kind="concat"), name="other")
    comparison = compare(a, b)
    times = {match.layers[0]: (match.a_ms, match.b_ms) for match in comparison.matches}
    assert times == {"conv2d": (3, 0), "softmax": (4, 5), "concat": (0, 1)}
    assert [row[0] for row in setup_changes(a, b).rows] == ["Model"]
    assert step_colours(a)[2] == step_colours(b)[0] != step_colours(b)[1]
