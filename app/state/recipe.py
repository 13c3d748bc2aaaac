"""How the user opened a model, in a form that can be remembered and done again."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import engine
from engine import Progress
from engine.examples import EXAMPLES, example_of
from engine.formats import Settings, adjust
from engine.model import Model

KEYWORDS = {"weights", "input_size", *Settings.__annotations__}
"""Any other is from a later Layerscope, and is passed over."""


def source_name(source: str | Path) -> str:
    """An example's name, or an absolute path."""
    return str(source) if str(source) in EXAMPLES else str(Path(source).absolute())


@dataclass(frozen=True)
class Recipe:
    """`changes` holds keywords of `engine.load`, as JSON values."""

    source: str
    changes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return Path(self.source).name

    @property
    def changed(self) -> str:
        """The settings that are not the model's own, in words."""
        return ", ".join(
            key.replace("_", " ") for key in self.changes if key in KEYWORDS - {"weights"}
        )

    def plus(self, **changes: Any) -> "Recipe":
        """With more changes; None changes nothing."""
        given = {key: value for key, value in changes.items() if value is not None}
        files = {k: str(v.absolute()) for k, v in given.items() if isinstance(v, Path)}
        return Recipe(self.source, {**self.changes, **given, **files})

    def without(self, key: str) -> "Recipe":
        return Recipe(self.source, {k: value for k, value in self.changes.items() if k != key})

    def load(self, progress: Progress) -> Model:
        keywords: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v
            for k, v in self.changes.items()
            if k in KEYWORDS
        }
        return engine.load(self.source, **keywords, progress=progress)

    def resolved(self, model: Model) -> "Recipe":
        """Lone weights stand for the model that they turned out to belong to."""
        if Path(self.source) not in model.files.weights:
            return self
        example, files = example_of(model), model.files
        source = example.name if example else str(files.definition or files.network)
        return Recipe(source, self.changes).plus(weights=Path(self.source))

    def adjusted(self, model: Model, **changes: Any) -> tuple["Recipe", Model]:
        """This recipe and its model after changes that need no weights to be read again."""
        model = adjust(model, **changes)
        if "head" in changes:  # It may have brought its usual preprocessing.
            changes |= asdict(model.preprocessing)
            del changes["channels_last"]
        return self.plus(**changes), model
