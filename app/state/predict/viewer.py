"""The input on screen, and the network's result for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache, Slot
from app.worker import Channel, Priority, Request
from engine import Progress
from engine.devices import Lost
from engine.errors import Error, InputError
from engine.graph import Array
from engine.model import Selection
from engine.runtime import run_samples, with_next_stage
from engine.variants import LoadedVariant
from engine.vision import (
    Figure,
    Finding,
    NextStage,
    Result,
    Sample,
    Source,
    Timeline,
    Tracker,
    Tracks,
    Video,
    image_sample,
    is_heavy,
    load_sample,
    read_image,
    run_count,
)

CANCELLED = "The run was cancelled."
SMALLEST_LEVEL = 700
"""Images are halved until both dimensions are below this, so that they shrink smoothly."""


@dataclass(frozen=True, eq=False)
class Still:
    """A decoded image or frame. A tensor, a bad file and a video's end have no `levels`."""

    source: Source
    levels: tuple[Array, ...] = ()
    """The image, followed by copies that are each half as large as the last."""
    video: Video | None = None
    decode_ms: float = 0.0
    error: str | None = None
    warning: str | None = None
    white_level: float | None = None


@dataclass(frozen=True)
class Decode(Request):
    source: Source
    video: Video | None
    """The source's video, if it is open already."""
    white_level: float | None
    priority = Priority.INTERACTIVE

    def run(self, networks: NetworkCache, progress: Progress) -> Still:
        start = perf_counter()
        source = self.source
        video = None
        image = None
        losses: list[str] = []
        try:
            if source.kind == "video":
                source = replace(source, number=source.number or 0)
                video = self.video or Video(source.path)
                image = video.read(source.number or 0, progress)
                if image is None and not source.number:
                    raise InputError(f"{source.path} has no frame that OpenCV can decode.")
            elif source.kind == "picture":
                image = read_image(source.path, self.white_level, losses.append)
        except InputError as error:
            return Still(source, video=video if source.number else None, error=str(error))
        decode_ms = (perf_counter() - start) * 1e3
        levels = () if image is None else _pyramid(image)
        warning = " ".join(losses) or None
        return Still(source, levels, video, decode_ms, None, warning, self.white_level)


def _pyramid(image: Array) -> tuple[Array, ...]:
    import cv2

    levels = [image]
    while max(levels[-1].shape[:2]) >= SMALLEST_LEVEL and min(levels[-1].shape[:2]) > 1:
        levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return tuple(levels)


@dataclass(frozen=True)
class Predict(Request):
    loaded: LoadedVariant
    still: Still
    slot: Slot = "open"
    tracker: Tracker | None = None
    """The tracker that has seen the frames before this one."""
    priority = Priority.INTERACTIVE

    def run(self, networks: NetworkCache, progress: Progress) -> Result:
        model = self.loaded.model
        still = self.still
        try:
            same_white = still.white_level == model.preprocessing.white_level
            decoded = still.levels and (same_white or still.source.kind != "picture")
            if decoded:
                sample = image_sample(model, still.source, still.levels[0], still.decode_ms)
                sample = replace(sample, warning=still.warning)
            else:
                sample = load_sample(model, still.source)
        except InputError as error:
            return Result(still.source, error=str(error))
        network = networks.network(self.loaded, progress, self.slot)
        (result,) = run_samples(
            network, [sample], keep_outputs=True, tracker=self.tracker, progress=progress
        )
        if result.prediction and is_heavy(model):  # Outlines are traced here, and then remembered.
            result.prediction.figures(result.findings(model.selection))
        return result


class PredictTiles(Predict):
    """A prediction that may take long, so that it shows its progress and can be cancelled."""

    title = "Running the tiles"


@dataclass(frozen=True)
class RunCrops(Request):
    """Runs the second stage on the detections that a new threshold or class filter has added."""

    loaded: LoadedVariant
    answer: Result
    priority = Priority.INTERACTIVE

    def run(self, networks: NetworkCache, progress: Progress) -> Result:
        network = networks.network(self.loaded, progress)
        findings = self.answer.findings(self.loaded.model.selection)
        return with_next_stage(network, self.answer, findings, progress)


class Viewer(QObject):
    """Decodes and runs the input on screen. Any `answer` is the open variant's, for `still`."""

    changed = Signal()
    answered = Signal()
    findings_changed = Signal()
    selection_changed = Signal()
    picked_changed = Signal()
    overlay_changed = Signal()
    settled = Signal()
    """Emitted when nothing more will come for the latest `show`."""
    ran_out = Signal()
    """Emitted when the frame that was asked for lies past the video's end."""

    def __init__(self, parent: QObject, decoding: Channel, running: Channel) -> None:
        super().__init__(parent)
        self.still: Still | None = None
        self.answer: Result | None = None
        self.failure = ""
        """Why the device gave no answer."""
        self.selection = Selection()
        self.findings: list[Finding] = []
        self.figures: list[Figure] = []
        self.picked: int | None = None
        """The index in `findings` of the one that the user has picked."""
        self.overlay: Array | None = None
        self.playing = False
        """While a video plays, each frame is held back until it can appear with its answer."""
        self._loaded: LoadedVariant | None = None
        self._newest: Still | None = None
        self._earlier: Result | None = None
        """The answer that a second run replaces. It is shown again if the device is lost."""
        self._asked_for: Path | None = None
        self._tracker = Tracker()
        self._timeline: Timeline | None = None
        self._decoding = decoding
        self._running = running
        decoding.answered.connect(self._on_still)
        running.answered.connect(self._on_answer)
        running.failed.connect(self._on_failure)
        running.cancelled.connect(self._on_cancelled)

    @property
    def path(self) -> Path | None:
        return self.still.source.path if self.still else None

    @property
    def image(self) -> Array | None:
        return self.still.levels[0] if self.still and self.still.levels else None

    @property
    def sample(self) -> Sample | None:
        """The input on screen, if the network could run on it."""
        return self.answer.sample if self.answer else None

    @property
    def given(self) -> Source | Sample | None:
        """The input for a profile or a check: its source, or the sample itself if it is live."""
        sample = self.sample
        return sample if not sample or sample.source.kind == "live" else sample.source

    @property
    def busy(self) -> bool:
        return self._decoding.busy or self._running.busy

    @property
    def leaving(self) -> bool:
        """Whether another file is about to replace the one on screen."""
        return self._asked_for != self.path

    def show(self, source: Source | None) -> None:
        self._asked_for = source.path if source else None
        if source:
            video = self.still.video if self.still and not self.leaving else None
            self._decoding.send(Decode(source, video, self._white_level))
        else:
            self._decoding.cancel()
            self._on_still(None)

    def show_frame(self, source: Source, image: Array) -> None:
        """Show a frame that is decoded already."""
        self._asked_for = source.path
        self._on_still(Still(source, _pyramid(image), white_level=self._white_level))

    def use(self, loaded: LoadedVariant | None) -> None:
        """Run the input on screen with another variant."""
        self._loaded = loaded
        self.answer = None
        still = self._newest
        if (
            loaded
            and still
            and still.source.kind == "picture"
            and still.white_level != self._white_level
        ):
            self._present(None)
            self.show(still.source)
        else:
            self.run()

    @property
    def _white_level(self) -> float | None:
        return self._loaded.model.preprocessing.white_level if self._loaded else None

    def run(self) -> None:
        """Forget the answer, and ask for a new one."""
        earlier = self.answer
        self._present(None)
        self._earlier = earlier
        self._ask()

    def select(self, selection: Selection) -> None:
        self.selection = selection
        picked = None if self.picked is None else self.findings[self.picked]
        self._select_findings()
        self.picked = self.findings.index(picked) if picked in self.findings else None
        self.findings_changed.emit()
        self.selection_changed.emit()
        self._ask_for_missing_crops()

    def forget_tracks(self) -> None:
        """Reset the tracker, because the next frame does not follow the last one."""
        self._tracker = Tracker()

    def take_tracks_from(self, timeline: Timeline | None) -> None:
        """Show the track ids from a video's timeline, for the frames that it has counted."""
        self._timeline = timeline
        answer = self.answer
        if answer and _track_ids(self._with_tracks(answer)) != _track_ids(answer):
            self.answer = self._with_tracks(answer)
            self._select_findings()
            self.findings_changed.emit()

    def pick(self, position: int | None) -> None:
        if position != self.picked:
            self.picked = position
            self.picked_changed.emit()

    def set_overlay(self, rgba: Array | None) -> None:
        """Lay an image in the network's input coordinates over the input, until the next answer."""
        self.overlay = rgba
        self.overlay_changed.emit()

    def _with_tracks(self, answer: Result) -> Result:
        is_tracked = _track_ids(answer) is not None
        return self._timeline.with_tracks(answer) if self._timeline and is_tracked else answer

    def _select_findings(self) -> None:
        prediction = self.answer.prediction if self.answer else None
        self.findings = prediction.select(self.selection) if prediction else []
        self.figures = prediction.figures(self.findings) if prediction else []

    def _on_still(self, still: Still | None) -> None:
        if still and still.video and not (still.levels or still.error):
            self.ran_out.emit()
            return
        if still and self._loaded and still.levels and still.white_level != self._white_level:
            return self.show(still.source)
        self._newest = still
        if not (self.playing and self._loaded):
            self._present(None)
        self._ask()

    def _ask(self) -> None:
        if self._loaded and self._newest and not self._newest.error:
            self._running.send(self._request(self._loaded, self._newest))
        else:
            self._running.cancel()
            self.settled.emit()

    def _request(self, loaded: LoadedVariant, still: Still) -> Predict:
        # The threshold decides which boxes start a track, and which are cropped.
        if loaded.model.track or loaded.model.then:
            loaded = loaded.with_selection(self.selection)
        if still.source.kind in ("video", "live"):
            return Predict(loaded, still, tracker=self._tracker)
        size = still.levels[0].shape[1::-1] if still.levels else None
        return (PredictTiles if run_count(loaded.model, size) > 1 else Predict)(loaded, still)

    def _ask_for_missing_crops(self) -> None:
        """Run a second stage on the boxes that lack its answer. The others stay on screen."""
        answer = self.answer
        stage = answer.prediction.part(NextStage) if answer and answer.prediction else None
        is_idle = self.still is self._newest and not (self.busy or self.playing)
        if self._loaded and answer and stage and is_idle and stage.lacks(self.findings):
            self._running.send(RunCrops(self._loaded.with_selection(self.selection), answer))

    def _on_answer(self, answer: Result) -> None:
        self._present(self._with_tracks(answer))
        self._ask_for_missing_crops()  # The selection may have changed during the run.
        self.settled.emit()

    def _on_cancelled(self) -> None:
        if (
            self._loaded
            and self._loaded.model.tile
            and self.still is self._newest
            and not self.answer
        ):
            self._present(None, CANCELLED)

    def _on_failure(self, error: Error) -> None:
        kept = self._earlier if isinstance(error, Lost) and self.still is self._newest else None
        self._present(kept, "" if kept else str(error))
        self.settled.emit()

    def _present(self, answer: Result | None, failure: str = "") -> None:
        is_new = self.still is not self._newest
        self._earlier = None
        self.still = self._newest
        self.answer = answer
        self.failure = failure
        self._select_findings()
        self.picked = None
        if not (self.playing and answer):  # On a video, it would blink until the next is drawn.
            self.overlay = None
        if is_new:
            self.changed.emit()
        self.overlay_changed.emit()
        self.answered.emit()
        self.findings_changed.emit()


def _track_ids(result: Result) -> Mapping[int, int] | None:
    tracks = result.prediction.part(Tracks) if result.prediction else None
    return tracks.ids if tracks else None
