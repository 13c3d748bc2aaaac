"""Find the parts of an input that support an answer, by occlusion (Zeiler and Fergus, 2014).

Parts of the input are hidden in turn, and the loss of evidence for the answer is measured. That
needs only forward passes, so it works for every operator and precision. Large windows find evidence
that is spread out or redundant. Small ones then refine the map where it is hottest.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array
from engine.graph.reference import relative_error
from engine.progress import Progress
from engine.runtime.network import Network
from engine.runtime.prediction.batches import run_batches
from engine.vision.inputs.samples import Sample
from engine.vision.parts import Finding
from engine.vision.parts.base import EVALUATION
from engine.vision.preprocessing.fitting import FittedImage
from engine.vision.results import Result

_GRIDS = 4, 8, 16
"""The cells along each axis, from coarse to fine. A window is a centred square of two cells."""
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


class Occlusion:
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
        evidence = None
        if finding and plain.prediction:
            evidence = plain.prediction.evidence(finding, plain.prediction)
        self.finding = None if evidence is None else finding
        """The finding to explain. With None, the change in the raw outputs is measured."""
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
        """Return the map of `box_in_image`, from 0 to 1."""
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
        # A large window spreads its loss beyond the evidence, and squaring fades that halo.
        return np.square(heat / heat.max())

    def _losses(self, grid: int, cells: Array) -> Array:
        """Return the grid with the loss for each of these cells' windows. A gain counts as 0."""
        losses = np.zeros((grid, grid), np.float32)
        samples = self._occluded(grid, cells)
        results = run_batches(
            self._network, samples, EVALUATION.threshold, keep_outputs=not self.finding
        )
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


def _resized(values: Array, size: int) -> Array:
    import cv2

    method = cv2.INTER_CUBIC if size > len(values) else cv2.INTER_AREA
    return cv2.resize(values, (size, size), interpolation=method).clip(0)
