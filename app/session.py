"""What the window shows, as state and signals. It joins the parts in `app.state`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from PySide6.QtCore import QObject, Signal

from app.networks import Bench, Target
from app.state.accuracy import Accuracy
from app.state.batch import Batch
from app.state.devices import Devices
from app.state.exports import Exports
from app.state.features import Features
from app.state.gallery import Gallery
from app.state.guide import Guide
from app.state.intake import Intake
from app.state.kernels import Kernels
from app.state.models import Models
from app.state.notices import Notices
from app.state.player import Player
from app.state.profiles import Profiles
from app.state.settings import Settings
from app.state.split import Split
from app.state.thumbnails import Thumbnails
from app.state.trust import Trust
from app.state.tuning import Tuner
from app.state.verification import Verification
from app.state.viewer import Viewer
from app.worker import Activity, Channel, Priority, Request, Worker
from engine.errors import Error
from engine.planning.plan import Options, Precision
from engine.progress import Progress
from engine.vision.heads import controls
from engine.vision.parts import Selection
from engine.vision.results import Result

PRECISIONS: tuple[Precision, ...] = get_args(Precision)


@dataclass(frozen=True)
class Build(Request):
    target: Target
    title = "Building kernels"
    priority = Priority.SETUP

    def run(self, bench: Bench, progress: Progress) -> Target:
        bench.network(self.target, progress)
        return self.target


class Session(QObject):
    """`target` is None until its network is built, and is a new object after every change."""

    target_changed = Signal()
    obstacle_changed = Signal()
    activity_changed = Signal()
    revealed = Signal(str)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.settings, self.notices = Settings(self), Notices(self)
        self.target: Target | None = None
        self.options = Options()
        self._build_failed = False
        self._bound: list[Channel] = []
        self.workers = tuple(Worker(name, self) for name in ("opencl", "files", "pictures"))
        self._opencl, self._files, self._pictures = self.workers
        self._building = Channel(self._opencl)
        self.devices = Devices(self, self._opencl, self._files, self.notices, self.settings)
        self.models = Models(self, self._files, self.notices, self.settings)
        self.trust, self.split = Trust(self, self.notices, self.settings), Split(self)
        self.gallery = Gallery(self)
        self.viewer = Viewer(self, self.picture_channel(), self.channel())
        self.player = Player(self, self.viewer)
        self.batch = Batch(self, self.gallery, self.channel())
        self.accuracy = Accuracy(self, self.gallery, self._reporting(self._files, "files"))
        self.thumbnails = Thumbnails(self, Channel(self._pictures))
        self.intake = Intake(self, self.picture_channel(), self.models, self.gallery, self.notices)
        self.exports = Exports(self)
        Guide(self)
        self._connect()
        self.profiles, self.tuner = Profiles(self), Tuner(self)
        self.features, self.kernels = Features(self), Kernels(self)
        self.verification = Verification(self)

    def start(
        self, paths: Sequence[str | Path] = (), device: str | None = None, **keywords: Any
    ) -> None:
        """Open `paths`, or the last model. `keywords` are `engine.load`'s and `Options`'."""
        last = self.settings.get("precision", "")
        given = {key: keywords.pop(key) for key in asdict(self.options) if key in keywords}
        self.options = replace(Options(next((p for p in PRECISIONS if p == last), "fp32")), **given)
        if self.settings.problem:
            self.notices.post("settings", self.settings.problem, "warning")
        self.devices.discover(device)
        self.intake.open(paths, **keywords)

    def close(self) -> None:
        self.player.pause()
        self.batch.cancel()
        for worker in self.workers:
            worker.stop()
        self.intake.close()
        self.settings.save()

    def channel(self) -> Channel:
        """A line to the OpenCL thread. It is cancelled when the target changes."""
        self._bound.append(channel := self._reporting(self._opencl, "run"))
        return channel

    def in_background(
        self,
        request: Request,
        done: Callable[[Any], object],
        failed: Callable[[Error], object],
        on_device: bool = False,
    ) -> None:
        """Do work that no later request cancels."""
        channel = Channel(self._opencl if on_device else self._files)
        channel.failed.connect(failed)
        channel.answered.connect(done)
        channel.send(request)
        channel.busy_changed.connect(channel.deleteLater)

    def picture_channel(self) -> Channel:
        """A line to the thread for brief host work, which no load or export holds up."""
        return self._reporting(self._pictures, "files")

    @property
    def activity(self) -> Activity | None:
        return next((worker.activity for worker in self.workers if worker.activity), None)

    @property
    def obstacle(self) -> tuple[str, str]:
        """Why there is no target, and what would help."""
        if self.models.loading.busy and not self.models.model:
            return "Opening the model…", ""
        if not self.models.model:
            return "No model", "Pick an example, or drop a .toml, .cfg or .onnx file."
        if self.devices.searching.busy:
            return "Looking for OpenCL devices…", ""
        if not self.devices.current:
            return "No device", "Pick one in the toolbar. If none works, the Doctor page says why."
        if self.trust.waiting:
            return (
                "Waiting for your answer",
                "The model has OpenCL code of its own, which has not run.",
            )
        if self._building.busy:
            return "Building kernels…", "They are cached, so the next time is quicker."
        if self._build_failed:
            return "The model was not built", "Pick another device or precision, or run it again."
        return "The build was cancelled", "Run again (F5) goes on from where it stopped."

    @property
    def stalled(self) -> bool:
        """Whether a build was cancelled or failed."""
        ready = self.models.model and self.devices.current
        return bool(ready and not self.target and not self._building.busy)

    def cancel(self) -> None:
        """Stop the work that the status bar shows, or else Run all."""
        if worker := next((worker for worker in self.workers if worker.activity), None):
            worker.cancel_activity()
        else:
            self.batch.cancel()

    def configure(self, **options: Any) -> None:
        """Change fields of `Options`."""
        self.options = replace(self.options, **options)
        self.settings.set("precision", self.options.precision)
        self._retarget()

    def run_again(self) -> None:
        self.notices.dismiss("run")
        if self.target:
            self.viewer.run()
        else:
            self._retarget()

    def run_all(self) -> None:
        """Run the inputs that have no result; if all have one, run them all again."""
        if self.target:
            if all(entry.done for entry in self.gallery.entries.values()):
                self.gallery.forget_results()
            self.batch.start(self.target)

    def select(self, selection: Selection) -> None:
        """Apply another threshold, overlap or number of classes, without running anything."""
        self.viewer.select(selection)
        self._share_threshold()
        self.gallery.touch()

    def reveal(self, panel: str) -> None:
        self.revealed.emit(panel)

    def _connect(self) -> None:
        for worker in self.workers:
            worker.activity_changed.connect(self.activity_changed)
        for channel in self._building, self.models.loading, self.devices.searching:
            channel.busy_changed.connect(self.obstacle_changed)
        self._building.answered.connect(self._set_target)
        self._building.failed.connect(self._on_build_failure)
        self.devices.changed.connect(self._retarget)
        self.devices.doctor_needed.connect(partial(self.reveal, "Doctor"))
        self.models.changed.connect(self._retarget)
        self.trust.granted.connect(self._retarget)
        self.gallery.changed.connect(self._on_inputs_changed)
        self.gallery.current_changed.connect(self._show_current)
        self.gallery.results_changed.connect(self._count)
        self.viewer.answered.connect(self._record)

    def _reporting(self, worker: Worker, notice: str) -> Channel:
        channel = Channel(worker)
        channel.failed.connect(lambda error: self.notices.post(notice, str(error)))
        return channel

    def _retarget(self) -> None:
        self._build_failed = False
        self.notices.dismiss("run")
        if self.models.model and not self.trust.admits(self.models.model):
            self._building.cancel()
        elif self.models.model and self.devices.current:
            target = Target(self.models.model, self.devices.current, self.options)
            self._building.send(Build(target))
        self._set_target(None)

    def _set_target(self, target: Target | None) -> None:
        self.target = target
        self.batch.forget()
        for channel in self._bound:
            channel.cancel()
        self._share_threshold()
        self.gallery.forget_results()
        self.viewer.retarget(target)
        self.player.forget()
        self.target_changed.emit()
        self.obstacle_changed.emit()

    def _on_build_failure(self, error: Error) -> None:
        self._build_failed = True
        self.notices.post("run", str(error), "error", {"Show the log": partial(self.reveal, "Log")})
        self.obstacle_changed.emit()

    def _share_threshold(self) -> None:
        cuts = not self.models.model or "threshold" in controls(self.models.model)
        self.gallery.threshold = self.viewer.selection.threshold if cuts else 0.0

    def _on_inputs_changed(self) -> None:
        self.thumbnails.forget()
        if self.batch.running and self.target:
            self.batch.start(self.target)

    def _show_current(self) -> None:
        self.player.pause()
        self.player.forget()
        self.viewer.show(self.gallery.current.source if self.gallery.current else None)

    def _record(self) -> None:
        still, answer = self.viewer.still, self.viewer.answer
        if still and still.error:
            self.gallery.record(Result(replace(still.source, number=None), error=still.error))
        elif answer and answer.source.kind in ("picture", "ones"):
            self.gallery.record(answer)

    def _count(self) -> None:
        if self.models.model and (self.batch.paused or not self.batch.running):
            self.accuracy.count(self.models.model, self.viewer.selection)
