"""A definition that is being edited. Each edit gives a new draft, with every comment kept."""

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
from engine.formats.definition.spans import layer_spans, spread
from engine.formats.definition.values import relative, resolve
from engine.formats.identify import read_text
from engine.formats.registry import DEFINITION
from engine.model import Model

_NEW = """format = 1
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
_FIRST_VALUES: dict[str, dict[str, Any]] = {
    "conv2d": {"filters": 16, "kernel": 3, "padding": 1},
    "dwconv2d": {"kernel": 3, "padding": 1},
    "pwconv2d": {"filters": 16},
    "dense": {"units": 10},
    "maxpool2d": {"kernel": 2},
    "avgpool2d": {"kernel": 2},
    "permute": {"order": [0, 2, 3, 1]},
}


@dataclass(frozen=True)
class Draft:
    """Layers are counted from 0. It may hold any mistake but one of TOML's."""

    text: str = _NEW
    folder: Path = field(default_factory=Path.cwd)
    """Where the files that it names are."""
    path: Path | None = None
    stored: str = _NEW
    """The text that it was opened or last saved with."""

    @classmethod
    def read(cls, path: Path) -> Self:
        draft = cls(text := read_text(path), path.parent, path, text)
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
        """With the weights that the model was given. An example is edited as a copy."""
        if not model.files.definition or model.files.network:
            raise ModelError(f"{model.name} is no definition with layers, so it cannot be edited.")
        draft = cls.read(model.files.definition)
        if example := example_of(model):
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
        numbered = enumerate(self.layers, 1)
        return [str(x.get("name", f"{x.get('type', '')}_{n}")) for n, x in numbered]

    @property
    def modified(self) -> bool:
        return self.text != self.stored

    @property
    def weights(self) -> Path | None:
        """The file that it names, or else the one of its own name."""
        if named := self.document.get("weights"):
            return resolve(str(named), self.folder)
        beside = (self.path.with_suffix(suffix) for suffix in DEFINITION.weights if self.path)
        return next(filter(os.path.exists, beside), None)

    def setting(self, table: str, key: str) -> Any:
        section = self.document.get(table) if table else self.document
        return section.get(key) if isinstance(section, dict) else None

    def with_setting(self, table: str, key: str, value: object) -> Self:
        """Of `[table]`, or of the top without one. None removes the key."""
        import tomlkit

        document = tomlkit.parse(self.text)
        _put(document.setdefault(table, tomlkit.table()) if table else document, {key: value})
        return replace(self, text=tomlkit.dumps(document))

    def with_weights(self, file: Path) -> Self:
        return self.with_setting("", "weights", relative(file, self.folder))

    def with_layer(self, kind: str, after: int) -> Self:
        draft, stem = self._named(), kind.removesuffix("2d")
        name = next(f"{stem}{n}" for n in count(1) if f"{stem}{n}" not in draft.names)
        values = {"type": kind, "name": name, **_FIRST_VALUES.get(kind, {})}
        if kind in ("add", "mul", "concat"):
            values["from"] = draft.names[after - 1] if after else "input"
        text = spread(draft.text)
        span = layer_spans(text)[after]
        lines = _written(values, like=text[span.start : span.end])
        return replace(draft, text=text[: span.end] + lines + text[span.end :])

    def changed(self, place: int, key: str, value: object) -> Self:
        """None removes the key. What reads a renamed layer goes on reading it."""
        draft = self._edited(place, {key: value})
        old, new = self.names[place], draft.names[place]
        if new != old and new in [*self.names, "input"]:
            raise ModelError(f"The name '{new}' is taken.")
        return draft._redirected(old, new)

    def moved(self, place: int, down: bool) -> Self:
        first = place if down else place - 1
        if not 0 <= first < len(self.layers) - 1:
            return self
        text = spread(self._named().text)
        a, b = layer_spans(text)[first : first + 2]
        middle = text[b.above : b.end] + text[a.end : b.above] + text[a.above : a.end]
        return replace(self, text=text[: a.above] + middle + text[b.end :])

    def without(self, place: int) -> Self:
        """What read it reads its source instead. The comments above it stay."""
        if len(self.layers) == 1:
            raise ModelError("A definition needs at least one layer.")
        layer, previous = self.layers[place], ["input", *self.names][place]
        own = _names(layer.get("from"))
        joins = layer.get("type") in ("add", "mul", "concat") and len(own) == 1
        source = previous if joins or not own else own[0]
        text = spread(self._named()._redirected(self.names[place], source).text)
        span = layer_spans(text)[place]
        return replace(self, text=text[: span.start] + text[span.end :])

    def save(self, path: Path, overwrite: bool = False) -> Self:
        """Without `overwrite`, it replaces only its own file, unless that has changed since."""
        draft = self if path.parent == self.folder else self._rebased(path.parent)
        if self.weights and path != self.path:
            draft = draft.with_setting("", "weights", relative(self.weights, path.parent))
        is_as_read = not overwrite and os.path.isfile(path) and read_text(path) == self.stored
        DEFINITION_FILE.update(path, draft.text, is_as_read=is_as_read, overwrite=overwrite)
        return replace(draft, folder=path.parent, path=path, stored=draft.text)

    def _rebased(self, folder: Path) -> Self:
        def anew(written: object) -> str:
            return relative(resolve(str(written), self.folder), folder)

        draft = self._each({"source", "binary"}, anew)
        if isinstance(labels := self.setting("output", "labels"), str) and os.path.isfile(
            resolve(labels, self.folder)
        ):
            draft = draft.with_setting("output", "labels", anew(labels))
        return draft

    def _named(self) -> Self:
        """Names that come from places are written out if any is used, before places change."""
        used = {name for layer in self.layers for name in _names(layer.get("from"))}
        used |= {*_names(self.setting("output", "from")), *self.document.get("kernels", ())}
        unnamed = [n for n, layer in enumerate(self.layers) if "name" not in layer]
        draft = self
        for place in unnamed if used & {self.names[n] for n in unnamed} else ():
            draft = draft._edited(place, {"name": self.names[place]})
        return draft

    def _redirected(self, old: str, new: str) -> Self:
        def anew(value: object) -> object:
            names = [new if name == old else name for name in _names(value)]
            return names if isinstance(value, list) else names[0]

        draft = self._each({"from"}, anew)
        if old in _names(outputs := self.setting("output", "from")):
            draft = draft.with_setting("output", "from", anew(outputs))
        return draft

    def _each(self, keys: set[str], anew: Callable[[object], object]) -> Self:
        draft = self
        for place, layer in enumerate(self.layers):
            if changes := {k: anew(v) for k, v in layer.items() if k in keys and anew(v) != v}:
                draft = draft._edited(place, changes)
        return draft

    def _edited(self, place: int, changes: Mapping[str, object]) -> Self:
        import tomlkit

        text = spread(self.text)
        span = layer_spans(text)[place]
        lines = text[span.start : span.end]
        if lines.lstrip().startswith("["):
            document: Any = tomlkit.parse(lines)
            _put(document["layers"][0], changes)
            lines = tomlkit.dumps(document)
        else:
            table: Any = tomlkit.parse(f"x = [\n{lines}]")["x"][0]
            old, values = table.as_string(), table.unwrap()
            _put(values, changes)
            lines = lines.replace(old, _written(values, like="{").strip().rstrip(","), 1)
        return replace(self, text=text[: span.start] + lines + text[span.end :])


def _put(table: Any, changes: Mapping[str, object]) -> None:
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value


def _names(value: object) -> list[str]:
    return [str(name) for name in (value if isinstance(value, list) else [value]) if name]


def _written(values: Mapping[str, object], like: str) -> str:
    """A layer's lines, in the style of another's."""
    import tomlkit

    pairs = [tomlkit.dumps({key: value}).strip() for key, value in values.items()]
    if like.lstrip().startswith("["):
        return "\n".join(["", "[[layers]]", *pairs, ""])
    return f"{like[: like.index('{')]}{{ {', '.join(pairs)} }},\n"
