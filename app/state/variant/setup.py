"""All that makes a variant, as data that outlasts it."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

from app.state.variant.recipe import RESULTS, Recipe
from engine import Progress
from engine.model import Model
from engine.planning import Options


@dataclass(frozen=True)
class Setup:
    recipe: Recipe
    pins: dict[str, str]
    device: str
    """A device's key."""
    options: Options
    stamp: str
    """Of the model's files when they were read."""

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        from pydantic import TypeAdapter

        return TypeAdapter(cls).validate_python(stored)

    @cached_property
    def key(self) -> str:
        """Two set-ups with one key give the same answers."""
        return json.dumps(
            asdict(replace(self, recipe=self.recipe.without(RESULTS))), sort_keys=True
        )

    def load(self, progress: Progress, lenient: bool = True) -> Model:
        return replace(self.recipe.load(progress, lenient), pins=self.pins)
