"""Open a model from files that come in any order, change its settings, and remember them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.notices import Notices
from app.state.settings import Settings
from app.state.variant.watch import Watch
from app.worker import Channel, Priority, Request, Worker
from engine import Progress
from engine.errors import Cancelled, Error
from engine.examples import EXAMPLES
from engine.formats import FORMATS, save_definition
from engine.graph import Listing
from engine.model import Model, RunSettings, Selection
from engine.planning import Options
from engine.variants import Variant, settings_as_json, source_name, with_json_settings
from engine.vision import alignments

DEMO = "shapes"
MAX_RECENT = 10
MAX_REMEMBERED = 200


class Refused(Error):
    """A model did not open. `listing` has its layers, if they are known."""

    listing: Listing = ()


@dataclass(frozen=True)
class Opened:
    variant: Variant
    model: Model
    file_pins: Mapping[str, str]
    first_error: str
    """Why the first of the request's variants did not open, if it did not."""


@dataclass(frozen=True)
class Load(Request):
    """Reads the first of the variants that opens. If none does, it fails as the first did."""

    variants: tuple[Variant, ...]
    lenient: bool = False
    title = "Opening the model"
    priority = Priority.SETUP

    def run(self, networks: NetworkCache, progress: Progress) -> Opened:
        errors: list[Refused] = []
        for variant in self.variants:
            try:
                as_read, model = replace(variant, pins=None).load(progress, self.lenient)
            except Cancelled:
                raise
            except Error as error:
                errors.append(Refused(str(error)))
                errors[-1].listing = getattr(error, "listing", ())
            else:
                pins = model.pins if variant.pins is None else variant.pins
                return Opened(
                    variant=replace(as_read, pins=dict(pins)),
                    model=replace(model, pins=pins),
                    file_pins=model.pins,
                    first_error=str(errors[0]) if errors else "",
                )
        raise errors[0]


class Models(QObject):
    """Holds the open model, which stays open until another one has loaded."""

    about_to_open = Signal(object, object, bool)
    """Emitted with the variant, its model, and whether its options and device are to be used."""
    changed = Signal()
    opened = Signal()
    """Emitted after `changed` if the model's files were read."""
    saved = Signal()
    refused = Signal(object, object)
    """Emitted with the variant and the listing of a model that did not open."""

    def __init__(
        self, parent: QObject, files: Worker, notices: Notices, settings: Settings
    ) -> None:
        super().__init__(parent)
        self.model: Model | None = None
        self.variant: Variant | None = None
        """The model's source, settings and pins. `ActiveVariant` sets the options and device."""
        self.file_pins: Mapping[str, str] = {}
        """The pins in the model's own definition."""
        self.loading = Channel(files)
        self._notices = notices
        self._settings = settings
        self._request = Load(())
        self._fallback_note = ""
        self._offered_labels: Path | None = None
        self._spare_files: dict[str, Path] = {}
        """The weights and labels that were opened before their model."""
        self._watch = Watch(self)
        self._watch.changed.connect(self._offer_reload)
        self.loading.answered.connect(self._on_loaded)
        self.loading.failed.connect(self._on_failed)

    @property
    def wanted(self) -> Variant | None:
        """The variant that is being opened, or else the one that is open."""
        return self._request.variants[0] if self.loading.busy else self.variant

    @property
    def is_demo(self) -> bool:
        return self.variant is not None and self.variant.source == DEMO

    @property
    def own_definition(self) -> Path | None:
        """The user's definition from which the model was opened, if there is one."""
        if not (self.model and self.variant) or self.variant.source in EXAMPLES:
            return None
        return self.model.files.definition

    @property
    def recent(self) -> list[str]:
        """The sources of the models that were opened last, newest first."""
        return list(self._known)[::-1][:MAX_RECENT]

    @property
    def takes_stage(self) -> bool:
        """Whether the model gives boxes, on whose crops a second stage can run."""
        return bool(self.model and alignments(self.model))

    def open(self, source: str | Path, **settings: Any) -> None:
        """Open a model with its remembered settings, and with these keywords of `engine.load`."""
        variant = self._remembered(source_name(source))
        spare = self._spare_files
        self._spare_files = {}
        in_use = self.model is not None and spare.get("weights") in self.model.files.weights
        plain = variant.with_settings(**settings)
        if not spare or (in_use and variant.source in EXAMPLES):
            self._load(plain, lenient="weights" not in settings)
            return
        names = " and ".join(path.name for path in spare.values())
        note = "" if in_use else f"{variant.name} was opened without {names}."
        with_spare = variant.with_settings(**spare).with_settings(**settings)
        self._load(with_spare, plain, fallback_note=note)

    def open_exactly(self, variant: Variant) -> None:
        """Open a variant without the remembered settings. If it names a device, that is used."""
        self._load(variant, lenient=True)

    def open_last(self, **settings: Any) -> None:
        """Open the last model again if that needs no download, and otherwise the demo."""
        last = next(iter(self.recent), DEMO)
        if last in EXAMPLES and EXAMPLES[last].status == "download":
            last = DEMO
        note = f"{Path(last).name} did not open again, so here is the built-in example."
        variant = self._remembered(last).with_settings(**settings)
        self._load(variant, Variant(DEMO), fallback_note=note, lenient=not settings)

    def take_weights(self, weights: Path, labels: Path | None = None, **settings: Any) -> None:
        """Give weights to the open model or the one that they imply, or keep them for the next."""
        implied = Variant(source_name(weights))
        variants = [implied.with_settings(labels=self._spare_files.get("labels"))]
        if self.wanted and self.wanted.source != DEMO:
            networks = (weights.with_suffix(each.suffix) for each in FORMATS if each.weights)
            position = 1 if any(path.exists() for path in networks) else 0
            variants.insert(position, _to_reread(self.wanted).with_settings(weights=weights))
        self._spare_files["weights"] = weights
        if labels:
            self._spare_files["labels"] = labels
        self._load(*(each.with_settings(labels=labels, **settings) for each in variants))

    def take_labels(self, labels: Path) -> None:
        """Give labels to the open model. Unless that is the user's own, keep them for the next."""
        is_taken = self.wanted is not None and self.wanted.source != DEMO
        if self.loading.busy:
            plain = self._request.variants
            labelled = [variant.with_settings(labels=labels) for variant in plain]
            self._load(*labelled, *plain, fallback_note=f"{labels.name} was not used.")
        elif self.adjust(labels=labels):
            self._notices.say(f"Took the labels in {labels.name}")
        else:
            is_taken = False
            self._notices.say(f"{labels.name} is kept for the next model that you open")
        if not is_taken or "weights" in self._spare_files:
            self._spare_files["labels"] = labels

    def offer_labels(self, labels: Path) -> None:
        """Give a data set's class names to the model, if it has no labels and these fit it."""
        self._offered_labels = labels if self.loading.busy else None
        model = self.model
        if self._offered_labels or not (model and self.variant):
            return
        if model.assumes("labels") or not model.head.labels:
            with suppress(Error):
                self.variant.adjusted(model, labels=labels)
                self.take_labels(labels)

    def adjust(self, **settings: Any) -> bool:
        """Change the preprocessing, head or labels at once. Return whether the settings fit."""
        if not (self.variant and self.model):
            return False
        try:
            variant, model = self.variant.adjusted(self.model, **settings)
        except Error as error:
            self._notices.post("model", str(error))
            return False
        self._remember(variant)
        self._replace(variant, model)
        return True

    def set_stage(self, source: str | Path) -> None:
        """Run another model on each detection, in place of any that does now."""
        self.reload(then=source_name(source))

    def remove_stage(self) -> None:
        """Remove the user's second stage and crop settings, or else the definition's stage."""
        if self.variant and "then" in self.variant.settings:
            plain = _to_reread(self.variant).without_setting("then").without_setting("cropping")
            self._load(plain, lenient=True)
        else:
            self.reload(then="none")

    def adjust_crops(self, **settings: Any) -> None:
        """Change some keys of the `[then]` table at once."""
        if self.variant:
            self.adjust(cropping={**self.variant.settings.get("cropping", {}), **settings})

    def select(self, selection: Selection) -> None:
        """Remember the thresholds and classes for this model. That makes no new variant."""
        if self.variant and self.model:
            self.model = replace(self.model, selection=selection)
            self.variant = replace(self.variant, selection=selection)
            self._remember(self.variant)

    def set_pins(self, pins: Mapping[str, str]) -> None:
        """Fix the kernels of some steps, in place of those that were fixed before."""
        if self.variant and self.model:
            variant = replace(self.variant, pins=pins, is_tuned=False)
            self._replace(variant, replace(self.model, pins=pins))

    def reload(self, **settings: Any) -> None:
        """Read the model's files again, with any further keywords of `engine.load`."""
        if self.variant:
            self._load(_to_reread(self.variant).with_settings(**settings), lenient=not settings)

    def unset(self, key: str) -> None:
        """Go back to the model's own value for one setting."""
        if self.variant and key in self.variant.settings:
            self._load(_to_reread(self.variant).without_setting(key), lenient=True)

    def reset(self) -> None:
        """Go back to the model's own settings. Weights that the user chose stay."""
        if self.variant:
            weights = self.variant.settings.get("weights")
            self._load(Variant(self.variant.source).with_settings(weights=weights), lenient=True)

    def save(
        self, path: Path, options: Options, pins: Mapping[str, str] | None, overwrite: bool
    ) -> None:
        """Write the model's settings, precision and batch as a definition."""
        if not self.model:
            return
        model = self.model if pins is None else replace(self.model, pins=pins)
        run = RunSettings(options.precision, options.batch)
        if run.resolve() != model.run.resolve():
            model = replace(model, run=run)
        try:
            save_definition(model, path, overwrite=overwrite)
        except Error as error:
            self._notices.post("export", str(error))
            return
        self._watch.follow(model.files.paths)
        saved = Variant(source_name(path))
        self._remember(saved)
        if self.variant and self.variant.source == saved.source:  # The file now has the settings.
            self.model = model
            self.variant = saved.as_read(model)
            self.file_pins = model.pins
        self.saved.emit()
        self._notices.say(f"Saved {path.name}")

    def _replace(self, variant: Variant, model: Model) -> None:
        self.variant = variant
        self.model = model
        self._notices.dismiss("model")
        self.changed.emit()

    def _load(self, *variants: Variant, fallback_note: str = "", lenient: bool = False) -> None:
        """Open the first variant that loads. `fallback_note` is shown if that is not the first."""
        self._request = Load(variants, lenient)
        self._fallback_note = fallback_note
        self._notices.dismiss("model", "reload")
        self.loading.send(self._request)

    def _on_loaded(self, opened: Opened) -> None:
        variant = opened.variant
        is_whole = bool(variant.device)
        if variant.source not in EXAMPLES:  # Otherwise the user's own definition may yet come.
            self._spare_files = {}
        self.file_pins = opened.file_pins
        self._remember(variant)
        self._watch.follow(opened.model.files.paths)
        self.about_to_open.emit(variant, opened.model, is_whole)
        self._replace(variant, opened.model)
        self.opened.emit()
        if self._offered_labels:
            self.offer_labels(self._offered_labels)
        if variant.changed_settings and not is_whole:
            self._notices.say(f"Opened with your {variant.changed_settings}")
        if opened.first_error and self._fallback_note:
            self._notices.post("model", f"{self._fallback_note} {opened.first_error}", "warning")

    def _on_failed(self, error: Error) -> None:
        variant = self._request.variants[0]
        text = str(error)
        offers: dict[str, Callable[[], None]] = {}
        weights = self._spare_files.get("weights")
        stored = settings_as_json(variant)
        if weights and str(weights) in (variant.source, variant.settings.get("weights")):
            text += f"\nIf {weights.name} belongs to another model, open that model next."
        elif stored and stored == settings_as_json(self._remembered(variant.source)):
            offers["Open with its own settings"] = lambda: self._load(Variant(variant.source))
        self._notices.post("model", text, "error", offers)
        if isinstance(error, Refused) and any(layer.problem for layer in error.listing):
            self.refused.emit(variant, error.listing)

    def _offer_reload(self, name: str) -> None:
        offers = {"Reload": self.reload}
        self._notices.post("reload", f"{name} has changed on disk.", "info", offers)

    @property
    def _known(self) -> dict[str, object]:
        """The remembered settings by source, oldest first."""
        return self._settings.get("models", {})

    def _remembered(self, source: str) -> Variant:
        return with_json_settings(Variant(source), self._known.get(source))

    def _remember(self, variant: Variant) -> None:
        others = [item for item in self._known.items() if item[0] != variant.source]
        newest = [*others, (variant.source, settings_as_json(variant))][-MAX_REMEMBERED:]
        self._settings.set("models", dict(newest))


def _to_reread(variant: Variant) -> Variant:
    """Return the variant with the pins that its files have, and with no device of its own."""
    return replace(variant, pins=None, is_tuned=False, device="")
