"""Explain a prediction with a heat map, also for a model with tiles or a next stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from engine.checking.occlusion import Occlusion
from engine.errors import InputError
from engine.graph.ops import Array
from engine.graph.suppression import overlaps
from engine.model import Model, Selection
from engine.progress import Progress, silent
from engine.runtime.network import Network
from engine.runtime.prediction.batches import run_batches
from engine.runtime.prediction.stages import with_next_stage
from engine.vision.display.figures import Figure, Legend, Raster
from engine.vision.heads import predicted_parts
from engine.vision.inputs.samples import image_sample
from engine.vision.inputs.sources import Source
from engine.vision.parts import Box, Boxes, Classes, Finding
from engine.vision.parts.base import EVALUATION
from engine.vision.parts.regions import is_background
from engine.vision.results import Result
from engine.vision.stages.crops import CropTransform, cut_out, findings_to_crop, region_of
from engine.vision.stages.part import NextStage

_OPAQUE_FROM = 0.3
"""The overlay fades out below this heat."""
_DRAWN_SIZE = 384
"""The window does not smooth an overlay, so a map is enlarged to this many pixels first."""
_SAME_OBJECT_IOU = 0.5
_MAX_CROPS = 8
"""A next stage runs on at most this many detections, to find the one that gave an answer."""


@dataclass(frozen=True, eq=False)
class HeatMap:
    """Says how much each part of an image supports one answer."""

    heat: Array
    """Values from 0 to 1 as [row][column]. All are 0 if hiding no part weakens the answer."""
    box: Box
    """The area of the image that the map covers."""
    finding: Finding | None
    """The class or box that it explains. None stands for the model's whole output."""

    @property
    def caption(self) -> str:
        """A few words that say what the map shows."""
        answer = "the output"
        if self.finding:
            answer = self.finding.caption if self.finding.score else self.finding.label
        return f"What drove {answer}" if self.heat.any() else f"No one part drove {answer}"

    def figures(self) -> list[Figure]:
        """Return the map as an overlay that is clear where it is cold, and its caption."""
        import cv2

        heat = cv2.resize(self.heat, (_DRAWN_SIZE, _DRAWN_SIZE))
        levels = np.rint(255 * heat).astype(np.uint8)
        colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1]
        alpha = np.rint(255 * (heat / _OPAQUE_FROM).clip(max=1)).astype(np.uint8)
        return [Raster(np.dstack([colours, alpha]), self.box, True), Legend(self.caption)]


def check_explainable(model: Model, sources: Sequence[Source] = ()) -> None:
    """Refuse a model or inputs for which there can be no heat map."""
    if model.timing_only:
        raise InputError(f"A heat map needs predictions, but {model.name} has no weights.")
    for source in sources:
        if source.kind not in ("picture", "video"):
            raise InputError(f"A heat map needs an image or a video, and {source.name} is neither.")


def best_answer(findings: Sequence[Finding]) -> Finding | None:
    """Return the finding that is most worth explaining: the first that is not the background."""
    return min(findings, key=lambda each: is_background(each.label), default=None)


class _View(NamedTuple):
    """The whole image or one tile of it, with the network's own result for it."""

    image: Array
    result: Result
    corner: tuple[int, int] = (0, 0)


def heat_map(
    network: Network,
    source: Source,
    image: Array,
    wanted: Finding | Selection,
    progress: Progress = silent,
) -> HeatMap:
    """Explain a finding in an RGB image, or the best one that a selection allows.

    If nothing passes the selection's thresholds, the best candidate below them is explained. A
    model without classes or boxes has its whole output explained. In a pipeline, the answer of the
    stage that names the object is explained.
    """
    check_explainable(network.model)
    view = _View(image, _run(network, source, image))
    if isinstance(wanted, Finding) and wanted.box and network.model.tile:
        tile = _tile_about(network, source, image, wanted.box)
        view = max(view, tile, key=lambda each: _evidence(each, wanted))
    finding = wanted if isinstance(wanted, Finding) else _best_finding(view.result, wanted)
    finding = finding and _moved(finding, view.corner)

    found = None
    if finding and _next_stage_names_objects(network.model):
        found = _of_next_stage(network, view, finding, progress)
        finding = _best_detection_at(view.result, finding)  # Its class may be the next stage's.
    if not found:
        occlusion = Occlusion(network, view.result, finding, progress)
        left, top, right, bottom = occlusion.box_in_image.tolist()
        found = HeatMap(occlusion.heat(), (left, top, right, bottom), occlusion.finding)
    back = -view.corner[0], -view.corner[1]
    finding = found.finding and _moved(found.finding, back)
    return HeatMap(found.heat, _moved_box(found.box, back), finding)


def _run(network: Network, source: Source, image: Array) -> Result:
    """Run the network alone, without its tiles or a next stage."""
    sample = image_sample(network.model, source, image)
    if not sample.fitted:
        raise InputError("A heat map needs an image as the model's first input.")
    (result,) = run_batches(network, [sample], EVALUATION.threshold, keep_outputs=True)
    if result.error:
        raise InputError(result.error)
    return result


def _best_finding(result: Result, selection: Selection) -> Finding | None:
    lenient = replace(selection, threshold=0.0, thresholds=(), most=1)
    return best_answer(result.findings(selection) or result.findings(lenient))


def _tile_about(network: Network, source: Source, image: Array, box: Box) -> _View:
    assert network.model.tile
    size = np.minimum(network.model.tile, image.shape[1::-1])
    centre = np.reshape(box, (2, 2)).mean(axis=0)
    corner = np.rint(centre - size / 2).clip(0, image.shape[1::-1] - size).astype(int)
    left, top, right, bottom = np.append(corner, corner + size).tolist()
    tile = np.ascontiguousarray(image[top:bottom, left:right])
    return _View(tile, _run(network, source, tile), (left, top))


def _evidence(view: _View, finding: Finding) -> float:
    prediction = view.result.prediction
    return (prediction and prediction.evidence(_moved(finding, view.corner), prediction)) or 0.0


def _next_stage_names_objects(model: Model) -> bool:
    parts = predicted_parts(model.then.model) if model.then else ()
    return any(issubclass(part, Classes | Boxes) for part in parts)


def _of_next_stage(
    network: Network, view: _View, finding: Finding, progress: Progress
) -> HeatMap | None:
    """Explain the next stage's answer for a finding's box. Return None if there is none."""
    model = network.model
    plain = view.result
    assert network.then and plain.prediction
    detections = findings_to_crop(plain.findings(EVALUATION), model)
    detections.sort(key=lambda each: -each.score * _overlap(each.box, finding.box))
    detections = detections[: _MAX_CROPS if finding.box else 1]
    staged = with_next_stage(network, plain, detections).prediction
    stage = staged.part(NextStage) if staged else None
    for detection in detections:
        crop = stage.of(detection) if stage else None
        if not crop:
            continue
        in_crop = crop.result.findings(crop.result.selection)
        for own, in_view in zip(in_crop, crop.main_findings, strict=False):
            if _overlap(in_view.box or detection.box, finding.box) >= _SAME_OBJECT_IOU:
                second = network.then.stage.model
                region = region_of(plain.prediction, detection, model.cropping)
                pixels, transform = cut_out(view.image, region, second)
                ((runner, _),) = network.then.runs(second, 1)
                found = heat_map(runner, plain.source, pixels, own, progress)
                answer = found.finding and replace(found.finding, box=in_view.box or detection.box)
                return HeatMap(_upright(found, transform), transform.box(found.box), answer)
    return None


def _upright(found: HeatMap, transform: CropTransform) -> Array:
    """Resample a crop's map, which may be rotated, over the upright box around it in the image."""
    import cv2

    size = len(found.heat)
    left, top, right, bottom = transform.box(found.box)
    steps = (np.arange(size) + 0.5) / size
    points = np.dstack(np.meshgrid(left + steps * (right - left), top + steps * (bottom - top)))
    in_crop = (points - transform.matrix[:, 2]) @ np.linalg.inv(transform.matrix[:, :2]).T
    start, end = np.reshape(found.box, (2, 2))
    cells = ((in_crop - start) / (end - start) * size - 0.5).astype(np.float32)
    return cv2.remap(found.heat, cells[..., 0], cells[..., 1], cv2.INTER_LINEAR)


def _best_detection_at(result: Result, finding: Finding) -> Finding | None:
    detections = result.findings(EVALUATION)
    same = [each for each in detections if _overlap(each.box, finding.box) >= _SAME_OBJECT_IOU]
    # Without a candidate there, no class has any evidence, and the map is empty.
    return next(iter(same), replace(finding, index=-1))


def _overlap(box: Box | None, wanted: Box | None) -> float:
    """Return the IoU of two boxes. A finding without a box overlaps everything."""
    if not (box and wanted):
        return 1.0
    return float(np.nan_to_num(overlaps(np.array(box), np.array(wanted))))


def _moved(finding: Finding, corner: tuple[int, int]) -> Finding:
    """Return a finding in the coordinates of a view that starts at `corner`."""
    return replace(finding, box=finding.box and _moved_box(finding.box, corner))


def _moved_box(box: Box, corner: tuple[int, int]) -> Box:
    x, y = corner
    return box[0] - x, box[1] - y, box[2] - x, box[3] - y
