"""Convert a variant to JSON and back. The keys are those that earlier releases stored."""

import json
from dataclasses import asdict, replace
from functools import cache
from typing import Any, get_type_hints

from engine.errors import InputError
from engine.formats.settings import Settings
from engine.model import Selection
from engine.planning.plan import Options
from engine.variants.variant import HeadDefaults, Variant

_SELECTION = "results"
_HEAD_DEFAULTS = "head_defaults"


def settings_as_json(variant: Variant) -> dict[str, Any]:
    """Return all that the user has changed about the variant's model."""
    stored = dict(variant.settings)
    if variant.head_defaults:
        stored[_HEAD_DEFAULTS] = asdict(variant.head_defaults)
    if variant.selection:
        stored[_SELECTION] = asdict(variant.selection)
    return stored


def with_json_settings(variant: Variant, stored: object) -> Variant:
    """Return the variant with what `settings_as_json` stored.

    The file may have been edited, so a value of the wrong type is dropped. An unknown key may be a
    later release's, and stays.
    """
    if not isinstance(stored, dict):
        return variant
    settings = _valid_entries(stored)
    selection = _parsed(_SELECTION, settings.pop(_SELECTION, None))
    if selection and not _is_in_range(selection):
        selection = None
    defaults = _parsed(_HEAD_DEFAULTS, settings.pop(_HEAD_DEFAULTS, None))
    if defaults:
        defaults = replace(defaults, values=_valid_entries(defaults.values))
    return replace(variant, settings=settings, selection=selection, head_defaults=defaults)


def variant_as_json(variant: Variant) -> dict[str, Any]:
    return {
        "recipe": {"source": variant.source, "changes": settings_as_json(variant)},
        "pins": dict(variant.pins or {}),
        "tuned": variant.is_tuned,
        "device": variant.device,
        "options": asdict(variant.options),
        "stamp": variant.stamp,
    }


def variant_from_json(stored: Any) -> Variant:
    """Undo `variant_as_json`. Damaged data raises `ValueError`, `LookupError` or `TypeError`."""
    from pydantic import TypeAdapter

    variant = Variant(
        source=str(stored["recipe"]["source"]),
        options=TypeAdapter(Options).validate_python(stored["options"]),
        pins=TypeAdapter(dict[str, str]).validate_python(stored["pins"]),
        is_tuned=bool(stored.get("tuned")),
        device=str(stored["device"]),
        stamp=str(stored["stamp"]),
    )
    return with_json_settings(variant, stored["recipe"]["changes"])


def _valid_entries(stored: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in stored.items()
        if key not in _types() or _parsed(key, value) is not None
    }


def _parsed(key: str, value: object) -> Any:
    """Return a stored value as the type that its key has, or None if it is not of that type."""
    if value is None:
        return None
    from pydantic import TypeAdapter

    try:
        return TypeAdapter(_types()[key]).validate_json(json.dumps(value), strict=True)
    except (ValueError, InputError):
        return None


def _is_in_range(selection: Selection) -> bool:
    """Check the fields that a `Selection` does not check itself."""
    return 0 <= selection.usual_iou <= 1 and (selection.most is None or selection.most > 0)


@cache
def _types() -> dict[str, Any]:
    return get_type_hints(Settings) | {
        "weights": str,
        "then": str,
        "cropping": dict[str, Any],
        "input_size": tuple[int, int],
        _SELECTION: Selection,
        _HEAD_DEFAULTS: HeadDefaults,
    }
