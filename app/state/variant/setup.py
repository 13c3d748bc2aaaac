"""All that makes a variant, as data that outlasts it."""

import json
import uuid
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from app.state.variant.recipe import RESULTS, Recipe
from engine import Progress
from engine.model import Model
from engine.planning import Options
from engine.profiling import Profile
from engine.reports import steps_table, variant_name
from engine.tables import Table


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


@dataclass(frozen=True, eq=False)
class Run:
    number: int
    profile: Profile
    origin: str
    """`quick`, `full`, `evaluation`, or the name of its report."""
    setup: Setup | None = None
    """None for a report."""
    name: str = ""
    """The user's."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def title(self) -> str:
        return f"{self.number}. {self.name or variant_name(self.profile)}"

    @property
    def variant_key(self) -> str:
        """A report is a variant of its own."""
        return self.setup.key if self.setup else self.id

    @cached_property
    def kind(self) -> object:
        """Runs of one kind measure the same thing."""
        profile = self.profile
        facts = profile.options, profile.model.input_shape, *(s.kernel for s in profile.layers)
        return self.setup and (self.setup.key, *facts)

    @cached_property
    def steps(self) -> Table:
        return steps_table(self.profile).filled()
