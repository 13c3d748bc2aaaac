"""What the window shows, as state and signals. It creates and connects the parts in `app.state`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from PySide6.QtCore import QObject

from app.state.accuracy.evaluating import Evaluating
from app.state.accuracy.explaining import explainer_for
from app.state.accuracy.review import Review
from app.state.accuracy.verification import Verification
from app.state.graph.comparison import ModelComparison
from app.state.graph.drawing import Drawing
from app.state.graph.editor import Editor
from app.state.graph.features import Features
from app.state.graph.quantiser import Quantiser
from app.state.inputs.gallery import Gallery
from app.state.inputs.intake import Intake
from app.state.inputs.thumbnails import Thumbnails
from app.state.notices import Notices
from app.state.optimize.listing import VariantList
from app.state.optimize.optimizer import Optimizer
from app.state.predict.batch import Batch
from app.state.predict.contrast import Contrast
from app.state.predict.counting import Counting
from app.state.predict.guide import Guide
from app.state.predict.live import Live
from app.state.predict.player import Player
from app.state.predict.viewer import Viewer
from app.state.profile.advisor import Advisor
from app.state.profile.kernels import Kernels
from app.state.profile.profiles import Profiles
from app.state.profile.tuning import Tuning
from app.state.saving.exports import Exports
from app.state.saving.history import History
from app.state.settings import Settings
from app.state.variant.active import ActiveVariant
from app.state.variant.benchmarking import Benchmarking
from app.state.variant.devices import Devices
from app.state.variant.models import Models
from app.state.variant.opener import VariantOpener
from app.state.variant.split import Split
from app.state.variant.trust import Trust
from app.state.workers import Workers
from app.worker import Channel
from engine import settings_folder
from engine.model import Precision, Selection
from engine.planning import Options
from engine.variants import MeasurementStore
from engine.vision import FLOOR, Result, controls, label_of, named_classes, own_thresholds

PRECISIONS: tuple[Precision, ...] = get_args(Precision)


class Session(QObject):
    """Creates each part, gives it the parts that it needs, and has the commands that span them."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.store = store = MeasurementStore(settings_folder() / "runs")
        self.settings = settings = Settings(self)
        self.notices = notices = Notices(self)
        self.workers = workers = Workers(self, notices)
        self.devices = devices = Devices(self, workers.opencl, workers.files, notices, settings)
        self.benchmarking = Benchmarking(devices, workers, notices)
        self.models = models = Models(self, workers.files, notices, settings)
        self.trust = trust = Trust(self, notices, settings)
        self.active = active = ActiveVariant(workers, models, devices, trust, notices, settings)
        self.split = Split(active, models, devices, notices)
        new_opener = partial(VariantOpener, workers, devices, trust)

        self.gallery = gallery = Gallery(self, store)
        self.viewer = viewer = Viewer(self, workers.image_channel(), active.channel())
        self.player = Player(self, viewer)
        self.live = Live(viewer, gallery, workers, notices)
        self.batch = batch = Batch(self, gallery, active.channel())
        self.counting = Counting(
            active, gallery, viewer, self.player, batch, workers.image_channel()
        )
        self.thumbnails = Thumbnails(self, Channel(workers.images))
        self.intake = Intake(self, workers.image_channel(), models, gallery, notices)
        self.exports = Exports(active, models, gallery, viewer, batch, workers, notices)
        self._connect()
        Guide(active, models, gallery, batch, self.live, notices)

        profiles = Profiles(store, active, viewer, devices, workers, notices, settings)
        self.profiles = profiles
        self.tuning = Tuning(active, models, devices, notices)
        self.features = Features(active, viewer, profiles)
        self.kernels = Kernels(active, models, profiles)
        self.verification = Verification(active, viewer, gallery, profiles, notices)
        self.contrast = Contrast(active, viewer, gallery, batch, new_opener(), workers, notices)
        evaluating = Evaluating(store, active, profiles, new_opener(), workers, notices, settings)
        self.evaluating = evaluating
        self.advisor = Advisor(
            active, profiles, viewer, gallery, lambda: evaluating.dataset, workers, notices
        )
        self.quantiser = Quantiser(
            active, viewer, gallery, lambda: evaluating.dataset, self.advisor
        )
        self.optimizer = Optimizer(
            active, profiles, evaluating, gallery, self.intake, notices, settings
        )
        self.variant_list = VariantList(active, profiles, evaluating, self.optimizer)
        self.review = Review(active, evaluating, self.exports, workers, notices)
        self.explainer = explainer_for(viewer, active)
        self.editor = Editor(models, workers, notices, settings)
        self.model_comparison = ModelComparison(models, profiles, workers)
        self.drawing = Drawing(
            models, profiles, self.features, self.editor, self.model_comparison, workers, notices
        )
        self.history = History(store, profiles, gallery, self.intake, workers, notices)
        self.intake.report_opened.connect(profiles.open)
        self.intake.annotations_opened.connect(evaluating.open)

    @property
    def has_unsaved_pins(self) -> bool:
        """Whether the open variant's pinned kernels differ from those in its definition."""
        loaded = self.active.loaded
        return bool(loaded and loaded.model.pins != self.models.file_pins)

    def start(
        self, paths: Sequence[str | Path] = (), device: str | None = None, **keywords: Any
    ) -> None:
        """Open `paths`, or else the last model.

        `keywords` are those of `engine.load`, the fields of `Options`, and `host`.
        """
        remembered = self.settings.get("precision", "")
        precision = next((each for each in PRECISIONS if each == remembered), Options.precision)
        flags = {key: keywords.pop(key) for key in asdict(Options()) if key in keywords}
        self.active.start_with(Options(precision), flags)
        if self.settings.problem:
            self.notices.post("settings", self.settings.problem, "warning")
        self.devices.discover(device, keywords.pop("host", None))
        self.intake.open(paths, **keywords)
        self.history.restore_measurements()
        self.editor.restore()
        self.evaluating.restore()

    def close(self) -> None:
        self.player.pause()
        self._cancel_long_runs()
        for worker in self.workers:
            worker.stop()
        self.history.close()
        self.editor.close()
        self.settings.save()
        self.live.close()

    def cancel(self) -> None:
        """Stop the work that the status bar shows, or else whatever runs over many images."""
        if self.workers.activity:
            self.workers.cancel_activity()
        else:
            self._cancel_long_runs()

    def run_again(self) -> None:
        self.notices.dismiss("run")
        if self.active.loaded:
            self.viewer.run()
        else:
            self.active.rebuild()

    def run_all(self) -> None:
        """Run the inputs that have no result. If all have one, run them all again."""
        if self.active.loaded:
            if not self.gallery.waiting:
                self.gallery.forget_results()
            self.batch.start(self.active.loaded, self.gallery.answers, self.viewer.selection)

    def select(self, selection: Selection) -> None:
        """Apply another threshold, overlap or choice of classes. It is remembered for the model."""
        self.models.select(selection)
        self._apply_selection()
        loaded = self.active.loaded
        answers = self.gallery.answers_of(loaded, self.viewer.selection) if loaded else None
        if loaded and answers is not self.gallery.answers:
            self._switch_answers()
            self._record_answer()
        self.gallery.refresh_soon()

    def predict_on(self, image: Path) -> None:
        """Show an image in Predict. It is opened, unless it is there already."""
        entry = next((each for each in self.gallery.shown if each.source.path == image), None)
        if entry:
            self.gallery.choose(entry)
            self.notices.reveal("Image")
        else:
            self.intake.open([image])

    def save_definition(self, path: Path, overwrite: bool = True) -> None:
        """Save all of the open variant that a definition can hold.

        `overwrite` says that a dialog has asked about replacing the file.
        """
        loaded = self.active.loaded
        self.models.save(
            path, self.active.options, loaded.model.pins if loaded else None, overwrite
        )

    def _connect(self) -> None:
        self.active.changed.connect(self._on_variant)
        self.devices.doctor_needed.connect(partial(self.notices.reveal, "Doctor"))
        self.gallery.changed.connect(self.thumbnails.forget)
        self.intake.live_opened.connect(self.live.open)
        self.gallery.current_changed.connect(self._show_current)
        self.viewer.answered.connect(self._record_answer)

    def _cancel_long_runs(self) -> None:
        self.batch.cancel()
        self.contrast.batch.cancel()
        self.evaluating.cancel()

    def _on_variant(self) -> None:
        self._apply_selection()
        self._switch_answers()
        self.viewer.use(self.active.loaded)
        self.player.forget()
        self.counting.refresh()

    def _switch_answers(self) -> None:
        self.batch.forget()
        self.gallery.switch(self.active.loaded, self.viewer.selection)

    def _apply_selection(self) -> None:
        """Give the model's thresholds and classes to the gallery and the viewer."""
        model = self.models.model
        if not model:
            return
        selection = model.selection
        labels = model.head.labels
        if selection.floor < FLOOR:
            self.notices.say(f"The window's lowest threshold is {FLOOR:g}")
            selection = selection.with_thresholds_mapped(partial(max, FLOOR))
        self.gallery.threshold = selection.threshold if "threshold" in controls(model) else 0.0
        own = own_thresholds(labels, selection) if self.gallery.threshold else {}
        self.gallery.thresholds = {label_of(labels, index): value for index, value in own.items()}
        indices = (index for name in selection.classes for index in named_classes(labels, name))
        self.gallery.wanted = frozenset(label_of(labels, index) for index in indices)
        if selection != self.viewer.selection:
            self.viewer.select(selection)

    def _show_current(self) -> None:
        current = self.gallery.current
        if current or not self.live.feed:
            self.live.stop()
            self.player.pause()
            self.player.forget()
            self.viewer.show(current.source if current else None)

    def _record_answer(self) -> None:
        """Keep the result for the input on screen among the gallery's answers."""
        still = self.viewer.still
        answer = self.viewer.answer
        if still and still.error:
            failure = Result(replace(still.source, number=None), error=still.error)
            self.gallery.record(failure, self.viewer.selection)
        elif answer and answer.source.kind in ("picture", "ones"):
            self.gallery.record(answer, self.viewer.selection)
