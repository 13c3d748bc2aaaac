"""Heat maps of what drove an answer, by occlusion (Zeiler and Fergus, 2014).

Parts of the input are hidden in turn, and the loss of evidence for the answer is measured. That
needs only forward passes, so it works for every operator and precision. Large windows find evidence
that is spread out or redundant. Small ones then refine the map where it is hottest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array
from engine.graph.reference import relative_error
from engine.model import Model, Selection
from engine.progress import Progress, silent
from engine.runtime.batches import run_batches
from engine.runtime.network import Network
from engine.vision.display.figures import Figure, Legend, Raster
from engine.vision.inputs.samples import Sample, image_sample
from engine.vision.inputs.sources import Source
from engine.vision.parts import Box, Finding
from engine.vision.parts.base import EVALUATION
from engine.vision.preprocessing.fitting import FittedImage
from engine.vision.results import Result

_GRIDS = 4, 8, 16
"""The cells along each axis, from coarse to fine. A window is two cells wide, about its cell."""
_REFINED_CELLS = 32
"""Only this many cells of the finest grid are tried."""
PASSES = 1 + _GRIDS[0] ** 2 + _GRIDS[1] ** 2 + _REFINED_CELLS
"""The usual number of forward passes for one map."""
_MAP_SIZE = 64
_CONTEXT = 0.5
"""A box's map extends this fraction of its width and height beyond each of its edges."""
_NOTICEABLE_LOSS = 1e-3
_OTHER_FILLS = 128, 0
"""The grey levels that are tried if the image's own median colour hides nothing that matters."""
_OPAQUE_FROM = 0.5
"""The overlay fades out below this heat."""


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

        levels = np.rint(255 * self.heat).astype(np.uint8)
        colours = cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]
        alpha = np.rint(255 * (self.heat / _OPAQUE_FROM).clip(max=1)).astype(np.uint8)
        return [Raster(np.dstack([colours, alpha]), self.box, True), Legend(self.caption)]


def check_explainable(model: Model, sources: Sequence[Source] = ()) -> None:
    """Refuse a model or inputs for which there can be no heat map."""
    if model.timing_only:
        raise InputError(f"A heat map needs predictions, but {model.name} has no weights.")
    for source in sources:
        if source.kind not in ("picture", "video"):
            raise InputError(f"A heat map needs an image or a video, and {source.name} is neither.")


def heat_map(
    network: Network,
    source: Source,
    image: Array,
    wanted: Finding | Selection,
    progress: Progress = silent,
) -> HeatMap:
    """Explain a finding in an RGB image, or the best one that a selection allows.

    If nothing passes the selection's thresholds, the best candidate below them is explained. A
    model without classes or boxes has its whole output explained.
    """
    model = network.model
    check_explainable(model)
    if isinstance(wanted, Finding) and wanted.box:
        plain, corner = _view_with_most_evidence(network, source, image, wanted)
    else:
        plain, corner = _run(network, image_sample(model, source, image)), (0, 0)
    finding = wanted if isinstance(wanted, Finding) else _best_finding(plain, wanted)
    occlusion = _Occlusion(network, plain, finding and _moved(finding, corner), progress)
    box = np.add(occlusion.box_in_image, (*corner, *corner))
    return HeatMap(occlusion.heat(), tuple(box.tolist()), occlusion.finding and finding)


class _Occlusion:
    """Hides windows of one input, and measures what each costs the evidence for a finding."""

    def __init__(
        self, network: Network, plain: Result, finding: Finding | None, progress: Progress
    ) -> None:
        sample = plain.sample
        assert sample and sample.fitted
        self._network = network
        self._plain = plain
        self._sample = sample
        self._pixels = sample.fitted.pixels()
        self._placement = placement = sample.fitted.placement
        self._progress = progress
        self._passes = 1
        has_evidence = (
            finding and plain.prediction and plain.prediction.evidence(finding, plain.prediction)
        )
        self.finding = None if has_evidence is None else finding
        self._baseline = self._evidence(plain)

        whole = np.array([0, 0, *placement.image_size], float)
        area = whole
        if self.finding and self.finding.box:
            box = np.array(self.finding.box)
            margin = _CONTEXT * (box[2:] - box[:2])
            area = (box + np.append(-margin, margin)).clip(0, np.tile(whole[2:], 2))
        self._area = self._in_input(area)
        self.box_in_image = placement.to_image(self._area)
        left, top, right, bottom = self._in_input(whole)
        visible = self._pixels[top:bottom, left:right]
        self._fill = np.median(visible.reshape(-1, visible.shape[2]), axis=0).astype(np.uint8)

    def heat(self) -> Array:
        coarse, medium, fine = _GRIDS
        losses = self._losses(coarse, np.arange(coarse**2))
        for level in _OTHER_FILLS:
            if losses.max() <= _NOTICEABLE_LOSS:
                self._fill = np.full_like(self._fill, level)
                losses = self._losses(coarse, np.arange(coarse**2))
        # Each loss is divided by its window's width, so that a small window counts for more.
        heat = coarse * _resized(losses, _MAP_SIZE)
        heat += medium * _resized(self._losses(medium, np.arange(medium**2)), _MAP_SIZE)
        hottest = np.argsort(-_resized(heat, fine), axis=None, kind="stable")[:_REFINED_CELLS]
        heat += fine * _resized(self._losses(fine, hottest), _MAP_SIZE)
        if heat.max() <= coarse * _NOTICEABLE_LOSS:
            return np.zeros_like(heat)
        return heat / heat.max()

    def _losses(self, grid: int, cells: Array) -> Array:
        """Return the grid with the loss for each of these cells' windows. A gain counts as 0."""
        losses = np.zeros((grid, grid), np.float32)
        results = run_batches(self._network, self._occluded(grid, cells), EVALUATION.threshold)
        for cell, result in zip(cells.tolist(), results, strict=True):
            if result.error:
                raise InputError(f"With a part of the image hidden, the run failed. {result.error}")
            losses.flat[cell] = max(self._baseline - self._evidence(result), 0)
            self._passes += 1
            self._progress("Making a heat map", min(self._passes / PASSES, 1))
        return losses

    def _occluded(self, grid: int, cells: Array) -> Iterator[Sample]:
        start = self._area[:2]
        end = self._area[2:]
        cell_size = (end - start) / grid
        for cell in cells.tolist():
            centre = start + (np.array([cell % grid, cell // grid]) + 0.5) * cell_size
            left, top = np.floor(centre - cell_size).clip(start, end).astype(int)
            right, bottom = np.ceil(centre + cell_size).clip(start, end).astype(int)
            pixels = self._pixels.copy()
            pixels[top:bottom, left:right] = self._fill
            fitted = FittedImage.of_input(pixels, self._network.model)
            yield replace(self._sample, fitted=replace(fitted, placement=self._placement))

    def _evidence(self, result: Result) -> float:
        if self.finding and result.prediction and self._plain.prediction:
            return result.prediction.evidence(self.finding, self._plain.prediction) or 0.0
        errors = (
            relative_error(output, plain) if output.shape == plain.shape else 1.0
            for output, plain in zip(
                result.outputs.values(), self._plain.outputs.values(), strict=True
            )
        )
        return -sum(error if np.isfinite(error) else 1.0 for error in errors)

    def _in_input(self, box: Array) -> Array:
        """Map a box of the image to whole pixels of the input. It keeps at least one pixel."""
        placement = self._placement
        corners = box.reshape(2, 2) * placement.scale + placement.offset
        start = np.rint(corners[0]).clip(0, np.subtract(placement.input_size, 1))
        end = np.rint(corners[1]).clip(start + 1, placement.input_size)
        return np.append(start, end).astype(int)


def _run(network: Network, sample: Sample) -> Result:
    (result,) = run_batches(network, [sample], EVALUATION.threshold)
    if result.error:
        raise InputError(result.error)
    if not sample.fitted:
        raise InputError("A heat map needs an image as the model's first input.")
    return result


def _best_finding(result: Result, selection: Selection) -> Finding | None:
    lenient = replace(selection, threshold=0.0, thresholds=(), most=1)
    return next(iter(result.findings(selection) or result.findings(lenient)), None)


def _view_with_most_evidence(
    network: Network, source: Source, image: Array, finding: Finding
) -> tuple[Result, tuple[int, int]]:
    """Run the whole image and, if the model uses tiles, one tile about a box.

    Return the result that sees the box best, and the top left corner of its view.
    """
    model = network.model
    views = [(_run(network, image_sample(model, source, image)), (0, 0))]
    if model.tile and finding.box:
        size = np.minimum(model.tile, image.shape[1::-1])
        centre = np.reshape(finding.box, (2, 2)).mean(axis=0)
        corner = np.rint(centre - size / 2).clip(0, image.shape[1::-1] - size).astype(int)
        left, top, right, bottom = np.append(corner, corner + size).tolist()
        tile = np.ascontiguousarray(image[top:bottom, left:right])
        views.append((_run(network, image_sample(model, source, tile)), (left, top)))

    def evidence(view: tuple[Result, tuple[int, int]]) -> float:
        prediction = view[0].prediction
        return (prediction and prediction.evidence(_moved(finding, view[1]), prediction)) or 0.0

    return max(views, key=evidence)


def _moved(finding: Finding, corner: tuple[int, int]) -> Finding:
    """Return a finding in the coordinates of a view that starts at `corner`."""
    if not finding.box:
        return finding
    return replace(finding, box=tuple(np.subtract(finding.box, (*corner, *corner)).tolist()))


def _resized(values: Array, size: int) -> Array:
    import cv2

    method = cv2.INTER_CUBIC if size > len(values) else cv2.INTER_AREA
    return cv2.resize(values, (size, size), interpolation=method).clip(0)
