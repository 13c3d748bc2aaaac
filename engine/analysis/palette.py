"""The colours of every chart. They are Okabe and Ito's, which colour-blind people tell apart."""

from engine.analysis.profile import Profile
from engine.analysis.tables import kind_totals

BLUE, SKY, GREEN, ORANGE = "#0072b2", "#56b4e9", "#009e73", "#e69f00"
VERMILION, PURPLE, YELLOW, GREY = "#d55e00", "#cc79a7", "#d6c81e", "#999999"
OTHER = "other"
_USUAL = {"conv2d": BLUE, "pwconv2d": SKY, "dwconv2d": GREEN, "dense": ORANGE}


def legend(profile: Profile) -> dict[str, str]:
    """A colour for each usual kind of step, the three slowest of the rest, and `OTHER`."""
    kinds = kind_totals(profile)
    rest = [kind for kind in kinds if kind not in _USUAL]
    colours = _USUAL | dict(zip(rest, (VERMILION, PURPLE, YELLOW), strict=False))
    named = {kind: colours[kind] for kind in kinds if kind in colours}
    return named if len(named) == len(kinds) else named | {OTHER: GREY}


def step_colours(profile: Profile) -> list[str]:
    colours = legend(profile)
    return [colours.get(step.kind, GREY) for step in profile.layers]
