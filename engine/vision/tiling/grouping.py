"""Decide which boxes from different views of an image show the same object.

A view is a tile or the whole image. A box that ends at its tile's edge is cut, and may be only a
fragment of its object. So two boxes are compared within the area that both of their views see,
where a fragment and the whole box look the same.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array, Size

CREDIBLE_FRACTION = 0.5
"""A box adds to an object's extent only if it has this fraction of the object's best score."""

_SAME_IOU = 0.5
"""Two boxes show one object if their IoU within the area that both views see is above this."""
_SURE_IOU = 0.7
"""With an IoU above this, a box that ends short of its tile's edge is a fragment all the same."""
_INSIDE_FRACTION = 0.7
"""A cut box belongs to another box that holds more than this fraction of its area."""
_UNSEEN_FRACTION = 0.15
"""A box reaches beyond a view if more than this fraction of its area lies outside it."""
_EDGE_PIXELS = 2.0
_EDGE_FRACTION_OF_TILE = 0.01
_EDGE_FRACTION_OF_BOX = 0.03
"""A box is cut if it comes closer to its tile's edge than the largest of these three."""


@dataclass(frozen=True, eq=False)
class Sightings:
    """The boxes of all views of an image, in the order of the views."""

    classes: Array
    scores: Array
    boxes: Array
    corners: Array | None
    """For rotated boxes, the coordinates as [box][corner][x, y]."""
    views: Array
    """The index in `windows` of each box's view."""
    windows: Array
    """The area that each view sees. The whole image comes first, and then the tiles by rows."""
    image_size: Size


class Group(NamedTuple):
    """One object, as indices of boxes."""

    best: int
    """The box with the highest score."""
    members: list[int]
    """The box that shows all of the object, or else the fragments that together do."""


class _Link(NamedTuple):
    """How another view's box of the same class relates to a box."""

    other: int
    iou: float
    extends: bool
    """Whether the other box may show more of this box's object."""
    is_repeat: bool
    """Whether the other box adds nothing if this one is kept."""


def group_sightings(sightings: Sightings) -> list[Group]:
    """Return the distinct objects, the best first.

    Boxes of one view are never merged with each other, since the model's own NMS decides on those.
    """
    is_cut, reach = _cut_boxes(sightings)
    links = _links(sightings, is_cut, reach)
    grouper = _Grouper(sightings.scores.tolist(), sightings.views.tolist(), is_cut.tolist(), links)
    order = np.argsort(-sightings.scores, kind="stable").tolist()
    groups = [grouper.take(best) for best in order if best not in grouper.taken]
    return _without_other_classes(groups, sightings, is_cut, grouper)


def _without_other_classes(
    groups: list[Group], sightings: Sightings, is_cut: Array, grouper: "_Grouper"
) -> list[Group]:
    """Drop each object that duplicates all or part of a higher-scoring one of another class.

    Views may disagree on an object's class, and then the one with the best score decides. A cut
    box that no view completes is often a misread part, as the tip of a star looks like a triangle.
    """
    boxes = sightings.boxes[[group.members[0] for group in groups]].astype(float)
    is_fragment = np.zeros(len(groups), bool)
    for position, (_, members) in enumerate(groups):
        if len(members) > 1:
            corners = sightings.boxes[members].reshape(-1, 2)
            boxes[position] = *corners.min(axis=0), *corners.max(axis=0)
        else:
            is_fragment[position] = is_cut[members[0]]
    bests = np.array([group.best for group in groups], int)
    views = sightings.views[bests]
    windows = _widened(sightings.windows)
    areas = _areas(boxes)
    is_kept = np.ones(len(groups), bool)
    for better, worse, common in _overlapping_objects(boxes, views, windows):
        is_crossing = _areas(_intersection(boxes[better], windows[views[worse]])) < areas[better]
        is_inside = common > _INSIDE_FRACTION * areas[worse]
        is_kept[worse[is_fragment[worse] & is_crossing & is_inside]] = False
        is_same = common > _SURE_IOU * (areas[better] + areas[worse] - common)
        is_same &= sightings.classes[bests[better]] != sightings.classes[bests[worse]]
        for position, view in zip(worse[is_same], views[better[is_same]], strict=True):
            is_kept[position] &= grouper.is_seen_in(bests[position], view)
    return list(compress(groups, is_kept))


def _overlapping_objects(
    boxes: Array, views: Array, windows: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield, tile by tile, the lower and the higher index of overlapping boxes, and their area."""
    tiles = np.unique(views[views > 0]).tolist()
    for (top, bottom), row in groupby(tiles, lambda view: windows[view, 1::2].tolist()):
        in_row = np.flatnonzero((boxes[:, 1] < bottom) & (boxes[:, 3] > top))
        for view in row:
            near = in_row[_areas(_intersection(boxes[in_row], windows[view])) > 0]
            own = near[views[near] == view]
            common = _areas(_intersection(boxes[own, None], boxes[near]))
            rows, columns = np.nonzero((common > 0) & (own[:, None] != near))
            pair = own[rows], near[columns]
            yield np.minimum(*pair), np.maximum(*pair), common[rows, columns]


@dataclass
class _Grouper:
    scores: list[float]
    views: list[int]
    is_cut: list[bool]
    links: dict[int, list[_Link]]

    def __post_init__(self) -> None:
        self.taken: set[int] = set()

    def take(self, best: int) -> Group:
        """Return the object of the best box that is left, and remove all of that object's boxes."""
        visited, members = self._members(best)
        self.taken.update(visited)
        for member in members:
            self.taken.update(link.other for link in self.links.get(member, ()) if link.is_repeat)
        return Group(best, members)

    def is_seen_in(self, box: int, view: int) -> bool:
        """Return whether a view shows a box's object with that box's class and a credible score."""
        same = [box, *(link.other for link in self.links.get(box, ()) if link.iou > _SAME_IOU)]
        least_score = CREDIBLE_FRACTION * self.scores[box]
        return any(self.views[each] == view and self.scores[each] >= least_score for each in same)

    def _members(self, best: int) -> tuple[list[int], list[int]]:
        """Follow an object across views. Return the boxes visited, and those that form its box."""
        least_score = CREDIBLE_FRACTION * self.scores[best]
        visited = {self.views[best]: best}
        members = [best]
        waiting = [best]
        while waiting:
            extensions = [
                link
                for link in self.links.get(waiting.pop(0), ())
                if link.extends
                and link.other not in self.taken
                and self.scores[link.other] >= least_score
                and self.views[link.other] not in visited
            ]
            extensions.sort(key=self._fit, reverse=True)
            whole = next((link.other for link in extensions if not self.is_cut[link.other]), None)
            if whole is not None:
                visited[self.views[whole]] = whole
                members = [whole]
                waiting = [whole]
                continue
            for link in extensions:
                if visited.setdefault(self.views[link.other], link.other) == link.other:
                    members.append(link.other)
                    waiting.append(link.other)
        return list(visited.values()), members

    def _fit(self, link: _Link) -> float:
        return link.iou * self.scores[link.other]


def _cut_boxes(sightings: Sightings) -> tuple[Array, Array]:
    """Return which boxes are cut, and the boxes with each cut edge moved just past the tile's.

    That way, fragments also meet where tiles do not overlap.
    """
    boxes = sightings.boxes.astype(float)
    windows = sightings.windows[sightings.views]
    tile_lengths = np.tile(windows[:, 2:] - windows[:, :2], 2)
    box_lengths = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    margins = np.maximum(_EDGE_FRACTION_OF_TILE * tile_lengths, _EDGE_FRACTION_OF_BOX * box_lengths)
    is_inner_edge = windows != (0, 0, *sightings.image_size)
    is_cut = is_inner_edge & (abs(boxes - windows) < margins.clip(_EDGE_PIXELS))
    return is_cut.any(axis=1), np.where(is_cut, _widened(windows), boxes)


def _widened(windows: Array) -> Array:
    return windows + np.array([-1, -1, 1, 1]) * _EDGE_PIXELS


def _links(sightings: Sightings, is_cut: Array, reach: Array) -> dict[int, list[_Link]]:
    """Return each box's links to the boxes of other views that may show the same object."""
    first, second = _touching_pairs(sightings, reach)
    own = np.concatenate([first, second])
    other = np.concatenate([second, first])
    windows = _widened(sightings.windows)[sightings.views]
    areas = _areas(reach)
    common = _areas(_intersection(reach[own], reach[other]))
    own_seen = _areas(_intersection(reach[own], windows[other]))
    if sightings.corners is not None:
        areas, common, own_seen = _rotated_areas(sightings, reach, windows, own, other)
    other_seen = np.roll(own_seen, len(first))

    iou = common / (own_seen + other_seen - common).clip(1e-9)
    reaches_beyond = other_seen < (1 - _UNSEEN_FRACTION) * areas[other]
    is_inside = is_cut[own] & (common > _INSIDE_FRACTION * areas[own])
    holds_other = np.roll(is_inside, len(first))
    is_seen_whole = own_seen >= (1 - _UNSEEN_FRACTION) * areas[own]
    is_same = iou > _SAME_IOU
    shows_more = (is_same | is_inside) & (other_seen < areas[other])
    completes_cut_box = shows_more | (is_same & ~is_cut[other])
    completes_other_box = (iou > _SURE_IOU) & reaches_beyond & is_seen_whole
    extends = np.where(is_cut[own], completes_cut_box, completes_other_box)
    is_repeat = holds_other | (is_same & (is_cut[own] | ~reaches_beyond))

    links = defaultdict(list)
    wanted = extends | is_repeat
    columns = (each[wanted].tolist() for each in (own, other, iou, extends, is_repeat))
    for index, *fields in zip(*columns, strict=True):
        links[index].append(_Link(*fields))
    return links


def _touching_pairs(sightings: Sightings, boxes: Array) -> tuple[Array, Array]:
    """Return the indices of all pairs of boxes that have one class, two views and a common area."""
    windows = _widened(sightings.windows)
    starts = np.searchsorted(sightings.views, np.arange(len(windows) + 1))
    # Of the earlier tiles, only those from this one on reach down to each tile.
    first_near = 1 + np.searchsorted(windows[1:, 3], windows[:, 1], side="right")
    pairs = [np.empty((2, 0), int)]
    for view in np.unique(sightings.views[sightings.views > 0]).tolist():
        own = np.arange(starts[view], starts[view + 1])
        earlier = np.r_[: starts[1], starts[first_near[view]] : starts[view]]
        earlier = earlier[_areas(_intersection(boxes[earlier], windows[view])) > 0]
        rows, columns = np.nonzero(sightings.classes[own, None] == sightings.classes[earlier])
        pair = np.stack([own[rows], earlier[columns]])
        pairs.append(pair[:, _areas(_intersection(boxes[pair[0]], boxes[pair[1]])) > 0])
    first, second = np.concatenate(pairs, axis=1)
    return first, second


def _rotated_areas(
    sightings: Sightings, reach: Array, windows: Array, own: Array, other: Array
) -> tuple[Array, Array, Array]:
    """Return the area of each rotated box within its view, and two areas for each pair.

    Those are the area that both boxes cover, and the area of the first within the other's view.
    """
    import cv2

    def overlap(a: Array, b: Array) -> tuple[float, Array]:
        if min(len(a), len(b)) < 3:
            return 0.0, np.empty((0, 2), np.float32)
        area, polygon = cv2.intersectConvexConvex(a, b)
        return (area, polygon[:, 0]) if area > 0 else (0.0, np.empty((0, 2), np.float32))

    assert sightings.corners is not None
    frames = windows[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2).astype(np.float32)
    areas = np.zeros(len(reach))
    polygons = {}
    for index in np.unique(own).tolist():
        # The corners follow the enclosing box to where its cut edges were moved.
        box = sightings.boxes[index]
        stretch = (reach[index, 2:] - reach[index, :2]) / (box[2:] - box[:2])
        corners = (sightings.corners[index] - box[:2]) * stretch + reach[index, :2]
        areas[index], polygons[index] = overlap(corners.astype(np.float32), frames[index])
    pairs = list(zip(own.tolist(), other.tolist(), strict=True))
    common = [overlap(polygons[a], polygons[b])[0] for a, b in pairs]
    seen = [overlap(polygons[a], frames[b])[0] for a, b in pairs]
    return areas, np.array(common), np.array(seen)


def _intersection(a: Array, b: Array) -> Array:
    low = np.maximum(a[..., :2], b[..., :2])
    return np.concatenate([low, np.minimum(a[..., 2:], b[..., 2:])], axis=-1)


def _areas(boxes: Array) -> Array:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)
