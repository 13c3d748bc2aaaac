"""Edit the text of a definition, one layer or setting at a time, and keep all its comments."""

import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Self

from engine.errors import ModelError
from engine.examples import example_of
from engine.formats.definition.saving import DEFINITION_FILE
from engine.formats.definition.spans import layer_spans, one_layer_per_line
from engine.formats.definition.values import relative, resolve
from engine.formats.identify import read_text
from engine.formats.registry import DEFINITION
from engine.model import Model

_TEMPLATE = """format = 1
layers = [
  { type = "conv2d", name = "conv1", filters = 16, kernel = 3, stride = 2, padding = 1 },
  { type = "relu", name = "relu1" },
  { type = "globalavg", name = "pool" },
  { type = "dense", name = "fc", units = 10 },
]

[input]
shape = [3, 224, 224]

[output]
head = "classify"
"""
_INITIAL_VALUES: dict[str, dict[str, Any]] = {
    "conv2d": {"filters": 16, "kernel": 3, "padding": 1},
    "dwconv2d": {"kernel": 3, "padding": 1},
    "pwconv2d": {"filters": 16},
    "dense": {"units": 10},
    "maxpool2d": {"kernel": 2},
    "avgpool2d": {"kernel": 2},
    "permute": {"order": [0, 2, 3, 1]},
}
"""The values with which a new layer of each type starts, so that it is valid at once."""
_JOINING_TYPES = ("add", "mul", "concat")


@dataclass(frozen=True)
class Draft:
    """The text of a definition that is being edited. Each edit returns a new draft.

    The text is always valid TOML, but it may hold any other mistake. A layer's `index` counts
    from 0.
    """

    text: str = _TEMPLATE
    folder: Path = field(default_factory=Path.cwd)
    """The folder to which the paths in the text are relative."""
    path: Path | None = None
    """The draft's file, or None if it has never been saved."""
    stored: str = _TEMPLATE
    """The text as it was when the draft was opened or last saved."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Open a definition for editing. It must list layers, and not name a network."""
        text = read_text(path)
        draft = cls(text, path.parent, path, stored=text)
        try:
            layers = draft.document.get("layers")
        except (ValueError, RecursionError) as error:
            raise ModelError(f"{path.name} is not valid TOML: {error}.") from None
        is_stack = isinstance(layers, list) and layers and all(isinstance(x, dict) for x in layers)
        if "network" in draft.document or not is_stack:
            raise ModelError(f"{path.name} has no stack of layers to edit.")
        return draft

    @classmethod
    def of(cls, model: Model) -> Self:
        """Open a model's definition, and name the model's weights in it. An example is copied."""
        if not model.files.definition or model.files.network:
            raise ModelError(
                f"{model.name} is not a definition with layers, so it cannot be edited."
            )
        draft = cls.read(model.files.definition)
        example = example_of(model)
        if example:
            draft = replace(draft, folder=example.folder, path=None)
        if model.files.weights and model.files.weights[0] != draft.weights:
            draft = draft.with_weights(model.files.weights[0])
        return replace(draft, stored=draft.text) if example else draft

    @cached_property
    def document(self) -> dict[str, Any]:
        return tomllib.loads(self.text)

    @property
    def layers(self) -> list[dict[str, Any]]:
        return self.document["layers"]

    @cached_property
    def names(self) -> list[str]:
        """The name of each layer. An unnamed one is called after its type and number: `relu_3`."""
        return [
            str(layer.get("name", f"{layer.get('type', '')}_{number}"))
            for number, layer in enumerate(self.layers, 1)
        ]

    @property
    def modified(self) -> bool:
        return self.text != self.stored

    @property
    def weights(self) -> Path | None:
        """The weight file that the text names, or else one that has the definition's own name."""
        named = self.document.get("weights")
        if named:
            return resolve(str(named), self.folder)
        if not self.path:
            return None
        candidates = [self.path.with_suffix(suffix) for suffix in DEFINITION.weights]
        return next(filter(os.path.exists, candidates), None)

    def setting(self, table: str, key: str) -> Any:
        """Return a key's value in `[table]`, or at the top level if `table` is empty, or None."""
        section = self.document.get(table) if table else self.document
        return section.get(key) if isinstance(section, dict) else None

    def with_setting(self, table: str, key: str, value: object) -> Self:
        """Set a key in `[table]`, or at the top level if `table` is empty. None removes the key."""
        import tomlkit

        document = tomlkit.parse(self.text)
        section = document.setdefault(table, tomlkit.table()) if table else document
        _apply_changes(section, {key: value})
        return replace(self, text=tomlkit.dumps(document))

    def with_weights(self, file: Path) -> Self:
        return self.with_setting("", "weights", relative(file, self.folder))

    def with_layer(self, kind: str, after: int) -> Self:
        """Insert a new layer of the type `kind` after the layer whose index is `after`."""
        draft = self._with_explicit_names()
        stem = kind.removesuffix("2d")
        name = next(f"{stem}{n}" for n in count(1) if f"{stem}{n}" not in draft.names)
        values = {"type": kind, "name": name, **_INITIAL_VALUES.get(kind, {})}
        if kind in _JOINING_TYPES:
            values["from"] = draft.names[after - 1] if after else "input"
        text = one_layer_per_line(draft.text)
        span = layer_spans(text)[after]
        lines = _format_layer(values, like=text[span.start : span.end])
        return replace(draft, text=text[: span.end] + lines + text[span.end :])

    def changed(self, index: int, key: str, value: object) -> Self:
        """Set a layer's key, or remove it if `value` is None. References follow a new name."""
        draft = self._with_layer_changes(index, {key: value})
        old_name = self.names[index]
        new_name = draft.names[index]
        if new_name != old_name and new_name in [*self.names, "input"]:
            raise ModelError(f"The name '{new_name}' is taken.")
        return draft._with_references_changed(old_name, new_name)

    def moved(self, index: int, down: bool) -> Self:
        """Swap a layer with the next or the previous one. The comments above each move with it."""
        upper_index = index if down else index - 1
        if not 0 <= upper_index < len(self.layers) - 1:
            return self
        text = one_layer_per_line(self._with_explicit_names().text)
        upper, lower = layer_spans(text)[upper_index : upper_index + 2]
        pieces = (
            text[: upper.comments_start],
            text[lower.comments_start : lower.end],
            text[upper.end : lower.comments_start],
            text[upper.comments_start : upper.end],
            text[lower.end :],
        )
        return replace(self, text="".join(pieces))

    def without(self, index: int) -> Self:
        """Remove a layer, but not its comments. Layers that read it then read its input instead."""
        if len(self.layers) == 1:
            raise ModelError("A definition needs at least one layer.")
        layer = self.layers[index]
        sources = _names(layer.get("from"))
        joins_previous = layer.get("type") in _JOINING_TYPES and len(sources) == 1
        if sources and not joins_previous:
            layer_input = sources[0]
        else:
            layer_input = ["input", *self.names][index]
        draft = self._with_explicit_names()._with_references_changed(self.names[index], layer_input)
        text = one_layer_per_line(draft.text)
        span = layer_spans(text)[index]
        return replace(self, text=text[: span.start] + text[span.end :])

    def save(self, path: Path, overwrite: bool = False) -> Self:
        """Write the draft, and return it as saved.

        Without `overwrite`, only a file that still holds the text of `stored` is replaced.
        """
        draft = self if path.parent == self.folder else self._with_paths_relative_to(path.parent)
        if self.weights and path != self.path:
            draft = draft.with_setting("", "weights", relative(self.weights, path.parent))
        is_as_read = not overwrite and os.path.isfile(path) and read_text(path) == self.stored
        DEFINITION_FILE.update(path, draft.text, is_as_read=is_as_read, overwrite=overwrite)
        return replace(draft, folder=path.parent, path=path, stored=draft.text)

    def _with_paths_relative_to(self, folder: Path) -> Self:
        """Rewrite the paths of the kernels and of the label file, for saving in another folder."""

        def rewrite(written: object) -> str:
            return relative(resolve(str(written), self.folder), folder)

        draft = self._with_layer_values_mapped({"source", "binary"}, rewrite)
        labels = self.setting("output", "labels")
        if isinstance(labels, str) and os.path.isfile(resolve(labels, self.folder)):
            draft = draft.with_setting("output", "labels", rewrite(labels))
        return draft

    def _with_explicit_names(self) -> Self:
        """Write out the names of all unnamed layers, if anything refers to one of them.

        Such a name holds the layer's number, so it would change when layers move.
        """
        referenced = {name for layer in self.layers for name in _names(layer.get("from"))}
        referenced.update(_names(self.setting("output", "from")), self.document.get("kernels", ()))
        unnamed = [index for index, layer in enumerate(self.layers) if "name" not in layer]
        draft = self
        if any(self.names[index] in referenced for index in unnamed):
            for index in unnamed:
                draft = draft._with_layer_changes(index, {"name": self.names[index]})
        return draft

    def _with_references_changed(self, old_name: str, new_name: str) -> Self:
        """Replace a layer's name in every `from`, both in the layers and in `[output]`."""

        def rewrite(value: object) -> object:
            names = [new_name if name == old_name else name for name in _names(value)]
            return names if isinstance(value, list) else names[0]

        draft = self._with_layer_values_mapped({"from"}, rewrite)
        outputs = self.setting("output", "from")
        if old_name in _names(outputs):
            draft = draft.with_setting("output", "from", rewrite(outputs))
        return draft

    def _with_layer_values_mapped(
        self, keys: set[str], rewrite: Callable[[object], object]
    ) -> Self:
        """Apply `rewrite` to the values of these keys in every layer."""
        draft = self
        for index, layer in enumerate(self.layers):
            rewritten = {key: rewrite(value) for key, value in layer.items() if key in keys}
            changes = {key: value for key, value in rewritten.items() if value != layer[key]}
            if changes:
                draft = draft._with_layer_changes(index, changes)
        return draft

    def _with_layer_changes(self, index: int, changes: Mapping[str, object]) -> Self:
        """Change some keys of one layer, which is a `[[layers]]` table or an inline table."""
        import tomlkit

        text = one_layer_per_line(self.text)
        span = layer_spans(text)[index]
        lines = text[span.start : span.end]
        if lines.lstrip().startswith("["):
            document: Any = tomlkit.parse(lines)
            _apply_changes(document["layers"][0], changes)
            lines = tomlkit.dumps(document)
        else:
            table: Any = tomlkit.parse(f"x = [\n{lines}]")["x"][0]
            values = table.unwrap()
            _apply_changes(values, changes)
            lines = lines.replace(table.as_string(), _inline_table(values), 1)
        return replace(self, text=text[: span.start] + lines + text[span.end :])


def _apply_changes(table: Any, changes: Mapping[str, object]) -> None:
    """Set keys in a table. A value of None removes its key."""
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value


def _names(value: object) -> list[str]:
    """Return the layer names in a value of `from`, which is a name, a list of names or None."""
    values = value if isinstance(value, list) else [value]
    return [str(name) for name in values if name]


def _format_layer(values: Mapping[str, object], like: str) -> str:
    """Return the lines of a layer, in the same style and indentation as the layer text `like`."""
    if like.lstrip().startswith("["):
        return "\n".join(["", "[[layers]]", *_assignments(values), ""])
    indentation = like[: like.index("{")]
    return f"{indentation}{_inline_table(values)},\n"


def _inline_table(values: Mapping[str, object]) -> str:
    return "{ " + ", ".join(_assignments(values)) + " }"


def _assignments(values: Mapping[str, object]) -> list[str]:
    import tomlkit

    return [tomlkit.dumps({key: value}).strip() for key, value in values.items()]
