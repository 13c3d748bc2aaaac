"""Apply a change to a variant. This is the only place that knows what each change means."""

from dataclasses import replace
from pathlib import Path

from engine.profiling.changes import Change
from engine.runtime.tuning import TuningResult
from engine.variants.variant import Variant, source_name


def apply_change(variant: Variant, change: Change) -> Variant:
    """Return the variant with the change's precision, input size, batch, fusion and device.

    Quantising and tuning need measurements first. `quantised` and `tuned` apply their results.
    """
    options = variant.options
    variant = variant.with_options(
        precision=change.precision or options.precision,
        batch=change.batch or options.batch,
        fuse=change.fuse or options.fuse,
    )
    variant = variant.with_settings(input_size=change.input_size)
    return variant.on_device(change.device or variant.device)


def quantised(variant: Variant, file: Path) -> Variant:
    """Return the variant that runs the int8 model in `file`, which holds this one's settings."""
    return Variant(
        source_name(file),
        selection=variant.selection,
        options=variant.options,
        device=variant.device,
    )


def tuned(variant: Variant, tuning: TuningResult) -> Variant:
    """Return the variant with the kernels that tuning chose for it."""
    if tuning.pins == variant.pins:
        return variant
    return replace(variant, pins=dict(tuning.pins), is_tuned=True)
