"""The `anchors` head, for detectors that leave their boxes relative to anchors or grid cells.

The anchors come from a family in `FAMILIES`, or from a definition's `[output.anchors]`.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from engine.graph.ops import Array
from engine.vision.heads.base import Context, Decoder, Family, Misfit, are_scores
from engine.vision.heads.detectors.anchor_layout import Layout, find_layouts
from engine.vision.heads.detectors.decoding import decoded_parts
from engine.vision.heads.detectors.families import FAMILIES
from engine.vision.heads.levels import Decoding
from engine.vision.parts import Boxes, Keypoints, Part


def fitting_families(context: Context) -> Iterator[tuple[str, tuple[Layout, ...]]]:
    """Yield each family whose anchors and classes the outputs have exactly, with its layouts."""
    for name, family in FAMILIES.items():
        with suppress(Misfit):
            layouts = _family_layouts(family, context)
            has_its_classes = len(family.labels) in (0, layouts[0][0].score_count)
            if has_its_classes and family.matches(context):
                yield name, layouts


def family_name(context: Context) -> str:
    """Return the family that is stated, or else the first that fits, or else ""."""
    if context.head.scheme:
        return ""
    return context.head.family or next((name for name, _ in fitting_families(context)), "")


def _family_layouts(family: Family, context: Context) -> tuple[Layout, ...]:
    for scheme in family.schemes[1:]:
        with suppress(Misfit):
            return find_layouts(scheme, context)
    return find_layouts(family.schemes[0], context)


def _layouts(context: Context) -> tuple[Layout, ...]:
    if context.head.scheme:
        return find_layouts(context.head.scheme, context)
    name = family_name(context)
    if name not in FAMILIES:
        raise Misfit("No known family has such anchors. A definition's [output.anchors] gives any.")
    return _family_layouts(FAMILIES[name], context)


def holds_scores(layout: Layout, outputs: Sequence[Array]) -> bool:
    """Return whether the network has activated its class scores itself."""
    # The coarsest level is the cheapest, and there logits nearly always show at once.
    return all(
        are_scores(level.values(outputs, level.scores, level.score_count))
        for level in reversed(layout)
    )


def _decoding(context: Context, outputs: Sequence[Array]) -> Decoding:
    layouts = _layouts(context)
    stated = context.head.probabilities
    activated = next((layout for layout in layouts if holds_scores(layout, outputs)), None)
    layout = activated or layouts[0]
    if stated or (stated is None and activated):
        coding = replace(layout[0].coding, activation="none")
        layout = tuple(replace(level, coding=coding) for level in layout)
    return Decoding(layout)


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    return decoded_parts(_decoding(context, outputs), context, outputs, floor)


def point_count(context: Context) -> int:
    """Return the number of keypoints that come with each box."""
    return _layouts(context)[0][0].coding.points


def _parts(context: Context) -> tuple[type[Part], ...]:
    return (Boxes, Keypoints) if _layouts(context)[0][0].points else (Boxes,)


ANCHORS = Decoder(
    needs="boxes and scores for each anchor of its family",
    parts=_parts,
    count_classes=lambda context: _layouts(context)[0][0].score_count,
    decode=_decode,
    settings=("probabilities", "nms"),
    family=lambda context: FAMILIES.get(family_name(context)),
    decoding=_decoding,
)
