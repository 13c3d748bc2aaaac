"""Shorten a search's timings, and give it few variants to build."""


def shorten(monkeypatch, precisions=(), int8=False):
    package = "engine.variants.optimizing"
    monkeypatch.setattr(f"{package}.bench.TIMING_SECONDS", 0.02)
    monkeypatch.setattr(f"{package}.bench.PROFILE_SECONDS", 0.01)
    monkeypatch.setattr(f"{package}.search.FINAL_SECONDS", 0.05)
    monkeypatch.setattr(f"{package}.search._Search._tune", lambda _: None)
    for scales in "_SCALES", "_FINE_SCALES":
        monkeypatch.setattr(f"{package}.sizes.{scales}", (0.75, 0.25))
    monkeypatch.setattr(f"{package}.space.Space.other_precisions", lambda _: list(precisions))
    if not int8:
        monkeypatch.setattr(f"{package}.space.Space.can_quantise", False)


def time_by_work(monkeypatch):
    """Make a network's time follow its pixels, and halve it for int8, so that the winner is known.

    The kernels still run for the scores.
    """

    def image_timer(network):
        width, height, _ = network.model.image_shape
        ms = width * height / (2000 if network.model.graph.quantised else 1000)
        return lambda count: [ms] * count

    monkeypatch.setattr("engine.variants.optimizing.bench.image_timer", image_timer)
