"""Merge the detections of the tiles and of the whole image, with their masks and keypoints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from engine.graph.ops import Array
from engine.model import Model, Selection
from engine.vision.parts import Boxes, Finding, Keypoints, Masks, OrientedBoxes, Part
from engine.vision.parts.base import EVALUATION
from engine.vision.parts.masks import Patch
from engine.vision.predictions import Prediction
from engine.vision.results import Result
from engine.vision.tiling.grid import Grid, Window
from engine.vision.tiling.grouping import CREDIBLE_FRACTION, Group, Sightings, group_sightings

_LIKELY_SCORE = 0.1
"""A view keeps every box above this score, and lower ones only up to the evaluation's limit."""
_MAX_BYTES = 2**25
"""Once an image's candidates take more memory than this, the lowest scores are dropped."""
_BYTES_PER_BOX = 400
"""About the memory that a candidate needs while the candidates are grouped."""
_MAX_MERGED_CELLS = 640
"""A mask that is made of fragments has at most this many cells along each axis."""
_OUTSIDE_LOGIT = -8.0


@dataclass(frozen=True, eq=False)
class _View:
    """The candidates of one tile or of the whole image, in the image's pixels."""

    index: int
    classes: Array
    scores: Array
    boxes: Array
    corners: Array | None
    points: Array | None
    patches: Sequence[Patch]

    @property
    def bytes_each(self) -> Array:
        """The memory that each candidate takes."""
        sizes = np.full(len(self.scores), _BYTES_PER_BOX)
        return sizes + ([patch.logits.nbytes for patch in self.patches] or 0)

    def above(self, floor: float) -> "_View":
        kept = self.scores > floor
        return _View(
            self.index,
            self.classes[kept],
            self.scores[kept],
            self.boxes[kept],
            None if self.corners is None else self.corners[kept],
            None if self.points is None else self.points[kept],
            list(compress(self.patches, kept)),
        )


class ObjectMerger:
    """Collects the candidates of each tile and of the whole image, and merges them at the end."""

    def __init__(self, model: Model, grid: Grid, whole: Prediction | None) -> None:
        self._selection = model.selection
        self._grid = grid
        self._views: list[_View] = []
        self._floor = 0.0
        self._bytes = 0
        self._byte_limit = _MAX_BYTES
        self._template = whole
        if whole:
            self._keep(0, whole, (0, 0, *grid.image_size))

    def add(self, index: int, result: Result) -> None:
        assert result.prediction
        self._template = self._template or result.prediction
        self._keep(1 + index, result.prediction, self._grid.window(index))

    def prediction(self) -> Prediction:
        assert self._template
        views = self._views
        size = self._grid.image_size
        corners = [view.corners for view in views if view.corners is not None]
        sightings = Sightings(
            classes=np.concatenate([view.classes for view in views]),
            scores=np.concatenate([view.scores for view in views]),
            boxes=np.concatenate([view.boxes for view in views]),
            corners=np.concatenate(corners) if corners else None,
            views=np.repeat([view.index for view in views], [len(view.scores) for view in views]),
            windows=np.array([(0, 0, *size), *self._grid]),
            image_size=size,
        )
        groups = group_sightings(sightings)
        parts = (self._merged(part, sightings, groups) for part in self._template.parts)
        return Prediction(tuple(parts))

    def _keep(self, index: int, prediction: Prediction, window: Window) -> None:
        """Keep a view's candidates that pass a lenient NMS. The user's own NMS comes later."""
        part = prediction.part(Boxes)
        assert part
        iou = max(EVALUATION.usual_iou, part.iou(self._selection))
        most = max(EVALUATION.most or 0, int(np.count_nonzero(part.scores > _LIKELY_SCORE)))
        kept, boxes = part.kept(Selection(threshold=self._floor, iou=iou, most=most))
        if self._views and not len(kept):
            return
        origin = np.array(window[:2], np.float32)
        keypoints = prediction.part(Keypoints)
        masks = prediction.part(Masks)
        patches = []
        if masks:
            for candidate, box in zip(kept.tolist(), boxes.tolist(), strict=True):
                patch = masks.patch(Finding(0, "", 0, tuple(box), candidate))
                assert patch
                logits = patch.logits.astype(np.float16)
                patches.append(Patch(logits, patch.xs + window[0], patch.ys + window[1]))
        view = _View(
            index=index,
            classes=part.indices[kept],
            scores=part.scores[kept],
            boxes=(boxes + np.tile(origin, 2)).astype(np.float32),
            corners=part.corners[kept] + origin if isinstance(part, OrientedBoxes) else None,
            points=keypoints.points[kept] + np.append(origin, 0) if keypoints else None,
            patches=patches,
        )
        self._views.append(view)
        self._bytes += int(view.bytes_each.sum())
        if self._bytes > self._byte_limit:
            self._drop_lowest_scores()

    def _drop_lowest_scores(self) -> None:
        """Free up to half of the memory. Candidates that can affect the final result are kept."""
        scores = np.concatenate([view.scores for view in self._views])
        sizes = np.concatenate([view.bytes_each for view in self._views])
        order = np.argsort(scores)
        middle = order[np.searchsorted(sizes[order].cumsum(), self._bytes / 2)]
        self._floor = min(float(scores[middle]), CREDIBLE_FRACTION * self._selection.floor)
        self._views = [view.above(self._floor) for view in self._views]
        self._bytes = int(sizes[scores > self._floor].sum())
        self._byte_limit = max(_MAX_BYTES, 2 * self._bytes)

    def _merged(self, part: Part, sightings: Sightings, groups: Sequence[Group]) -> Part:
        """Return a part like one view's, with a candidate for each group."""
        size = self._grid.image_size
        if isinstance(part, Boxes):
            return _merged_boxes(part, sightings, groups)
        if isinstance(part, Keypoints):
            points = np.concatenate([v.points for v in self._views if v.points is not None])
            poses = [_merged_pose(points[group.members], sightings, group) for group in groups]
            return replace(part, points=np.array(poses, np.float32).reshape(-1, *points.shape[1:]))
        assert isinstance(part, Masks)
        patches = [patch for view in self._views for patch in view.patches]
        return Masks.of_patches([_merged_mask(patches, sightings, each) for each in groups], size)


def _merged_boxes(part: Boxes, sightings: Sightings, groups: Sequence[Group]) -> Boxes:
    best = [group.best for group in groups]
    firsts = [group.members[0] for group in groups]
    boxes = sightings.boxes[firsts]
    corners = None if sightings.corners is None else sightings.corners[firsts]
    for position, (_, members) in enumerate(groups):
        if len(members) == 1:
            continue
        points = sightings.boxes[members].reshape(-1, 2)
        if corners is not None and sightings.corners is not None:
            points = corners[position] = _enclosing_rectangle(sightings.corners[members])
        boxes[position] = *points.min(axis=0), *points.max(axis=0)
    merged = replace(
        part,
        indices=sightings.classes[best],
        scores=sightings.scores[best],
        boxes=boxes,
        size=sightings.image_size,
    )
    if isinstance(merged, OrientedBoxes) and corners is not None:
        return replace(merged, corners=corners)
    return merged


def _enclosing_rectangle(fragments: Array) -> Array:
    """Return the smallest rotated box around several, with its corners in the first one's order."""
    import cv2

    corners = cv2.boxPoints(cv2.minAreaRect(fragments.reshape(-1, 2).astype(np.float32)))
    orders = [np.roll(each, turn, axis=0) for each in (corners, corners[::-1]) for turn in range(4)]

    def directions(points: Array) -> Array:
        edges = points - np.roll(points, 1, axis=0)
        return edges / np.linalg.norm(edges, axis=1, keepdims=True).clip(1e-6)

    wanted = directions(fragments[0])
    return max(orders, key=lambda order: float((directions(order) * wanted).sum()))


def _merged_pose(poses: Array, sightings: Sightings, group: Group) -> Array:
    """Take each keypoint from the fragment that scores it highest and has it within its tile."""
    if len(poses) == 1:
        return poses[0]
    windows = sightings.windows[sightings.views[group.members]][:, None]
    is_seen = ((poses[..., :2] > windows[..., :2]) & (poses[..., :2] < windows[..., 2:])).all(-1)
    surest = (poses[..., 2] + is_seen).argmax(axis=0)
    return poses[surest, np.arange(poses.shape[1])]


def _merged_mask(patches: Sequence[Patch], sightings: Sightings, group: Group) -> Patch:
    """Blend the logits of an object's fragments. Each counts less towards its tile's edges."""
    members = group.members
    first = patches[members[0]]
    if len(members) == 1:
        return first
    boxes = sightings.boxes[members]
    left, top = boxes[:, :2].min(axis=0)
    right, bottom = boxes[:, 2:].max(axis=0)
    xs = _spaced_like(first.xs, left, right)
    ys = _spaced_like(first.ys, top, bottom)
    sums = np.zeros((len(ys), len(xs)), np.float32)
    weights = np.zeros_like(sums)
    for member, box in zip(members, boxes, strict=True):
        window = sightings.windows[sightings.views[member]]
        weight = np.outer(_depth_in(ys, window[1::2]), _depth_in(xs, window[0::2]))
        weight *= np.outer(_depth_in(ys, box[1::2]) > 0, _depth_in(xs, box[0::2]) > 0)
        sums += weight * patches[member].at(xs, ys)
        weights += weight
    logits = np.divide(sums, weights, out=np.full_like(sums, _OUTSIDE_LOGIT), where=weights > 0)
    return Patch(logits, xs, ys)


def _spaced_like(centres: Array, low: float, high: float) -> Array:
    """Return the centres of cells that cover a range, and are about as large as the given ones."""
    spacing = np.diff(centres).max(initial=1.0)
    count = int(np.clip(np.ceil((high - low) / spacing), 2, _MAX_MERGED_CELLS))
    return low + (np.arange(count) + 0.5) * (high - low) / count


def _depth_in(coordinates: Array, edges: Array) -> Array:
    """Return each coordinate's distance from the nearer of two edges, or 0 outside them."""
    return np.minimum(coordinates - edges[0], edges[1] - coordinates).clip(0)
