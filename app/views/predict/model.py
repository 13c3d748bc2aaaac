"""The Model page, which describes the open model and lets the user change its settings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QFormLayout, QLineEdit, QWidget

from app.parsing import parse_numbers, parse_size
from app.session import Session
from app.state.variant.active import NO_MODEL
from app.views.files import Files
from app.views.predict.head_settings import HeadSettings
from app.views.predict.then import ThenSection
from app.views.predict.tiles_and_tracks import TilesAndTracks
from app.widgets.basics import ElidedLabel, Panel, Picker, action, button, label, named, tip, tool
from app.widgets.canvas import Canvas
from app.widgets.layouts import column, holder, row, scrolling
from engine.errors import InputError
from engine.graph import show
from engine.input_settings import Channels, Filter, ResizeMode
from engine.model import Model
from engine.output_settings import CellLayout
from engine.vision import PRESETS, as_rgb, fitting_heads

_FORMULA = (
    "A pixel of 0 to 255 becomes (pixel \N{MULTIPLICATION SIGN} scale \N{MINUS SIGN} mean) / std."
)
_NUMBERS = f"{_FORMULA} One number, or one for each channel with commas; 1/255 is a number."
_CHOICES = {
    "resize": (ResizeMode, "How an image is fitted to the input."),
    "filter": (Filter, "How pixels are resampled. It can move scores a lot."),
    "channels": (Channels, "The model's channel order. Gray fills every channel."),
    "layout": (CellLayout, "What comes first in a YOLOv1 cell; darknet has three separate blocks."),
}
_PRESETS = {
    "imagenet": "ImageNet's mean and std", "0-1": "0 to 1", "signed": "-1 to 1",
    "0-255": "0 to 255", "caffe": "Caffe: BGR less its mean",
    "caffe-scaled": "Caffe, times 0.017", "clip": "CLIP",
}  # fmt: skip
_TYPED = {
    "size": "Width x height. The model is read and built again.",
    "crop": "The fraction of the shorter edge that is kept.",
    "scale": _NUMBERS, "mean": _NUMBERS, "std": _NUMBERS,
    "white_level": "The value of white in images of over 8 bits. If empty, it is inferred.",
}  # fmt: skip


class ModelView(Panel):
    """A form of the model's settings. A change applies at once and is remembered for the model."""

    def __init__(self, session: Session) -> None:
        super().__init__("cube-outline", *NO_MODEL)
        self._session = session
        self._models = session.models
        files = Files(self, session)
        self.pickers = {key: Picker(key.title(), hint) for key, (_, hint) in _CHOICES.items()}
        self.pickers["head"] = Picker(
            "Head",
            "How the outputs are decoded. A head also sets its usual preprocessing.",
        )
        self.pickers["preset"] = Picker("Preset", "A usual scale, mean, std and channel order.")
        self.pickers["preset"].setPlaceholderText("Your own")
        for key, picker in self.pickers.items():
            picker.picked.connect(partial(self._change, key))
        self.fields = {key: named(QLineEdit(), key.title(), hint) for key, hint in _TYPED.items()}
        for key, field in self.fields.items():
            field.editingFinished.connect(partial(self._on_typed, key))
        self.squared = QCheckBox("Sizes are square roots")
        self.squared.clicked.connect(partial(self._change, "squared"))
        self.name = ElidedLabel("", "heading")
        self.facts = label("", "muted", wrap=True)
        self.warnings = label("", "note", wrap=True)
        self.notes = label("", "muted", wrap=True)
        self.weights = ElidedLabel()
        self.labels = ElidedLabel()
        self.received = Canvas(margin=0)
        self.received.setFixedSize(116, 116)
        self.received.setToolTip("The image that the network receives")
        self.received.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._drop_labels = action(
            self, "Use no labels", partial(self._change, "labels", "none"), icon="close"
        )
        self.reset = action(
            self,
            "Reset",
            self._models.reset,
            icon="restore",
            hint="Go back to the model's own settings",
        )
        save = button(
            "Save…",
            files.save_definition,
            hint="Save these settings as a definition that opens again.",
        )
        self._form = self._make_form(files)
        self.then = ThenSection(session, files.choose_stage)
        top = column(row(self.name, None, tool(self.reset), save, spacing=4), self.facts, spacing=2)
        page = column(top, self.warnings, self.notes, self.then, self._form, None, margin=8)
        self._page = holder(page)
        self.set_content(scrolling(self._page))
        self.setFocusProxy(self.fields["size"])
        self._models.changed.connect(self._refresh)
        self._models.saved.connect(self._refresh)
        loading = self._models.loading
        loading.busy_changed.connect(self._page.setDisabled)
        for signal in loading.failed, loading.cancelled:  # Restore the size that was in use.
            signal.connect(self._refresh)
        session.viewer.answered.connect(self._show_received)

    def _make_form(self, files: Files) -> QFormLayout:
        def browse(what: str, choose: Callable[[], None]) -> QWidget:
            return tool(action(self, f"Choose {what}…", choose, icon="folder-open-outline"))

        self._fitting = fitting = QFormLayout(horizontalSpacing=6, verticalSpacing=4)
        for key in "size", "resize", "crop", "filter", "channels":
            fitting.addRow(key.title(), (self.fields | self.pickers)[key])
        seen = column(self.received, None)
        form = QFormLayout(horizontalSpacing=6, verticalSpacing=4)
        form.addRow(
            "Weights", row(self.weights, None, browse("weights", files.choose_weights), spacing=0)
        )
        form.addRow(row(label("Input", "heading"), None, label("As the network sees it", "muted")))
        form.addRow(row(fitting, seen, spacing=8))
        form.addRow("Preset", self.pickers["preset"])
        for key in "scale", "mean", "std":
            form.addRow(key.title(), self.fields[key])
        form.addRow("White", self.fields["white_level"])
        self.fields["white_level"].setPlaceholderText("Automatic")
        self.tiles_and_tracks = TilesAndTracks(self._session, form)
        form.addRow(label("Output", "heading"))
        form.addRow("Head", self.pickers["head"])
        form.addRow("Layout", self.pickers["layout"])
        form.addRow("", self.squared)
        self.head_settings = HeadSettings(self._models, form)
        form.addRow(
            "Labels",
            row(
                self.labels,
                None,
                tool(self._drop_labels),
                browse("labels", files.choose_labels),
                spacing=0,
            ),
        )
        for layout in form, fitting:
            for name in (
                layout.itemAt(n, QFormLayout.ItemRole.LabelRole) for n in range(layout.rowCount())
            ):
                if name and (widget := name.widget()):
                    widget.setMinimumWidth(self.fontMetrics().horizontalAdvance("Channels") + 4)
        return form

    def _refresh(self) -> None:
        model = self._models.model
        variant = self._models.variant
        if not (model and variant):
            return
        settings = model.preprocessing
        head = model.head
        self.name.setText(model.name)
        self.name.setToolTip(tip("\n".join(map(str, model.files.paths))))
        self.facts.setText(_facts(model))
        warnings = [note.text for note in model.explanations if note.is_warning]
        notes = [note.text for note in model.explanations if not note.is_warning]
        if variant.changed_settings:
            notes.append(f"Set by you: {variant.changed_settings}.")
        for widget, lines in (self.warnings, warnings), (self.notes, notes):
            widget.setText("\n".join(lines))
            widget.setVisible(bool(lines))
        self.reset.setEnabled(bool(variant.changed_settings))
        files = ", ".join(path.name for path in model.files.weights)
        self.weights.setText(
            "Random (timing only)" if model.timing_only else files or "In the model"
        )
        self.labels.setText(
            f"{len(head.labels):,}: {', '.join(head.labels[:8])}" if head.labels else "None"
        )
        self._drop_labels.setVisible(bool(head.labels))
        for key, (choices, _) in _CHOICES.items():
            self.pickers[key].offer(
                get_args(choices), getattr(head.cells if key == "layout" else settings, key)
            )
        self.pickers["head"].offer(fitting_heads(model), head.kind)
        fitting = (name for name, own in PRESETS.items() if replace(settings, **own) == settings)
        self.pickers["preset"].offer(_PRESETS, next(fitting, None))
        self.head_settings.refresh()
        self.then.refresh()
        self.tiles_and_tracks.refresh()
        self.squared.setChecked(head.cells.squared)
        image = model.image_shape
        texts = {key: _numbers(getattr(settings, key)) for key in ("scale", "mean", "std")}
        texts |= {"size": show(image[:2]) if image else "", "crop": f"{settings.crop:.6g}"}
        texts["white_level"] = _numbers([settings.white_level] if settings.white_level else [])
        for key, text in texts.items():
            self.fields[key].setText(text)
            self.fields[key].setCursorPosition(0)
            self.fields[key].setEnabled(image is not None)
        self._fitting.setRowVisible(self.fields["crop"], settings.resize == "crop")
        for part in self.pickers["layout"], self.squared:
            self._form.setRowVisible(part, head.kind == "yolov1")
        self.show_content()

    def _show_received(self) -> None:
        answer = self._session.viewer.answer
        loaded = self._session.active.loaded
        pixels = answer.sample.pixels if answer and answer.sample else None
        self.received.set_image(
            [as_rgb(pixels, loaded.model)] if loaded and pixels is not None else []
        )

    def _on_typed(self, key: str) -> None:
        field = self.fields[key]
        if not field.isModified():
            return
        field.setModified(False)
        try:
            if key == "size":
                self._models.reload(input_size=parse_size(field.text(), "The size"))
            elif not field.text().strip():
                self._models.unset(key)
                self._refresh()
            elif numbers := parse_numbers(f"The {key}", field.text()):
                self._change(key, numbers[0] if key in ("crop", "white_level") else numbers)
        except InputError as error:
            self._session.notices.post("model", str(error))
            self._refresh()

    def _change(self, key: str, value: object) -> None:
        if not self._models.adjust(**{key: value}):
            self._refresh()


def _facts(model: Model) -> str:
    graph = model.graph
    flops = sum(map(graph.flops, graph.nodes))
    return (
        f"{len(graph.nodes):,} layers · {graph.parameters:,} parameters · {flops / 1e9:.3g} GFLOP"
    )


def _numbers(values: Sequence[float]) -> str:
    """Format numbers as a user would type them, such as 1/255."""

    def typed(value: float) -> str:
        return next(
            (f"1/{n:g}" for n in (255, 256, 127.5) if abs(value * n - 1) < 1e-9), f"{value:.9g}"
        )

    return ", ".join(map(typed, values))
