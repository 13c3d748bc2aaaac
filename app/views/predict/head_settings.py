"""The choices on the Model page that say how a head reads its outputs."""

from functools import partial
from typing import Any

from PySide6.QtWidgets import QFormLayout

from app.state.variant.models import Models
from app.widgets.basics import Picker
from engine.vision import head_settings

_CHOICES: dict[str, tuple[str, str, dict[Any, str]]] = {
    "probabilities": (
        "Scores", "Logits get a softmax.", {True: "Probabilities", False: "Logits"},
    ),
    "candidates": (
        "Table", "How the output lists its boxes.",
        {"rows": "A box a row", "columns": "A box a column"},
    ),
    "decoded": (
        "Grid", "Whether the network adds each cell's coordinates to its box.",
        {True: "Decoded", False: "Not decoded"},
    ),
    "score": (
        "Score", "What a box's score is.",
        {
            "product": "Objectness times class", "objectness": "Objectness alone",
            "softmax": "DETR: softmax", "sigmoid": "DETR: sigmoid",
        },
    ),
    "background": (
        "Background", "Which class stands for no object, and makes no detection.",
        {"first": "The first class", "last": "The last class", "none": "None"},
    ),
    "box_units": (
        "Units", "The unit of the box coordinates.",
        {"pixels": "Pixels", "shares": "Fractions of the input"},
    ),
    "box_format": (
        "Box", "What a box's four numbers are.",
        {"corners": "x1, y1, x2, y2", "corners-yx": "y1, x1, y2, x2", "centres": "Centre and size"},
    ),
    "nms": (
        "NMS", "How overlapping boxes are suppressed.",
        {"iou": "By IoU", "diou": "By distance IoU", "none": "None"},
    ),
}  # fmt: skip


class HeadSettings:
    """Adds rows to a form, and shows only those that apply to the model's head."""

    def __init__(self, models: Models, form: QFormLayout) -> None:
        self._models = models
        self._form = form
        self.pickers = {key: Picker(name, hint) for key, (name, hint, _) in _CHOICES.items()}
        for key, picker in self.pickers.items():
            form.addRow(_CHOICES[key][0], picker)
            picker.picked.connect(partial(self._change, key))

    def refresh(self) -> None:
        values = head_settings(self._models.model) if self._models.model else {}
        for key, picker in self.pickers.items():
            picker.offer({None: "Automatic", **_CHOICES[key][2]}, values.get(key))
            self._form.setRowVisible(picker, key in values)

    def _change(self, key: str, value: object) -> None:
        if value is None:
            self._models.unset(key)
        else:
            self._models.adjust(**{key: value})
        self.refresh()
