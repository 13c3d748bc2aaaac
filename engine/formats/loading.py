"""Load a model: read its structure, check everything about it at once, then read its weights."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from engine.errors import ModelError
from engine.examples import EXAMPLES, as_path, example_of
from engine.formats.bundles import bundle_of
from engine.formats.discovery import beside
from engine.formats.discovery.locating import locate
from engine.formats.huggingface.configuration import hub_config
from engine.formats.identify import require_genuine
from engine.formats.inferring import with_inferred_settings
from engine.formats.labels import read_labels
from engine.formats.problems import Refusal, collecting
from engine.formats.registry import DEFINITION, format_of, model_suffixes
from engine.formats.settings import Settings, configure
from engine.formats.stages import MAX_STAGES, with_stage, with_stated_cropping
from engine.formats.weights import check_weights, fill
from engine.formats.weights.slots import Slots
from engine.graph.listing import listing_of
from engine.graph.ops import Size
from engine.model import Model
from engine.origins import DEFAULT, FILE, USER, Origin
from engine.progress import Progress, silent
from engine.stamps import digest_of
from engine.vision.heads import family_of, misfits
from engine.vision.known_labels import BUILT_IN
from engine.vision.selecting import unknown_classes
from engine.vision.stages.conventions import stage_misfits, with_cropping

log = logging.getLogger(__name__)

_ASSUMED = {
    "labels": Origin("default", "those in its definition"),
    "anchors": Origin("default", "the family in its definition"),
}
_USUAL_SIZE = Origin("evidence", "the usual one of its family")


def load(
    source: Path | str,
    weights: Path | str | None = None,
    *,
    input_size: Size | None = None,
    then: Model | Path | str | None = None,
    cropping: Mapping[str, Any] | None = None,
    lenient: bool = False,
    progress: Progress = silent,
    **settings: Unpack[Settings],
) -> Model:
    """Read a model's file, an example by name, or weights that tell their model.

    `input_size` is (width, height). `settings` override the file's: `labels` (a file or names),
    `head`, `resize`, `filter`, `channels`, `scale`, `mean`, `std` and the other keys of a
    definition's `[input]` and `[output]`. Weights and labels beside the model need no naming.
    A model with no weights gets random ones and is marked `timing_only`. With `lenient`, so
    does a definition that its weights do not fit, with a note that says why.

    `then` is a model, or its file or name, that runs on the crop of each detection. "none" removes
    the definition's. `cropping` has the other keys of a definition's `[then]` table.
    """
    loader = _Loader(progress, lenient=lenient, then=then, cropping=cropping or {})
    return loader.load(source, weights, input_size, settings)


def load_outline(
    source: Path | str,
    weights: Path | str | None = None,
    *,
    input_size: Size | None = None,
    then: Model | Path | str | None = None,
    cropping: Mapping[str, Any] | None = None,
    progress: Progress = silent,
    **settings: Unpack[Settings],
) -> tuple[Model, list[str]]:
    """Return a model that can be listed but not run, and the problems that `load` would report.

    No weights are read or made for a definition or a cfg.
    """
    loader = _Loader(progress, slots=Slots(hollow=True), then=then, cropping=cropping or {})
    model = loader.check(source, weights, input_size, settings)
    return replace(
        model, timing_only=bool(loader.slots.items) and not loader.weights
    ), loader.problems


@dataclass
class _Loader:
    progress: Progress
    weights: Path | None = None
    labelled: bool = False
    """Whether the labels were chosen, so that none are looked for."""
    lenient: bool = False
    slots: Slots = field(default_factory=Slots)
    problems: list[str] = field(default_factory=list)
    started: float = field(default_factory=time.perf_counter)
    then: Model | Path | str | None = None
    cropping: Mapping[str, Any] = field(default_factory=dict)
    stage_number: int = 1

    def load(
        self, source: Path | str, weights: Path | str | None, size: Size | None, settings: Settings
    ) -> Model:
        model = self.check(source, weights, size, settings)
        if self.problems:
            raise Refusal(self.problems, listing=listing_of(model.graph))
        if self.slots.items:
            remarks = (*model.remarks, *fill(self.slots, self.weights, self.progress))
            model = replace(model, remarks=remarks, timing_only=not self.weights)
        read_ms = 1000 * (time.perf_counter() - self.started)
        log.info("Read %s in %.0f ms", ", ".join(map(str, model.files.paths)), read_ms)
        return replace(model, read_ms=read_ms)

    def check(
        self, source: Path | str, weights: Path | str | None, size: Size | None, settings: Settings
    ) -> Model:
        """Return the model with empty slots. It is refused here only if it has no graph."""
        if size is not None and np.shape(size) != (2,):
            raise ModelError(f"The input size is (width, height), and not {size!r}.")
        located = locate(as_path(source), self.progress)
        self.weights = Path(weights).absolute() if weights else located.weights
        try:
            model = self.read(located.model, size, settings, USER)
        except ModelError as error:
            problems = [*self.problems, *getattr(error, "problems", [str(error)])]
            raise Refusal(problems, listing=getattr(error, "listing", ())) from None
        with collecting(self.problems):
            model = self.find_labels(self.find_weights(model))
        self.problems += [*misfits(model), *unknown_classes(model, model.selection).values()]
        # Nothing but the definition can say how its layers' weights were trained.
        if model.head.kind == "classify" and (self.weights or not self.slots.items):
            model = replace(model, origins={"normalisation": DEFAULT, **model.origins})
        with collecting(self.problems):
            model = self.add_stage(model)
        return replace(model, remarks=(*located.notes, *model.remarks))

    def add_stage(self, model: Model) -> Model:
        """Return the model with its next stage, if it has one, and with the crop that suits it."""
        model = with_stated_cropping(model, self.cropping)
        if self.then is not None:
            model = with_stage(
                model, self.then, partial(_load_stage, self.stage_number + 1), self.progress
            )
        model = with_cropping(model)
        self.problems += stage_misfits(model)
        return model

    def read(self, source: Path, size: Size | None, settings: Settings, origin: Origin) -> Model:
        """Return the model, with its slots still empty and `settings` applied over its own."""
        self.labelled |= settings.get("labels") is not None
        path = source.absolute()
        if example := EXAMPLES.get(str(source)):
            example.fetch(self.progress)
            self.started = time.perf_counter()
            labelled = self.labelled or example.status != "needs-weights"
            model = self._read_definition(example.definition, example.folder, size, settings)
            self.labelled = labelled  # Where an example's labels are assumed, the user's own win.
        elif (kind := format_of(path)) is DEFINITION:
            with _listing_layers(path):
                model = self._read_definition(path, path.parent, size, settings)
        else:
            require_genuine(bundle_of(path) or path)
            if not (kind and kind.read):
                raise ModelError(f"{path.name} is not a model. Open a {model_suffixes()} file.")
            with _checking_labels(settings):
                model = kind.read(path, size, self.slots, self.progress)
            if kind.exported:
                model = with_inferred_settings(model, path, settings)
            usual_size = _usual_input_size(model, settings)
            if usual_size and not size:
                # The first reading showed the family, which may have another size than the default.
                if model.image_shape and model.image_shape[:2] != usual_size:
                    model = kind.read(path, usual_size, self.slots, self.progress)
                    model = with_inferred_settings(model, path, settings)
                model = replace(model, origins={**model.origins, "input_size": _USUAL_SIZE})
        return configure(model, settings, origin, self.problems)

    def find_weights(self, model: Model) -> Model:
        if not self.weights and self.slots.items and not example_of(model):
            near = filter(None, (model.files.definition, model.files.network))
            self.weights, notes = beside.find_weights(near, self.slots)
            model = replace(model, remarks=(*model.remarks, *notes))
        if not self.weights:
            return model
        unfit: list[str] = []
        with collecting(unfit):
            check_weights(self.weights, self.slots)
        if unfit and self.lenient and model.files.definition and self.slots.items:
            self.weights = None
            note = "The weights do not fit, so it is timing only and predicts nothing."
            return replace(model, remarks=(*model.remarks, " ".join([note, *unfit])))
        self.problems += unfit
        return replace(model, files=replace(model.files, weights=(self.weights,)))

    def find_labels(self, model: Model) -> Model:
        example = example_of(model)
        if self.labelled or (model.head.labels and not example):
            return model
        with collecting(self.problems):
            near = model.files.weights if example else model.files.paths
            return beside.find_labels(model, [*near, *filter(None, map(hub_config, near))])
        return model

    def _read_definition(
        self, path: Path, folder: Path, size: Size | None, outer: Settings
    ) -> Model:
        from engine.formats.definition import (
            build_model,
            read_definition,
            resolve,
            settings_of,
            with_further_inputs,
            with_kernels,
        )

        definition = read_definition(path)
        top, shape = definition.top, definition.input.shape
        settings = settings_of(definition, folder)
        settings.setdefault("head", outer.get("head"))
        if outer.get("labels") is not None:
            settings["labels"] = outer["labels"]
        if top.weights and not self.weights:
            self.weights = resolve(top.weights, folder)
        if self.then is None:
            self.then = definition.then.source(folder)
        if top.network:
            network = Path(top.network) if top.network in EXAMPLES else resolve(top.network, folder)
            size = size or ((shape[2], shape[1]) if shape else None)
            model = self.read(network, size, settings, FILE)
            model = with_kernels(model, definition.layers, folder)
        else:
            self.labelled |= "labels" in settings
            model = build_model(definition, folder, size, self.slots)
            model = configure(model, settings, FILE, self.problems)
        model = with_further_inputs(model, definition, folder)
        kernels = tuple(dict.fromkeys(op.file for op in model.graph.custom.values()))
        return replace(
            model,
            name=top.name or path.stem,
            remarks=(*model.remarks, *top.notes),
            origins={**model.origins, **{key: _ASSUMED.get(key, DEFAULT) for key in top.assumed}},
            files=replace(
                model.files, definition=path, definition_digest=digest_of(path), kernels=kernels
            ),
            stated_cropping=definition.then.stated,
            pins={**model.pins, **top.kernels},
            selection=definition.results.applied_to(model.selection),
            run=replace(model.run, **definition.run.model_dump(exclude_none=True)),
        )


def _load_stage(number: int, source: str, size: Size | None, progress: Progress) -> Model:
    """Read the model that is stage `number` of a pipeline."""
    if number > MAX_STAGES:
        raise ModelError(
            f"A pipeline has at most {MAX_STAGES} stages. Does `then` lead back to an earlier one?"
        )
    try:
        return _Loader(progress, stage_number=number).load(source, None, size, {})
    except ModelError as error:
        if number > 2:  # The error is on its way up through the second stage, which names it.
            raise
        raise ModelError(f"The second stage, {Path(source).name}, did not open. {error}") from None


def _usual_input_size(model: Model, settings: Settings) -> Size | None:
    """Return the usual size of the model's family, if its file leaves the size open."""
    if not model.assumes("input_size"):
        return None
    family = family_of(configure(model, settings, USER, []))
    return family.input_size if family else None


@contextmanager
def _checking_labels(settings: Settings) -> Iterator[None]:
    """Add what is wrong with the labels to a reader's refusal."""
    try:
        yield
    except Refusal as refusal:
        problems = [*refusal.problems]
        with collecting(problems):
            problems += _label_misfits(settings, refusal.classes)
        raise Refusal(problems, listing=refusal.listing) from refusal


@contextmanager
def _listing_layers(definition: Path) -> Iterator[None]:
    """Add a stack's layers to its refusal."""
    try:
        yield
    except ModelError as error:
        from engine.formats.definition.appraisal import appraise
        from engine.formats.definition.draft import Draft

        listing = getattr(error, "listing", ())
        with suppress(ModelError):
            listing = listing or appraise(Draft.read(definition)).listing
        raise Refusal(getattr(error, "problems", [str(error)]), listing=listing) from None


def _label_misfits(settings: Settings, sizes: tuple[int, ...]) -> list[str]:
    """Check the number of labels against the output sizes of a model that cannot be built."""
    labels = settings.get("labels") or ()
    if isinstance(labels, Path | str) and (Path(labels).name in BUILT_IN or Path(labels).is_dir()):
        return []
    count = len(read_labels(labels).names if isinstance(labels, Path | str) else labels)
    if not count or not sizes or {count, count + 4, count + 5, 6} & set(sizes):
        return []
    return [f"There are {count} labels, but the outputs have sizes {', '.join(map(str, sizes))}."]
