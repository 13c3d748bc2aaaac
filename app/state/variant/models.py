"""The open model: opening it from files that come in any order, and changing its settings."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.notices import Notices
from app.state.settings import Settings
from app.state.variant.recipe import RESULTS, Recipe, source_name
from app.state.variant.remembered import valid_changes
from app.state.variant.watch import Watch, stamp
from app.worker import Channel, Priority, Request, Worker
from engine import Progress
from engine.errors import Cancelled, Error
from engine.examples import EXAMPLES
from engine.formats import FORMATS, save_definition
from engine.graph import Listing
from engine.model import Model, Selection

DEMO = "shapes"
MOST_RECENT = 10
MOST_REMEMBERED = 200


class Refused(Error):
    """With the layers of the model that did not open, if they are known."""

    listing: Listing = ()


@dataclass(frozen=True)
class Loaded:
    recipe: Recipe
    model: Model
    passed_over: str
    """Why the first recipe failed, if it did."""
    stamp: str


@dataclass(frozen=True)
class Load(Request):
    """Load the first recipe that works. If none does, the first one's error is the answer."""

    recipes: tuple[Recipe, ...]
    lenient: bool = False
    title = "Opening the model"
    priority = Priority.SETUP

    def run(self, networks: NetworkCache, progress: Progress) -> Loaded:
        errors: list[Refused] = []
        for recipe in self.recipes:
            try:
                model = recipe.load(progress, self.lenient)
            except Cancelled:
                raise
            except Error as error:
                errors.append(Refused(str(error)))
                errors[-1].listing = getattr(error, "listing", ())
            else:
                return Loaded(
                    recipe, model, str(errors[0]) if errors else "", stamp(model.files.paths)
                )
        raise errors[0]


class Models(QObject):
    """The model that is open stays open until another has loaded."""

    changed = Signal()
    opened = Signal()
    """After `changed`, when files were read."""
    saved = Signal()
    refused = Signal(object, object)
    """With the recipe and the listing of a model that did not open."""

    def __init__(
        self, parent: QObject, files: Worker, notices: Notices, settings: Settings
    ) -> None:
        super().__init__(parent)
        self.model: Model | None = None
        self.recipe: Recipe | None = None
        self.stamp = ""
        self._offered: Path | None = None
        self._prepare: Callable[[Model], Model] | None = None
        self.loading = Channel(files)
        self._notices, self._settings = notices, settings
        self._request = Load(())
        self._caveat = ""
        self._spare: dict[str, Path] = {}
        """Weights and labels that came before their model."""
        self._watch = Watch(self)
        self._watch.changed.connect(self._offer_reload)
        self.loading.answered.connect(self._on_loaded)
        self.loading.failed.connect(self._on_failed)

    @property
    def wanted(self) -> Recipe | None:
        """What is being opened, or else what is open."""
        return self._request.recipes[0] if self.loading.busy else self.recipe

    @property
    def is_demo(self) -> bool:
        return self.recipe is not None and self.recipe.source == DEMO

    @property
    def recent(self) -> list[str]:
        """Sources, newest first."""
        return list(self._known)[::-1][:MOST_RECENT]

    def open(self, source: str | Path, **changes: Any) -> None:
        """Open a model with its remembered settings and `changes`, which `engine.load` names."""
        recipe = self._remembered(source_name(source))
        spare, self._spare = self._spare, {}
        in_use = self.model is not None and spare.get("weights") in self.model.files.weights
        if not spare or (in_use and recipe.source in EXAMPLES):
            self._load(recipe.plus(**changes), lenient="weights" not in changes)
            return
        names = " and ".join(path.name for path in spare.values())
        caveat = "" if in_use else f"{recipe.name} was opened without {names}."
        self._load(recipe.plus(**spare).plus(**changes), recipe.plus(**changes), caveat=caveat)

    def open_exactly(self, recipe: Recipe, prepare: Callable[[Model], Model] | None = None) -> None:
        """Without what is remembered. `prepare` is called just before the model takes its place."""
        self._load(recipe, lenient=True)
        self._prepare = prepare

    def open_last(self, **changes: Any) -> None:
        """Open the last model again, if that needs no download, and else the demo."""
        last = next(iter(self.recent), DEMO)
        if last in EXAMPLES and EXAMPLES[last].status == "download":
            last = DEMO
        caveat = f"{Path(last).name} did not open again, so here is the built-in example."
        self._load(
            self._remembered(last).plus(**changes), Recipe(DEMO), caveat=caveat, lenient=not changes
        )

    def take_weights(self, weights: Path, labels: Path | None = None, **changes: Any) -> None:
        """Give weights to the open model or the one that they imply, or keep them for the next."""
        recipes = [Recipe(source_name(weights)).plus(labels=self._spare.get("labels"))]
        if (wanted := self.wanted) and wanted.source != DEMO:
            has_own = any(weights.with_suffix(f.suffix).exists() for f in FORMATS if f.weights)
            recipes.insert(int(has_own), wanted.plus(weights=weights))
        self._spare |= {"weights": weights} | ({"labels": labels} if labels else {})
        self._load(*(recipe.plus(labels=labels, **changes) for recipe in recipes))

    def take_labels(self, labels: Path) -> None:
        """Give labels to the open model. Unless that is the user's own, keep them for the next."""
        taken = self.wanted is not None and self.wanted.source != DEMO
        if self.loading.busy:
            plain = self._request.recipes
            labelled = [recipe.plus(labels=labels) for recipe in plain]
            self._load(*labelled, *plain, caveat=f"{labels.name} was not used.")
        elif self.adjust(labels=labels):
            self._notices.say(f"Took the labels in {labels.name}")
        else:
            taken = False
            self._notices.say(f"{labels.name} is kept for the next model that you open")
        if not taken or "weights" in self._spare:
            self._spare["labels"] = labels

    def offer_labels(self, labels: Path) -> None:
        """A data set's names. They go only to a model that has none, and that they fit."""
        self._offered, model = labels if self.loading.busy else None, self.model
        if (
            model
            and self.recipe
            and not self._offered
            and (model.assumes("labels") or not model.head.labels)
        ):
            with suppress(Error):
                self.recipe.adjusted(model, labels=labels)
                self.take_labels(labels)

    def adjust(self, **changes: Any) -> bool:
        """Change preprocessing, head or labels at once. Settings that do not fit are refused."""
        if not (self.recipe and self.model):
            return False
        try:
            self.recipe, model = self.recipe.adjusted(self.model, **changes)
        except Error as error:
            self._notices.post("model", str(error))
            return False
        self._remember(self.recipe)
        self.revise(model)
        return True

    def select(self, selection: Selection) -> None:
        """Remember it for this model. That makes no new variant."""
        if self.recipe and self.model:
            self.model = replace(self.model, selection=selection)
            self.recipe = self.recipe.plus(**{RESULTS: asdict(selection)})
            self._remember(self.recipe)

    def revise(self, model: Model) -> None:
        self.model = model
        self._notices.dismiss("model")
        self.changed.emit()

    def reload(self, **changes: Any) -> None:
        if self.recipe:
            self._load(self.recipe.plus(**changes), lenient=not changes)

    def unset(self, key: str) -> None:
        """Go back to the model's own value of one setting."""
        if self.recipe and key in self.recipe.changes:
            self._load(self.recipe.without(key), lenient=True)

    def reset(self) -> None:
        """Go back to the model's own settings. Weights that the user chose stay."""
        if self.recipe:
            weights = self.recipe.changes.get("weights")
            self._load(Recipe(self.recipe.source).plus(weights=weights), lenient=True)

    def save(self, path: Path) -> None:
        """Write the model's settings as a definition that opens again."""
        if not self.model:
            return
        try:
            save_definition(self.model, path, overwrite=True)  # The dialog has asked.
        except Error as error:
            self._notices.post("export", str(error))
            return
        self._watch.follow(self.model.files.paths)
        saved = Recipe(source_name(path))
        self._remember(saved)
        if self.recipe and self.recipe.source == saved.source:  # The file now holds the changes.
            self.recipe = saved
            self.saved.emit()
        self._notices.say(f"Saved {path.name}")

    def _load(self, *recipes: Recipe, caveat: str = "", lenient: bool = False) -> None:
        """`caveat` is said if a recipe other than the first is the one that loads."""
        self._request, self._caveat, self._prepare = Load(recipes, lenient), caveat, None
        self._notices.dismiss("model", "reload")
        self.loading.send(self._request)

    def _on_loaded(self, loaded: Loaded) -> None:
        self.recipe = loaded.recipe.resolved(loaded.model)
        if self.recipe.source not in EXAMPLES:  # Else the user's own definition may yet come.
            self._spare = {}
        self._remember(self.recipe)
        self._watch.follow(loaded.model.files.paths)
        self.stamp = loaded.stamp
        self.revise(self._prepare(loaded.model) if self._prepare else loaded.model)
        self.opened.emit()
        if self._offered:
            self.offer_labels(self._offered)
        if self.recipe.changed and not self._prepare:
            self._notices.say(f"Opened with your {self.recipe.changed}")
        if loaded.passed_over and self._caveat:
            self._notices.post("model", f"{self._caveat} {loaded.passed_over}", "warning")

    def _on_failed(self, error: Error) -> None:
        recipe, text = self._request.recipes[0], str(error)
        offers: dict[str, Callable[[], None]] = {}
        if (weights := self._spare.get("weights")) and str(weights) in (
            recipe.source,
            recipe.changes.get("weights"),
        ):
            text += f"\nIf {weights.name} belongs to another model, open that model next."
        elif recipe.changes and recipe == self._remembered(recipe.source):
            offers["Open with its own settings"] = lambda: self._load(Recipe(recipe.source))
        self._notices.post("model", text, "error", offers)
        if isinstance(error, Refused) and any(layer.problem for layer in error.listing):
            self.refused.emit(recipe, error.listing)

    def _offer_reload(self, name: str) -> None:
        self._notices.post(
            "reload", f"{name} has changed on disk.", "info", {"Reload": self.reload}
        )

    @property
    def _known(self) -> dict[str, object]:
        """Each source's changes, oldest first."""
        return self._settings.get("models", {})

    def _remembered(self, source: str) -> Recipe:
        return Recipe(source, valid_changes(self._known.get(source)))

    def _remember(self, recipe: Recipe) -> None:
        others = [item for item in self._known.items() if item[0] != recipe.source]
        newest = [*others, (recipe.source, dict(recipe.changes))][-MOST_REMEMBERED:]
        self._settings.set("models", dict(newest))
