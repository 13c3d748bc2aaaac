"""The commands that open a file dialog. Both the menus and the panels use them."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QInputDialog, QWidget

from app.session import Session
from app.views import dialogs
from app.views.live_dialog import LiveDialog
from engine import History
from engine.formats import DEFINITION, LABELS, MODELS, WEIGHTS, write_onnx
from engine.graph import Array
from engine.profiling import Profile
from engine.reports import Colouring, Diagram, Evidence, charts, write_graph, write_report
from engine.variants import Measurement
from engine.vision import (
    IMAGE_SUFFIXES,
    TENSOR_SUFFIXES,
    VIDEO_SUFFIXES,
    Export,
    save_image,
    save_tensor,
)

Kinds = Mapping[str, str]
"""A mapping from the description of a file type to its suffix."""
_INPUTS = *IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *TENSOR_SUFFIXES, ".npz"
_EVERYTHING = *MODELS, *WEIGHTS, *LABELS, *_INPUTS


class Files(QObject):
    """The file commands. `widget` is the parent of their dialogs."""

    def __init__(self, widget: QWidget, session: Session) -> None:
        super().__init__(widget)
        self._widget = widget
        self._session = session

    def open_anything(self) -> None:
        everything = _name_filter("Everything that Layerscope opens", _EVERYTHING)
        self._open("Open", f"{everything};;{_name_filter('Images, videos and tensors', _INPUTS)}")

    def open_folder(self) -> None:
        if folder := self._ask_folder("Open a folder"):
            self._session.intake.open([folder])

    def open_live(self) -> None:
        LiveDialog(self._widget, self._session.live).open()

    def open_dataset(self) -> None:
        if folder := self._ask_folder("Choose a data set"):
            self._session.evaluating.open(folder)

    def open_annotations(self) -> None:
        kinds = _name_filter("Annotations", [".json", ".yaml", ".yml", ".xml", ".txt"])
        for path in self._ask_files("Choose annotations", kinds)[:1]:
            self._session.evaluating.open(path, self._session.intake.folder)

    def compare_tensors(self) -> None:
        kinds = _name_filter("NumPy archives", [".npz"])
        for path in self._ask_files("Choose saved tensors", kinds)[:1]:
            self._session.verification.compare(path)

    def open_hub(self) -> None:
        name, accepted = QInputDialog.getText(
            self._widget, "Hugging Face", "A repository with an ONNX file, as OWNER/NAME:"
        )
        if accepted and name.strip():
            self._session.models.open(f"hf:{name.strip().removeprefix('hf:')}")

    def open_model(self) -> None:
        self._open("Open a model", _name_filter("Models", MODELS))

    def compare_model(self) -> None:
        for path in self._ask_files("Compare with a model", _name_filter("Models", MODELS))[:1]:
            self._session.model_comparison.open(path)

    def choose_stage(self) -> None:
        title = "Choose a model to run on each detection"
        if paths := self._ask_files(title, _name_filter("Models", MODELS)):
            self._session.intake.open_stage(paths)

    def choose_weights(self) -> None:
        self._open("Choose weights", _name_filter("Weights", WEIGHTS))

    def choose_labels(self) -> None:
        self._open("Choose labels", _name_filter("Labels", LABELS))

    def open_reports(self) -> None:
        for path in self._ask_files("Open reports", _name_filter("Reports", [".json"])):
            self._session.profiles.open(path)

    def save_definition(self) -> None:
        name = self._model_file_name("settings")
        if path := self._ask_save("Save as definition", name, {"Definition": DEFINITION.suffix}):
            self._session.save_definition(path)

    def save_mistakes(self) -> None:
        if folder := self._ask_folder("Choose a folder for the images with mistakes"):
            self._session.review.save(folder)

    def quantise(self) -> None:
        """Ask where to save an int8 model, and make it with the Quantise panel's choices."""
        name = self._model_file_name("int8")
        if path := self._ask_save("Save the int8 model", name, {"ONNX": ".onnx"}):
            self._session.quantiser.save(path)
            if self._widget.isWindow():  # It is the menu's command.
                self._session.notices.reveal("Quantise")

    def choose_calibration_images(self, is_folder: bool) -> None:
        if is_folder:
            folder = self._ask_folder("Choose a folder of images to calibrate on")
            paths = [folder] if folder else []
        else:
            kinds = _name_filter("Images, videos and tensors", _INPUTS)
            paths = self._ask_files("Choose the files to calibrate on", kinds)
        if paths:
            self._session.quantiser.choose_images(tuple(paths))

    def save_draft(self, ask: bool = False) -> None:
        editor = self._session.editor
        if editor.draft and editor.draft.path and not ask:
            editor.save(editor.draft.path)
        elif path := self._ask_save(
            "Save the layers", "network", {"Definition": DEFINITION.suffix}
        ):
            editor.save(path, overwrite=True)

    def choose_draft_weights(self) -> None:
        kinds = _name_filter("Weights", DEFINITION.weights)
        for path in self._ask_files("Choose weights", kinds)[:1]:
            self._session.editor.choose_weights(path)

    def save_movie(self) -> None:
        name = f"{path.stem}-annotated" if (path := self._session.viewer.path) else ""
        if path := self._ask_save("Save the annotated video", name, {"MP4": ".mp4"}):
            self._session.exports.save_movie(path)

    def record(self) -> None:
        if path := self._ask_save("Record to", time.strftime("live-%H%M%S"), {"MP4": ".mp4"}):
            self._session.live.record(path)

    def save_graph(self, diagram: Diagram, colours: Colouring) -> None:
        write = partial(write_graph, diagram, colours)
        self._save("Save the graph", self._run_file_name("graph"), {"SVG": ".svg"}, write)

    def save_page(self) -> None:
        if run := self._session.profiles.shown:
            self._save_page(run, self._run_file_name("profile"))

    def save_decision(self) -> None:
        """Save the comparison of variants, with the current one in detail if it has a score."""
        runs = self._session.evaluating.measurements
        ours = (run for run in runs if self._session.active.is_at(run.variant))
        self._save_page(next(ours, runs[-1]), "variants")

    def _save_page(self, run: Measurement, name: str) -> None:
        """Save an HTML report. Only the current variant's has predictions and a verdict."""
        session = self._session
        profiles = self._session.profiles
        if not (path := self._ask_save("Save the report", name, {"HTML": ".html"})):
            return
        pinned = profiles.baseline
        scored = session.evaluating.measurements
        profile = profiles.with_target(run)
        twin = next((r for r in scored if r.variant_key == run.variant_key), run)
        profile = replace(profile, score=profile.score or twin.profile.score)
        evidence = Evidence(
            baseline=pinned.profile if pinned and pinned is not run else None,
            variants=[profiles.with_target(each) for each in scored] if twin in scored else (),
        )
        if session.active.is_at(run.variant):
            evidence = replace(evidence, verdict=session.verification.verdict)
            details = session.evaluating.scored
            if details and details.score is profile.score:
                evidence = replace(evidence, scored=details)
            session.exports.save_page(profile, evidence, path)
        else:
            session.exports.save(partial(write_report, profile, evidence=evidence), path)

    def save_binaries(self) -> None:
        if folder := self._ask_output_folder("Save the kernels' binaries", "binaries"):
            self._session.exports.save_binaries(folder)

    def save_onnx(self) -> None:
        """Export the open model with the user's settings."""
        if model := self._session.models.model:
            name = self._model_file_name("exported")
            self._save("Export as ONNX", name, {"ONNX": ".onnx"}, partial(write_onnx, model))

    def save_c(self, gpu: str | None) -> None:
        """Export a C program at the batch size that is set for profiling."""
        if folder := self._ask_output_folder("Export as C", "c"):
            self._session.exports.save_c(folder, gpu)

    def export_file(self, write: Export, what: str, kinds: Kinds) -> None:
        if path := self._ask_save(f"Export {self._scope()}", self._model_file_name(what), kinds):
            self._session.exports.export(write, path)

    def export_folder(self, write: Export, what: str) -> None:
        if folder := self._ask_output_folder(f"Export {what} of {self._scope()}", what):
            self._session.exports.export(write, folder)

    def save_filtered(self) -> None:
        answer = self._session.viewer.answer
        if answer and answer.prediction:
            for key, pixels in answer.prediction.images().items():
                write = partial(save_image, image=pixels, history=self._history())
                self._save("Save image", f"{answer.source.path.stem}-{key}", {"PNG": ".png"}, write)

    def save_tensor(self, name: str, array: Array) -> None:
        write = partial(save_tensor, array=array, history=self._history())
        self._save("Save the tensor", name, {"NumPy": ".npy"}, write)

    def _history(self) -> History:
        """Say whether what is on screen can be computed again."""
        return History.LIVE if self._session.live.feed else History.REPEATABLE

    def save_profile(
        self, write: Callable[[Profile, Path, bool], None], what: str, suffix: str
    ) -> None:
        if run := self._session.profiles.shown:
            kinds = {suffix[1:].upper(): suffix}
            self._save(
                f"Save the {what}",
                self._run_file_name(what),
                kinds,
                partial(write, self._session.profiles.with_target(run)),
            )

    def save_chart(self, name: str, draw: charts.Drawing[Any], subject: Any) -> None:
        write = partial(charts.write_chart, draw, subject)
        self._save(
            "Save the chart", self._run_file_name(name), {"PNG": ".png", "SVG": ".svg"}, write
        )

    def save_profile_chart(self, name: str) -> None:
        if run := self._session.profiles.shown:
            self.save_chart(name, charts.PROFILE_CHARTS[name], run.profile)

    def _open(self, title: str, kinds: str) -> None:
        if paths := self._ask_files(title, kinds):
            self._session.intake.open(paths)

    def _save(
        self, title: str, name: str, kinds: Kinds, write: Callable[[Path, bool], None]
    ) -> None:
        if path := self._ask_save(title, name, kinds):
            self._session.exports.save(write, path)

    def _ask_files(self, title: str, kinds: str) -> list[Path]:
        return dialogs.ask_files(self._widget, self._session.settings, title, kinds)

    def _ask_folder(self, title: str) -> Path | None:
        return dialogs.ask_folder(self._widget, self._session.settings, title)

    def _ask_output_folder(self, title: str, what: str) -> Path | None:
        name = self._model_file_name(what.replace(" ", "-"))
        return dialogs.ask_output_folder(self._widget, self._session.settings, title, name)

    def _ask_save(self, title: str, name: str, kinds: Kinds) -> Path | None:
        return dialogs.ask_save(self._widget, self._session.settings, title, name, kinds)

    def _model_file_name(self, what: str) -> str:
        variant = self._session.models.variant
        return f"{Path(variant.name).stem}-{what}" if variant else what

    def _run_file_name(self, what: str) -> str:
        run = self._session.profiles.shown
        return f"{run.profile.model.name}-{what}" if run else self._model_file_name(what)

    def _scope(self) -> str:
        shown = len(self._session.gallery.shown)
        total = len(self._session.gallery.entries)
        filtered = f"the {shown:,} of {total:,} images that the filter shows"
        return "all images" if shown == total else filtered


def _name_filter(name: str, suffixes: Iterable[str]) -> str:
    return f"{name} ({' '.join(f'*{suffix}' for suffix in sorted(suffixes))})"
