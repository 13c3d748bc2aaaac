"""A variant is everything that decides a network's answers and speed, as one frozen value.

The window, the command line and the search all describe what they run with a `Variant`. It is
plain data, so it can be compared, stored and changed without reading a file. A `LoadedVariant`
adds the model that was read for it and the device that was found for it.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from engine.devices import Device, select
from engine.errors import ModelError
from engine.examples import EXAMPLES, example_of
from engine.formats.huggingface.fetching import is_hub_name
from engine.formats.loading import load
from engine.formats.settings import Settings, adjust
from engine.formats.stages import with_stated_cropping
from engine.model import Model, Selection
from engine.origins import Origin, Setting, origins_of
from engine.planning.plan import Options
from engine.progress import Progress, silent
from engine.runtime.compiling import compile
from engine.runtime.network import Network
from engine.vision.preprocessing.presets import PRESETS
from engine.vision.selecting import unknown_classes

LOAD_KEYWORDS = {"weights", "input_size", "then", "cropping", *Settings.__annotations__}
"""The settings that `engine.load` takes. Any other is from a later release, and is ignored."""
_PREPROCESSING: tuple[Setting, ...] = ("resize", "channels", "normalisation")


@dataclass(frozen=True)
class HeadDefaults:
    """The preprocessing that came with a head which the user chose.

    It is kept apart from the user's own settings, so that an assumed value stays assumed.
    """

    values: dict[str, Any]
    origins: dict[Setting, Origin]


@dataclass(frozen=True)
class Variant:
    """A model's source and settings, how it is compiled, its kernels, and its device."""

    source: str
    """An absolute path, an example's name or a Hugging Face repository. See `source_name`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The user's keywords for `engine.load`, as JSON values."""
    head_defaults: HeadDefaults | None = None
    selection: Selection | None = None
    """The user's thresholds and classes. They only filter answers, so `key` leaves them out."""
    options: Options = field(default_factory=Options)
    pins: Mapping[str, str] | None = None
    """The kernel labels by step name. None stands for those in the model's definition."""
    is_tuned: bool = False
    """Whether tuning chose the pins, which then hold only for this device, size and options."""
    device: str = ""
    """The device's key, or nothing if none has been chosen yet."""
    stamp: str = ""
    """The `files_stamp` of the model's files when they were read."""

    @cached_property
    def key(self) -> str:
        """A text that is equal for two variants if they run the same kernels on the same files."""
        keywords = self.load_keywords
        parts = [self.source, keywords, self.pins, self.device, asdict(self.options), self.stamp]
        return json.dumps(parts, sort_keys=True)

    @property
    def name(self) -> str:
        return Path(self.source).name

    @property
    def load_keywords(self) -> dict[str, Any]:
        """The keywords with which `engine.load` reads this variant's model."""
        defaults = self.head_defaults.values if self.head_defaults else {}
        return {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in {**defaults, **self.settings}.items()
            if key in LOAD_KEYWORDS
        }

    @property
    def changed_settings(self) -> str:
        """The names of the settings that the user has changed, with commas between them."""
        keys = [key for key in self.settings if key in LOAD_KEYWORDS and key != "weights"]
        return ", ".join(key.replace("_", " ") for key in keys)

    def with_settings(self, **settings: Any) -> Self:
        """Return the variant with more of `engine.load`'s keywords. None changes nothing."""
        merged = dict(self.settings)
        for key, value in settings.items():
            if value is not None:
                merged[key] = str(value.absolute()) if isinstance(value, Path) else value
        changed = replace(self, settings=merged)
        return changed._untuned() if settings.get("input_size") else changed

    def without_setting(self, key: str) -> Self:
        """Return the variant with the model's own value for one setting."""
        settings = {name: value for name, value in self.settings.items() if name != key}
        head_defaults = None if key == "head" else self.head_defaults
        return replace(self, settings=settings, head_defaults=head_defaults)

    def with_options(self, **fields: Any) -> Self:
        """Return the variant with other values for some fields of `Options`."""
        options = replace(self.options, **fields)
        return self if options == self.options else replace(self._untuned(), options=options)

    def on_device(self, key: str) -> Self:
        return self if key == self.device else replace(self._untuned(), device=key)

    def adjusted(self, model: Model, **settings: Any) -> tuple[Self, Model]:
        """Change the preprocessing, head, labels or crops of this variant and its loaded model.

        No weights are read. Settings that do not fit the model raise `ModelError`.
        """
        own = {key: value for key, value in settings.items() if key != "cropping"}
        changed = adjust(with_stated_cropping(model, settings.get("cropping")), **own)
        variant = self
        if changed.head.kind != model.head.kind:
            variant = self._with_head_defaults(model, adjust(model, head=changed.head.kind))
        preset = settings.pop("preset", None)
        if preset:  # Its values are stored, because they must replace those given earlier.
            variant = variant.with_settings(**PRESETS[preset])
        return variant.with_settings(**settings), _with_selection(changed, changed.selection)

    def load(self, progress: Progress = silent, lenient: bool = False) -> tuple[Self, Model]:
        """Read the model. The variant that is returned also records its pins and its files' stamp.

        `lenient` is as for `engine.load`.
        """
        model = load(self.source, **self.load_keywords, lenient=lenient, progress=progress)
        if self.head_defaults:
            model = replace(model, origins=self._origins(model, self.head_defaults))
        if self.selection:
            model = _with_selection(model, self.selection)
        if self.pins is not None:
            model = replace(model, pins=self.pins)
        return self._named_after_network(model).as_read(model), model

    def as_read(self, model: Model) -> Self:
        """Return the variant with the pins and the stamp of a model that was just read for it."""
        return replace(self, pins=dict(model.pins), stamp=files_stamp(model.files.paths))

    def with_stage_of(self, model: Model) -> Self:
        """Return the variant with settings that give it this model's next stage and crops."""
        cropping = json.loads(json.dumps(dict(model.stated_cropping))) or None
        return self.with_settings(then=model.then and model.then.source, cropping=cropping)

    def _untuned(self) -> Self:
        return replace(self, pins={}, is_tuned=False) if self.is_tuned else self

    def _with_head_defaults(self, before: Model, after: Model) -> Self:
        """Record the preprocessing that a new head has brought, in place of the user's."""
        values = asdict(after.preprocessing)
        del values["channels_last"], values["white_level"]
        origins = {key: after.origins[key] for key in _PREPROCESSING if key in after.origins}
        settings = self.settings
        if after.preprocessing is not before.preprocessing:
            replaced = {"preset", *values}
            settings = {key: value for key, value in settings.items() if key not in replaced}
        elif "preset" in settings:
            values = {key: values[key] for key in values if key not in PRESETS[settings["preset"]]}
        return replace(self, settings=settings, head_defaults=HeadDefaults(values, origins))

    def _origins(self, model: Model, defaults: HeadDefaults) -> dict[Setting, Origin]:
        """Return the model's origins, with the head's defaults no longer marked as the user's."""
        users = origins_of(self.settings, Origin("user"))
        origins = {key: value for key, value in model.origins.items() if key not in _PREPROCESSING}
        return origins | defaults.origins | users

    def _named_after_network(self, model: Model) -> Self:
        """If the source is a file of weights, make it the network that those belong to."""
        if Path(self.source) not in model.files.weights:
            return self
        example = example_of(model)
        source = example.name if example else str(model.files.definition or model.files.network)
        return replace(self, source=source).with_settings(weights=Path(self.source))


@dataclass(frozen=True, eq=False)
class LoadedVariant:
    """A variant whose files have been read, and whose device has been found."""

    variant: Variant
    model: Model
    device: Device

    @property
    def options(self) -> Options:
        return self.variant.options

    def compile(self, progress: Progress = silent, **keywords: Any) -> Network:
        """Build the network. `keywords` are `engine.compile`'s, and override the options."""
        keywords = asdict(self.options) | keywords
        return compile(self.model, self.device, **keywords, progress=progress)

    def with_selection(self, selection: Selection) -> Self:
        variant = replace(self.variant, selection=selection)
        return replace(self, variant=variant, model=replace(self.model, selection=selection))

    def derive(self, variant: Variant, progress: Progress = silent) -> Self:
        """Load a variant that was made from this one. Files are read only if that is needed."""
        own = self.variant
        if (variant.source, variant.load_keywords) == (own.source, own.load_keywords):
            model = self.model if variant.pins is None else replace(self.model, pins=variant.pins)
        else:
            variant, model = variant.load(progress)
            if _custom_code(model) != _custom_code(self.model):
                raise ModelError(
                    f"The kernels of {model.name} have changed on disk. Open it again."
                )
        device = self.device
        if variant.device != own.device:
            device = select(variant.device, device.host, needs_compiler=False)
        model = replace(model, selection=self.model.selection)
        return replace(self, variant=variant, model=model, device=device)


def source_name(source: str | Path) -> str:
    """Return an example's or a repository's name as it is, and any other as an absolute path."""
    if str(source) in EXAMPLES or is_hub_name(source):
        return str(source)
    return str(Path(source).absolute())


def files_stamp(paths: Iterable[Path]) -> str:
    """Return a text that changes when any of the files does."""
    return repr([file_state(path) for path in paths])


def file_state(path: Path) -> tuple[int, int] | None:
    """Return a file's modification time and size, or None if it is absent."""
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None


def _with_selection(model: Model, selection: Selection) -> Model:
    """Return the model with a selection, less any classes that its labels no longer have."""
    unknown = unknown_classes(model, selection)
    classes = tuple(name for name in selection.classes if name not in unknown)
    thresholds = tuple(pair for pair in selection.thresholds if pair[0] not in unknown)
    return replace(model, selection=replace(selection, classes=classes, thresholds=thresholds))


def _custom_code(model: Model) -> list[bytes]:
    return [op.code for stage in model.stages for op in stage.graph.custom.values()]
