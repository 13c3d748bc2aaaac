"""The colour of each kind of step, the same in every chart."""

from engine.analysis.profile import Profile
from engine.analysis.tables import kind_totals
from engine.colours import BLUE, DARK_YELLOW, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION

OTHER = "other"
_USUAL = {"conv2d": BLUE, "pwconv2d": SKY, "dwconv2d": GREEN, "dense": ORANGE}


def legend(profile: Profile) -> dict[str, str]:
    """A colour for each usual kind of step, the three slowest of the rest, and `OTHER`."""
    kinds = kind_totals(profile)
    rest = [kind for kind in kinds if kind not in _USUAL]
    colours = _USUAL | dict(zip(rest, (VERMILION, PURPLE, DARK_YELLOW), strict=False))
    named = {kind: colours[kind] for kind in kinds if kind in colours}
    return named if len(named) == len(kinds) else named | {OTHER: GREY}


def step_colours(profile: Profile) -> list[str]:
    colours = legend(profile)
    return [colours.get(step.kind, GREY) for step in profile.layers]
