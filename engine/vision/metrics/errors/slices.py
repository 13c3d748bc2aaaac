"""Divide a data set into slices by its traits, and find those that are worse beyond chance.

The slices' bounds depend only on the traits, and never on the mistakes. Each slice is compared with
the rest by a one-sided permutation test that shuffles whole images, because the objects of one
image tend to fail together. Holm's method then allows for the number of slices.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array
from engine.vision.metrics.coco import SIZE_RANGES
from engine.vision.metrics.errors.analysis import Slice
from engine.vision.metrics.errors.mistakes import Diagnosis
from engine.vision.metrics.errors.traits import Traits

SIGNIFICANCE = 0.05
"""The chance that any slice is named although none is really worse."""
_SIZE = "Object size"
_CROWDING = "Crowding"
_PERMUTATIONS = 4000
_ENOUGH_EXCEEDANCES = 40
"""A test ends once this many shuffles were as bad as the slice, as in Besag and Clifford, 1991."""
_SHUFFLES_AT_ONCE = 100
_SMALLEST_FRACTION = 0.04
"""A slice holds at least this fraction of the images, so that an outlier gets none of its own."""
_MAX_CANDIDATE_BOUNDS = 200
_NAMES = {
    "Brightness": ("darkest images", "images of medium brightness", "brightest images"),
    "Sharpness": ("blurriest images", "images of medium sharpness", "sharpest images"),
    _CROWDING: ("least crowded images", "moderately crowded images", "most crowded images"),
}
_SIZE_SPANS = "up to 32x32 pixels", "32x32 to 96x96 pixels", "over 96x96 pixels"


class _Group(NamedTuple):
    """A slice before it is tested."""

    trait: str
    name: str
    span: str
    counts: Array
    """The metric's numerator and denominator for each unit of the trait, such as each image."""
    is_inside: Array
    images: Array
    """The positions of the images that the slice's units belong to."""
    map50_95: float | None = None


def find_slices(
    diagnosis: Diagnosis, traits: Sequence[Traits], metrics: Mapping[str, float]
) -> dict[Slice, frozenset[int]]:
    """Return every slice that was tried, each with the positions of its images."""
    brightness, sharpness = np.array(traits).T
    groups = [
        *_size_groups(diagnosis, metrics),
        *_image_groups("Brightness", brightness, diagnosis.counts),
        *_image_groups("Sharpness", sharpness, diagnosis.counts),
    ]
    if diagnosis.objects is not None:
        # An image without objects can only have false alarms, so it is no fair comparison.
        objects = np.where(diagnosis.objects, diagnosis.objects, np.nan)
        groups += _image_groups(_CROWDING, objects, diagnosis.counts)
    p_values = holm([_p_value_for(group) for group in groups])
    slices = {}
    for group, p_value in zip(groups, p_values, strict=True):
        tested = Slice(
            trait=group.trait,
            name=group.name,
            span=group.span,
            images=len(group.images),
            value=_ratio(group.counts[group.is_inside]),
            others=_ratio(group.counts[~group.is_inside]),
            p_value=p_value,
            is_worse=p_value <= SIGNIFICANCE,
            map50_95=group.map50_95,
        )
        slices[tested] = frozenset(group.images.tolist())
    return slices


def size_range_of_slice(chosen: Slice) -> int | None:
    """Return the index of COCO's size range that a slice is, if it is one."""
    return _SIZE_SPANS.index(chosen.span) if chosen.trait == _SIZE else None


def _p_value_for(group: _Group) -> float:
    p_value = p_value_of(group.counts, group.is_inside)
    if group.trait not in (_SIZE, _CROWDING):
        return p_value
    # These slices differ in their objects per image, which shuffling ignores. A few images with
    # one object each are often free of mistakes by chance, so the objects must differ too.
    return max(p_value, _two_proportions_p_value(group.counts, group.is_inside))


def _two_proportions_p_value(counts: Array, is_inside: Array) -> float:
    """Return the one-sided p-value of the z-test that takes all objects to be independent."""
    inside, outside = counts[is_inside], counts[~is_inside]
    pooled = _ratio(counts)
    variance = pooled * (1 - pooled) * (1 / inside[:, 1].sum() + 1 / outside[:, 1].sum())
    if not variance:
        return 1.0
    return NormalDist(sigma=math.sqrt(variance)).cdf(_ratio(inside) - _ratio(outside))


def p_value_of(counts: Array, is_inside: Array) -> float:
    """Return the one-sided p-value for the slice's metric being below that of the other units.

    The difference is divided by its standard error. That keeps the test valid where the units in
    the slice vary more than the others, as images with few objects do.
    """
    earned, possible = counts.T.astype(float)
    residuals = earned - possible * _ratio(counts)
    columns = np.column_stack([possible, residuals, residuals**2])
    totals = columns.sum(axis=0)

    def statistics(sums: Array) -> Array:
        size, residual, squares = sums.T
        other_size, other_residual, other_squares = (totals - sums).T
        variance = squares / size**2 + other_squares / other_size**2
        return (residual / size - other_residual / other_size) / np.sqrt(variance.clip(1e-18))

    observed = statistics(columns[is_inside].sum(axis=0))
    if observed >= 0:
        return 1.0
    random = np.random.default_rng(0)
    members = int(is_inside.sum())
    exceedances = 0
    done = 0
    while done < _PERMUTATIONS and exceedances < _ENOUGH_EXCEEDANCES:
        sums = [
            columns.take(random.choice(len(columns), members, replace=False), axis=0).sum(axis=0)
            for _ in range(_SHUFFLES_AT_ONCE)
        ]
        # A tie counts as an exceedance, even if it was summed in another order.
        exceedances += int((statistics(np.array(sums)) <= observed + 1e-9).sum())
        done += _SHUFFLES_AT_ONCE
    return (exceedances + 1) / (done + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for their number, by the Holm-Bonferroni method."""
    order = np.argsort(p_values)
    factors = np.arange(len(p_values), 0, -1)
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(np.array(p_values)[order] * factors)
    return corrected.clip(max=1).tolist()


def natural_breaks(values: Array) -> list[float]:
    """Return the lower bounds of the second and third group that make the groups most compact.

    These are Jenks's natural breaks. Unlike thirds, they keep a small cluster of dark images apart
    from the ordinary ones. Values that do not allow three groups give fewer bounds.
    """
    ordered = np.sort(values)
    count = len(ordered)
    fewest = max(round(_SMALLEST_FRACTION * count), 2)
    starts = np.flatnonzero(np.diff(ordered)) + 1
    starts = starts[(starts >= fewest) & (starts <= count - fewest)]
    if not len(starts):
        return []
    if len(starts) > _MAX_CANDIDATE_BOUNDS:
        gaps = ordered[starts] - ordered[starts - 1]
        spread = starts[:: len(starts) // _MAX_CANDIDATE_BOUNDS]
        starts = np.union1d(spread, starts[np.argsort(-gaps)[:_MAX_CANDIDATE_BOUNDS]])
    sums = np.append(0, np.cumsum(ordered - ordered.mean()))

    def explained(start: Array | int, end: Array | int) -> Array:
        """Return the variance that a group's mean explains, times the number of all values."""
        return (sums[end] - sums[start]) ** 2 / np.maximum(end - start, 1)

    first, second = (grid.ravel() for grid in np.meshgrid(starts, starts))
    is_allowed = second - first >= fewest
    if not is_allowed.any():
        return [float(ordered[starts[np.argmax(explained(0, starts) + explained(starts, count))]])]
    merits = explained(0, first) + explained(first, second) + explained(second, count)
    best = np.argmax(np.where(is_allowed, merits, -1))
    return ordered[[first[best], second[best]]].tolist()


def _image_groups(trait: str, values: Array, counts: Array) -> Iterator[_Group]:
    """Yield the slices of a trait that has a value for each image. NaN leaves an image out."""
    images = np.flatnonzero(np.isfinite(values) & (counts[:, 1] > 0))
    values = values[images]
    is_count = trait == _CROWDING
    scaled = np.log(values) if is_count else values
    bounds = natural_breaks(scaled)
    if not bounds:
        return
    levels = np.searchsorted(bounds, scaled, "right")
    low, middle, high = _NAMES[trait]
    for level, name in enumerate((low, middle, high) if len(bounds) == 2 else (low, high)):
        is_inside = levels == level
        ends = values[is_inside].min(), values[is_inside].max()
        texts = dict.fromkeys(f"{end:.0f}" if is_count else f"{end:.2f}" for end in ends)
        span = " to ".join(texts)
        if is_count:
            span += " object" if span == "1" else " objects"
        yield _Group(trait, name, span, counts[images], is_inside, images[is_inside])


def _size_groups(diagnosis: Diagnosis, metrics: Mapping[str, float]) -> Iterator[_Group]:
    """Yield the slices by object size. A unit is all objects of one size in one image."""
    if diagnosis.counts_by_size is None:
        return
    # A size that no true object has holds only false alarms, so it is no fair comparison.
    has_objects = np.array([f"map_{size}" in metrics for size in SIZE_RANGES])
    ranges, images = np.nonzero((diagnosis.counts_by_size[..., 1] > 0) & has_objects[:, None])
    counts = diagnosis.counts_by_size[ranges, images]
    for index, (size, span) in enumerate(zip(SIZE_RANGES, _SIZE_SPANS, strict=True)):
        is_inside = ranges == index
        if is_inside.any() and not is_inside.all():
            name = f"{size} objects"
            mean = metrics[f"map_{size}"]
            yield _Group(_SIZE, name, span, counts, is_inside, images[is_inside], mean)


def _ratio(counts: Array) -> float:
    return float(counts[:, 0].sum() / counts[:, 1].sum())
