"""The lines that join the keypoints of bodies, hands and faces, and the figure that draws them."""

from itertools import pairwise

from engine.colours import GREEN, ORANGE, SKY, rgb
from engine.graph.ops import Array
from engine.vision.display.figures import Colour, Skeleton

Paths = dict[str, list[tuple[int, ...]]]
"""Paths through the indices of keypoints, by colour."""

_MAX_LARGE_JOINTS = 40
"""More keypoints than this lie close together, so they are drawn finer."""


def _path(first: int, last: int) -> tuple[int, ...]:
    return tuple(range(first, last + 1))


def _ring(first: int, last: int) -> tuple[int, ...]:
    return *_path(first, last), first


_COCO_BODY: Paths = {
    SKY: [(5, 7, 9), (5, 11, 13, 15)],
    ORANGE: [(6, 8, 10), (6, 12, 14, 16)],
    GREEN: [(3, 1, 0, 2, 4), (5, 6), (11, 12)],
}
_MPII_BODY: Paths = {
    SKY: [(6, 3, 4, 5), (7, 13, 14, 15)],
    ORANGE: [(6, 2, 1, 0), (7, 12, 11, 10)],
    GREEN: [(6, 7, 8, 9)],
}
_BLAZEPOSE_BODY: Paths = {
    SKY: [(11, 13, 15, 17, 19, 15, 21), (11, 23, 25, 27, 29, 31, 27), (0, 1, 2, 3, 7)],
    ORANGE: [(12, 14, 16, 18, 20, 16, 22), (12, 24, 26, 28, 30, 32, 28), (0, 4, 5, 6, 8)],
    GREEN: [(9, 10), (11, 12), (23, 24)],
}
_HAND: Paths = {SKY: [(0, *_path(first, first + 3)) for first in range(1, 21, 4)]}
_IBUG_FACE: Paths = {
    SKY: [_path(22, 26), _ring(42, 47)],
    ORANGE: [_path(17, 21), _ring(36, 41)],
    GREEN: [_path(0, 16), _path(27, 30), _path(31, 35), _ring(48, 59), _ring(60, 67)],
}
_WFLW_FACE: Paths = {
    SKY: [_ring(42, 50), _ring(68, 75)],
    ORANGE: [_ring(33, 41), _ring(60, 67)],
    GREEN: [_path(0, 32), _path(51, 54), _path(55, 59), _ring(76, 87), _ring(88, 95)],
}
_FACE_MESH: Paths = {
    SKY: [
        (263, 249, 390, 373, 374, 380, 381, 382, 362, 398, 384, 385, 386, 387, 388, 466, 263),
        (276, 283, 282, 295, 285), (300, 293, 334, 296, 336),
    ],
    ORANGE: [
        (33, 7, 163, 144, 145, 153, 154, 155, 133, 173, 157, 158, 159, 160, 161, 246, 33),
        (46, 53, 52, 65, 55), (70, 63, 105, 66, 107),
    ],
    GREEN: [
        (
            10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377,
            152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109, 10,
        ),
        (61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291, 409, 270, 269, 267, 0, 37, 39, 40, 185,
         61),
        (78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308, 415, 310, 311, 312, 13, 82, 81, 80, 191,
         78),
        (168, 6, 197, 195, 5, 4), (48, 115, 220, 45, 4, 275, 440, 344, 278),
    ],
}  # fmt: skip
_FACE_MESH_WITH_IRISES: Paths = {
    **_FACE_MESH,
    SKY: [*_FACE_MESH[SKY], _ring(474, 477)],
    ORANGE: [*_FACE_MESH[ORANGE], _ring(469, 472)],
}

_PATHS = {
    16: _MPII_BODY,
    17: _COCO_BODY,
    21: _HAND,
    26: _COCO_BODY,  # Halpe's and COCO-WholeBody's keypoints start with COCO's.
    33: _BLAZEPOSE_BODY,
    68: _IBUG_FACE,
    98: _WFLW_FACE,
    133: _COCO_BODY,
    468: _FACE_MESH,
    478: _FACE_MESH_WITH_IRISES,
}
"""The paths by the number of keypoints. The left side is sky blue, and the right side orange."""


def skeleton(points: Array, min_score: float, colour: Colour, finding: int) -> Skeleton:
    """Return the figure for points of x, y and a score, without those that score too little."""
    visible = {
        index: (x, y) for index, (x, y, score) in enumerate(points.tolist()) if score >= min_score
    }
    bones = []
    for path_colour, paths in _PATHS.get(len(points), {}).items():
        for path in paths:
            for start, end in pairwise(path):
                if start in visible and end in visible:
                    bones.append((visible[start], visible[end], rgb(path_colour)))
    is_fine = len(points) > _MAX_LARGE_JOINTS
    return Skeleton(tuple(visible.values()), tuple(bones), colour, finding, is_fine)
