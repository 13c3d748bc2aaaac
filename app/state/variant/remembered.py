"""Check the settings that are remembered for a model, since their file may have been edited."""

import json
from functools import cache
from typing import Any, get_type_hints

from app.state.variant.recipe import RESULTS
from engine.errors import InputError
from engine.formats import Settings
from engine.model import Selection


def valid_changes(stored: object) -> dict[str, Any]:
    """Return a recipe's stored changes, without those that have the wrong type.

    A key that is not known here may be a later version's, and stays.
    """
    if not isinstance(stored, dict):
        return {}
    return {key: value for key, value in stored.items() if _is_valid(key, value)}


def _is_valid(key: str, value: object) -> bool:
    if key not in _types():
        return True
    from pydantic import TypeAdapter

    try:
        checked = TypeAdapter(_types()[key]).validate_json(json.dumps(value), strict=True)
    except (ValueError, InputError):
        return False
    if isinstance(checked, Selection):
        return 0 <= checked.usual_iou <= 1 and (checked.most is None or checked.most > 0)
    return True


@cache
def _types() -> dict[str, Any]:
    others = {"weights": str, "input_size": tuple[int, int], RESULTS: Selection}
    return get_type_hints(Settings) | others
