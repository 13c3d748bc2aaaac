"""Compare a model's scores with and without tiles, to show whether tiling helps."""

from dataclasses import replace

from engine.vision.metrics.score import METRICS, Score, Untiled


def with_untiled(tiled: Score, plain: Score) -> Score:
    """Return the tiled score with the plain one's metrics, and with a note that compares them."""
    if not tiled.pairs_with(plain):
        note = "Some images fail only with tiles, so the score without them is not comparable."
        return replace(tiled, notes=(note, *tiled.notes))
    untiled = Untiled(plain.metrics, tiled.value - plain.value, tiled.margin(plain))
    return replace(tiled, untiled=untiled, notes=(_sentences(tiled, untiled), *tiled.notes))


def _sentences(tiled: Score, untiled: Untiled) -> str:
    change = f"{untiled.change:+z.3f}"
    if untiled.margin is None:
        verdict = "There are too few images to tell whether tiles pay"
    else:
        change += f" ±{untiled.margin:.3f}"
        if abs(untiled.change) <= untiled.margin:
            verdict = "Tiles make no clear difference"
        else:
            verdict = "Tiles pay" if untiled.change > 0 else "Tiles do not pay"
    metric = METRICS.get(tiled.metric, tiled.metric)
    return (
        f"{verdict}: {metric} is {tiled.value:.3f} with them and "
        f"{untiled.metrics[tiled.metric]:.3f} without ({change}). With them, the network runs "
        f"{tiled.runs_per_image:,.1f} times for an image."
    )
