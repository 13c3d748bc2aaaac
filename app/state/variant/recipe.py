"""How the user opened a model, in a form that can be remembered and done again."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import engine
from engine import Progress
from engine.errors import InputError
from engine.examples import EXAMPLES, example_of
from engine.formats import Settings, adjust, is_hub_name
from engine.model import Model, Selection
from engine.vision import unknown_classes

KEYWORDS = {"weights", "input_size", *Settings.__annotations__}
"""Any other is from a later Layerscope, and is passed over."""
RESULTS = "results"
"""The key of the changes that holds the user's `Selection`."""


def source_name(source: str | Path) -> str:
    """An example's or a repository's name, or an absolute path."""
    return (
        str(source)
        if str(source) in EXAMPLES or is_hub_name(source)
        else str(Path(source).absolute())
    )


def with_selection(model: Model, selection: Selection) -> Model:
    """Less the classes that it no longer has, after a change of labels."""
    unknown = unknown_classes(model, selection)
    classes = tuple(name for name in selection.classes if name not in unknown)
    return replace(model, selection=replace(selection, classes=classes))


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

    def load(self, progress: Progress, lenient: bool = False) -> Model:
        keywords: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v
            for k, v in self.changes.items()
            if k in KEYWORDS
        }
        model = engine.load(self.source, **keywords, lenient=lenient, progress=progress)
        with suppress(KeyError, TypeError, InputError):  # None is stored, or a damaged one.
            stored = Selection(**self.changes[RESULTS])
            model = with_selection(model, replace(stored, classes=tuple(map(str, stored.classes))))
        return model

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
        if {"head", "preset"} & changes.keys():  # Each brings its preprocessing.
            changes |= asdict(model.preprocessing) | {"preset": None}
            del changes["channels_last"]
        before = self.without("preset") if "preset" in changes else self
        return before.plus(**changes), with_selection(model, model.selection)
