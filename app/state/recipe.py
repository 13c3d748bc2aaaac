"""How the user opened a model, in a form that can be remembered and done again."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import engine
from engine.examples import EXAMPLES
from engine.formats.settings import adjust
from engine.model import Model
from engine.progress import Progress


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

    def plus(self, **changes: Any) -> "Recipe":
        """With more changes; None changes nothing."""
        given = {key: value for key, value in changes.items() if value is not None}
        files = {k: str(v.absolute()) for k, v in given.items() if isinstance(v, Path)}
        return Recipe(self.source, {**self.changes, **given, **files})

    def load(self, progress: Progress) -> Model:
        keywords = {k: tuple(v) if isinstance(v, list) else v for k, v in self.changes.items()}
        return engine.load(self.source, **keywords, progress=progress)

    def adjusted(self, model: Model, **changes: Any) -> tuple["Recipe", Model]:
        """This recipe and its model after changes that need no weights to be read again."""
        model = adjust(model, **changes)
        if "head" in changes:  # It may have brought its usual preprocessing.
            changes |= asdict(model.preprocessing)
            del changes["channels_last"]
        return self.plus(**changes), model
