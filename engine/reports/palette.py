"""Sort layers into families, each of which has the same colour in every chart."""

import re
from functools import lru_cache

from engine.colours import BLUE, DARK_YELLOW, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION
from engine.profiling.profile import Profile

# Each family has a colour, and a pattern for its kinds of layer. The first match decides.
_KINDS = {
    "pointwise": (SKY, "pwconv2d"),
    "depthwise": (GREEN, "dwconv2d|separable"),
    "convolution": (BLUE, ".*conv.*|local"),
    "matmul": (ORANGE, "dense|connected|gemm|matmul|einsum|attention"),
    "pooling": (PURPLE, ".*pool.*|globalavg|reduce.*"),
    "data movement": (
        VERMILION,
        "concat|route|reshape|flatten|transpose|permute|slice|split|pad|gather.*|expand|tile|"
        "upsample|resize|(un)?squeeze|identity|layout|copy|input|output|pixels|convert|"
        "(de)?quantize",
    ),
    "elementwise": (
        DARK_YELLOW,
        ".*norm.*|.*(lu6?|max|sigmoid|swish|mish|tanh)|add|sub|mul|div|pow|min|clip|exp|log|erf|"
        "sqrt|abs|neg|affine|where|shortcut",
    ),
    "other": (GREY, ".*"),
}
FAMILIES = {name: colour for name, (colour, _) in _KINDS.items()}
"""The colour of each family, by its name."""


@lru_cache(maxsize=1024)
def family(kind: str) -> str:
    """Return the family of a kind of layer, or of an operator in a model that was refused."""
    patterns = ((name, pattern) for name, (_, pattern) in _KINDS.items())
    return next(name for name, pattern in patterns if re.fullmatch(pattern, kind, re.I | re.S))


def legend(profile: Profile) -> dict[str, str]:
    """Return the colours of the families that occur in a profile."""
    present = {family(step.kind) for step in profile.layers}
    return {name: colour for name, colour in FAMILIES.items() if name in present}


def step_colours(profile: Profile) -> list[str]:
    return [FAMILIES[family(step.kind)] for step in profile.layers]


SUSTAINED_LINES = (("ms", "ms", BLUE), ("celsius", "°C", VERMILION), ("mhz", "MHz", GREEN))
"""The lines of a sustained run's chart. Each has a field of `Interval`, a unit and a colour."""
