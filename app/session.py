"""What the window shows, as state and signals. It joins the parts in `app.state`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from PySide6.QtCore import QObject

from app.state.accuracy.evaluating import Evaluating
from app.state.accuracy.review import Review
from app.state.accuracy.verification import Verification
from app.state.graph.drawing import Drawing
from app.state.graph.editor import Editor
from app.state.graph.features import Features
from app.state.inputs.gallery import Gallery
from app.state.inputs.intake import Intake
from app.state.inputs.thumbnails import Thumbnails
from app.state.notices import Notices
from app.state.predict.batch import Batch
from app.state.predict.contrast import Contrast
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
from app.state.variant.devices import Devices
from app.state.variant.models import Models
from app.state.variant.setup import Setup
from app.state.variant.split import Split
from app.state.variant.trust import Trust
from app.state.workers import Workers
from app.worker import Channel
from engine.model import Precision, Selection
from engine.planning import Options
from engine.vision import FLOOR, Result, controls, label_of, named_classes

PRECISIONS: tuple[Precision, ...] = get_args(Precision)


class Session(QObject):
    """It makes each part, gives it the parts that it needs, and has the commands that span them."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.settings, self.notices = settings, notices = Settings(self), Notices(self)
        self.workers = workers = Workers(self, notices)
        self.devices = devices = Devices(self, workers.opencl, workers.files, notices, settings)
        self.models = models = Models(self, workers.files, notices, settings)
        self.trust = Trust(self, notices, settings)
        self.active = active = ActiveVariant(
            workers, models, devices, self.trust, notices, settings
        )
        self.split = Split(active, models, devices, notices)
        self.gallery = gallery = Gallery(self)
        self.viewer = viewer = Viewer(self, workers.picture_channel(), active.channel())
        self.player = Player(self, viewer)
        self.live = Live(viewer, gallery, workers, notices)
        self.batch = Batch(self, gallery, active.channel())
        self.thumbnails = Thumbnails(self, Channel(workers.pictures))
        self.intake = Intake(self, workers.picture_channel(), models, gallery, notices)
        self.exports = Exports(active, models, gallery, viewer, self.batch, workers, notices)
        self._connect()
        Guide(active, models, gallery, self.batch, self.live, notices)
        self.profiles = profiles = Profiles(active, viewer, devices, workers, notices, settings)
        self.intake.report_opened.connect(profiles.open)
        self.tuning = Tuning(active, models, devices, notices)
        self.features = Features(active, viewer, profiles)
        self.kernels = Kernels(active, models, profiles)
        self.verification = Verification(active, viewer, gallery, profiles, notices)
        self.advisor = Advisor(active, profiles, viewer, gallery, workers, notices)
        self.contrast = Contrast(
            active, viewer, gallery, self.batch, devices, self.trust, workers, notices, self._key_of
        )
        self.evaluating = Evaluating(active, profiles, workers, notices, settings)
        self.review = Review(self.evaluating, workers, notices)
        self.intake.annotations_opened.connect(self.evaluating.open)
        self.editor = Editor(models, workers, notices, settings)
        self.drawing = Drawing(models, profiles, self.features, self.editor, workers, notices)
        self.history = History(profiles, gallery, self.intake, workers, notices)

    def start(
        self, paths: Sequence[str | Path] = (), device: str | None = None, **keywords: Any
    ) -> None:
        """Open `paths`, or the last model. `keywords` are `engine.load`'s and `Options`'."""
        last = self.settings.get("precision", "")
        given = {key: keywords.pop(key) for key in asdict(Options()) if key in keywords}
        usual = Options(next((each for each in PRECISIONS if each == last), "fp32"))
        self.active.options = replace(usual, **given)
        if self.settings.problem:
            self.notices.post("settings", self.settings.problem, "warning")
        self.devices.discover(device, keywords.pop("host", None))
        self.intake.open(paths, **keywords)
        self.history.restore_runs()
        self.editor.restore()
        self.evaluating.restore()

    def close(self) -> None:
        self.player.pause()
        self.batch.cancel()
        self.contrast.batch.cancel()
        self.evaluating.cancel()
        for worker in self.workers:
            worker.stop()
        self.history.close()
        self.editor.close()
        self.settings.save()
        self.live.close()

    def cancel(self) -> None:
        """Stop the work that the status bar shows, or else what runs over many images."""
        if self.workers.activity:
            self.workers.cancel_activity()
        else:
            self.batch.cancel()
            self.contrast.batch.cancel()
            self.evaluating.cancel()

    def run_again(self) -> None:
        self.notices.dismiss("run")
        if self.active.variant:
            self.viewer.run()
        else:
            self.active.rebuild()

    def run_all(self) -> None:
        """Run the inputs that have no result; if all have one, run them all again."""
        if variant := self.active.variant:
            if not self.gallery.waiting:
                self.gallery.forget_results()
            self.batch.start(variant, self.gallery.answers, self.viewer.selection)

    def select(self, selection: Selection) -> None:
        """Apply another threshold, overlap or choice of classes. It is remembered for the model."""
        before = self.gallery.answers
        self.models.select(selection)
        self._share_selection()
        if self._answers() is not before:
            self._switch_answers()
            self._record()
        self.gallery.touch()

    def _connect(self) -> None:
        self.active.changed.connect(self._on_variant)
        self.devices.doctor_needed.connect(partial(self.notices.reveal, "Doctor"))
        self.gallery.changed.connect(self.thumbnails.forget)
        self.intake.live_opened.connect(self.live.open)
        self.gallery.current_changed.connect(self._show_current)
        self.viewer.answered.connect(self._record)

    def _on_variant(self) -> None:
        self._share_selection()
        self._switch_answers()
        self.viewer.use(self.active.variant)
        self.player.forget()

    def _key_of(self, setup: Setup) -> object:
        """Of a classifier only the best of the chosen classes are kept, so those count too."""
        model = self.models.model
        return setup.key, self.viewer.selection.classes if model and "top" in controls(
            model
        ) else ()

    def _answers(self) -> object:
        setup = self.active.setup
        return self.gallery.answers_of(self._key_of(setup)) if setup else self.gallery.answers

    def _switch_answers(self) -> None:
        self.batch.forget()
        self.gallery.switch(self.active.setup and self._key_of(self.active.setup))

    def _share_selection(self) -> None:
        if not (model := self.models.model):
            return
        selection, labels = model.selection, model.head.labels
        if selection.threshold < FLOOR:
            self.notices.say(f"The window's lowest threshold is {FLOOR:g}")
            selection = replace(selection, threshold=FLOOR)
        self.gallery.threshold = selection.threshold if "threshold" in controls(model) else 0.0
        numbers = (n for name in selection.classes for n in named_classes(labels, name))
        self.gallery.wanted = frozenset(label_of(labels, number) for number in numbers)
        if selection != self.viewer.selection:
            self.viewer.select(selection)

    def _show_current(self) -> None:
        current = self.gallery.current
        if current or not self.live.feed:
            self.live.stop()
            self.player.pause()
            self.player.forget()
            self.viewer.show(current.source if current else None)

    def _record(self) -> None:
        still, answer, selection = self.viewer.still, self.viewer.answer, self.viewer.selection
        if still and still.error:
            self.gallery.record(
                Result(replace(still.source, number=None), error=still.error), selection
            )
        elif answer and answer.source.kind in ("picture", "ones"):
            self.gallery.record(answer, selection)
