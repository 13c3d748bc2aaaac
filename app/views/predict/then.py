"""The "Then" section of the Model page, which gives a detector a second stage."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QCheckBox, QFormLayout, QLineEdit, QPushButton, QWidget

from app.parsing import parse_numbers
from app.session import Session
from app.widgets.basics import ElidedLabel, Picker, action, label, named, tip, tool
from app.widgets.layouts import row
from engine.errors import InputError
from engine.model import Model
from engine.vision import alignments

STAGE_HINT = "A second model runs on the crop of each detection, to classify, read or measure it."
_INVITATION = "Drop a second model, or click"
_ALIGNMENTS = {"none": "Upright", "corners": "By corners", "keypoints": "By keypoints"}


class ThenSection(QWidget):
    """Shows the second stage and how detections are cropped. It is hidden if there are no boxes."""

    def __init__(self, session: Session, choose: Callable[[], None]) -> None:
        super().__init__()
        self._session = session
        self._models = session.models
        self.target = named(QPushButton(), "Then", STAGE_HINT)
        self.target.setProperty("role", "drop")
        self.target.clicked.connect(choose)
        self.name = ElidedLabel()
        inside = row(self.name, margin=6)
        self.target.setLayout(inside)
        self.target.setMinimumHeight(inside.sizeHint().height())
        self.remove = action(
            self, "Remove the second stage", self._models.remove_stage, icon="close"
        )
        self.classes = named(QLineEdit(), "Cropped classes", "Names or numbers, with commas.")
        self.classes.setPlaceholderText("All")
        self.margin = named(QLineEdit(), "Margin", "The fraction of a box added at each side.")
        self.align = Picker("Alignment", "How a crop is turned.")
        self.square = named(QCheckBox("Square"), "Square crops", "The shorter side grows.")
        self.classes.editingFinished.connect(self._on_classes)
        self.margin.editingFinished.connect(self._on_margin)
        self.align.picked.connect(lambda align: self._change(align=align))
        self.square.clicked.connect(lambda square: self._change(square=square))

        self._remove_button = tool(self.remove)
        self._form = QFormLayout(self, horizontalSpacing=6, verticalSpacing=4)
        self._form.setContentsMargins(0, 0, 0, 12)  # The rows below are the first stage's.
        heading = label("Then", "heading")
        heading.setMinimumWidth(self.fontMetrics().horizontalAdvance("Channels") + 4)
        self._form.addRow(heading, row(self.target, self._remove_button, spacing=0))
        self._shape_row = row(self.margin, self.square)
        self._form.addRow("Classes", self.classes)
        self._form.addRow("Margin", self._shape_row)
        self._form.addRow("Align", self.align)

    def refresh(self) -> None:
        model = self._models.model
        self.setVisible(self._models.takes_stage)
        if not model:
            return
        self.name.setText(_names(model) or _INVITATION)
        self.target.setToolTip(tip(model.then.source if model.then else STAGE_HINT))
        self._remove_button.setVisible(bool(model.then))
        cropping = model.cropping
        choices = {key: _ALIGNMENTS[key] for key in alignments(model)}
        self.classes.setText(", ".join(cropping.classes))
        self.margin.setText(f"{cropping.margin:g}")
        self.square.setChecked(cropping.square)
        self.align.offer(choices, cropping.align)
        has_crops = bool(model.then or model.stated_cropping)
        self._form.setRowVisible(self.classes, has_crops)
        self._form.setRowVisible(self._shape_row, has_crops)
        self._form.setRowVisible(self.align, has_crops and len(choices) > 1)

    def _on_classes(self) -> None:
        if self.classes.isModified():
            names = (name.strip() for name in self.classes.text().split(","))
            self._change(classes=[name for name in names if name])

    def _on_margin(self) -> None:
        if not self.margin.isModified():
            return
        try:
            numbers = parse_numbers("The margin", self.margin.text().strip() or "0") or ()
            if len(numbers) != 1:
                raise InputError("The margin is one number, such as 0.1.")
        except InputError as error:
            self._session.notices.post("model", str(error))
            self.refresh()
        else:
            self._change(margin=numbers[0])

    def _change(self, **settings: Any) -> None:
        self._models.adjust_crops(**settings)
        self.refresh()


def _names(model: Model) -> str:
    return ", then ".join(stage.name for stage in model.stages[1:])
