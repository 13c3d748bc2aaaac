"""The colour of each kind of layer, the same in every chart of every model."""

import re
from functools import lru_cache

from engine.colours import BLUE, DARK_YELLOW, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION
from engine.profiling.records import Profile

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
CONVERSIONS = "quantize", "dequantize"
"""The kinds of the steps between 8 bits and floats."""
FAMILIES = {name: colour for name, (colour, _) in _KINDS.items()}


@lru_cache(maxsize=1024)
def family(kind: str) -> str:
    """Of one of our kinds, or of a refused model's operator."""
    patterns = ((name, pattern) for name, (_, pattern) in _KINDS.items())
    return next(name for name, pattern in patterns if re.fullmatch(pattern, kind, re.I | re.S))


def legend(profile: Profile) -> dict[str, str]:
    present = {family(step.kind) for step in profile.layers}
    return {name: colour for name, colour in FAMILIES.items() if name in present}


def step_colours(profile: Profile) -> list[str]:
    return [FAMILIES[family(step.kind)] for step in profile.layers]


COURSE = (("ms", "ms", BLUE), ("celsius", "°C", VERMILION), ("mhz", "MHz", GREEN))
"""The lines of a long profile: each one's field of a `Moment`, unit and colour."""
