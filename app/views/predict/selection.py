"""The controls that filter a result's candidates. They take effect without a new run."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, QSortFilterProxyModel, Qt
from PySide6.QtGui import QStandardItem, QStandardItemModel
from PySide6.QtWidgets import (
    QCheckBox,
    QDoubleSpinBox,
    QFrame,
    QGridLayout,
    QLineEdit,
    QListView,
    QMenu,
    QPushButton,
    QWidget,
    QWidgetAction,
)

from app.session import Session
from app.widgets.basics import Slider, button, label, literal, named, tip
from app.widgets.layouts import column, holder
from engine.variants import KEPT_CLASSES
from engine.vision import FLOOR, Boxes, class_count, controls, label_of, named_classes
from engine.wording import counted

_NUMBERS = {
    "threshold": ("Threshold", FLOOR, 1, "The confidence that a box must exceed."),
    "iou": ("NMS IoU", 0, 1, "Of two boxes that overlap more than this, the better one stays."),
    "top": ("Top k", 1, KEPT_CLASSES, "How many of the likeliest classes are listed and exported."),
}


class SelectionControls(QFrame):
    """Shows the controls that apply to the model's head.

    Their values are remembered for the model, and saved in its definition.
    """

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.setProperty("role", "strip")
        grid = QGridLayout()
        self.setLayout(grid)
        grid.setVerticalSpacing(4)
        self.sliders: dict[str, Slider] = {}
        self.fields: dict[str, QDoubleSpinBox] = {}
        self._rows: dict[str, tuple[QWidget, ...]] = {}
        for line, (key, (name, minimum, maximum, hint)) in enumerate(_NUMBERS.items()):
            slider = self.sliders[key] = Slider(
                name, round(minimum * _ticks(key)), maximum * _ticks(key)
            )
            field = self.fields[key] = named(
                QDoubleSpinBox(decimals=0 if key == "top" else 3), name
            )
            field.setRange(minimum, maximum)
            field.setSingleStep(1 / _ticks(key))
            field.setKeyboardTracking(False)
            slider.valueChanged.connect(partial(self._on_slid, key))
            field.valueChanged.connect(partial(self._on_typed, key))
            self._rows[key] = label(name), slider, field
            for index, part in enumerate(self._rows[key]):
                part.setToolTip(tip(hint))
                grid.addWidget(part, line, index)
        self.classes = ClassFilter(session)
        hint = "Class-agnostic NMS: a box is also suppressed by a better one of another class."
        self.agnostic = named(QCheckBox("Suppress across classes"), "Agnostic", hint)
        self.agnostic.clicked.connect(lambda ticked: self._apply(agnostic=ticked))
        self._rows |= {"classes": (label("Classes"), self.classes), "agnostic": (self.agnostic,)}
        grid.addWidget(self._rows["classes"][0], 3, 0)
        grid.addWidget(self.classes, 3, 1, 1, 2)
        grid.addWidget(self.agnostic, 4, 0, 1, 3)
        self.own = label("", "muted", wrap=True)
        hint = "Give every class the threshold above."
        self._drop_own = button("Use one", partial(self._apply, thresholds=()), hint=hint)
        grid.addWidget(self.own, 5, 0, 1, 2)
        grid.addWidget(self._drop_own, 5, 2)
        viewer = session.viewer
        for signal in session.models.changed, viewer.answered, viewer.selection_changed:
            signal.connect(self._refresh)
        self._refresh()

    def _on_slid(self, key: str, ticks: int) -> None:
        self._on_typed(key, ticks / _ticks(key))

    def _on_typed(self, key: str, value: float) -> None:
        self._apply(**{key: round(value) if key == "top" else value})

    def _apply(self, **change: Any) -> None:
        self._session.select(replace(self._session.viewer.selection, **change))

    def _refresh(self) -> None:
        model = self._session.models.model
        viewer = self._session.viewer
        applicable = controls(model) if model else set()
        selection = viewer.selection
        self.setVisible(bool(applicable))
        values = {"threshold": selection.threshold, "top": selection.top}
        if (
            viewer.answer
            and viewer.answer.prediction
            and (boxes := viewer.answer.prediction.part(Boxes))
        ):
            values["iou"] = boxes.iou(selection)
        else:
            values["iou"] = selection.usual_iou if selection.iou is None else selection.iou
        for key, value in values.items():
            if self.fields[key].value() != value:  # Do not overwrite what is being typed.
                with QSignalBlocker(self.fields[key]):
                    self.fields[key].setValue(value)
            with QSignalBlocker(self.sliders[key]):
                self.sliders[key].setValue(round(value * _ticks(key)))
        self.agnostic.setChecked(selection.agnostic)
        self.classes.summarise()
        own = [f"{name}: {value:g}" for name, value in selection.thresholds]
        self.own.setText(
            counted(len(own), "class has its", "classes have their") + " own threshold"
        )
        self.own.setToolTip(tip(", ".join(own)))
        for control in self.own, self._drop_own:
            control.setVisible(bool(own) and "threshold" in applicable)
        for key, parts in self._rows.items():
            for part in parts:
                part.setVisible(key in applicable)


class ClassFilter(QPushButton):
    """A button that opens a searchable list of classes with check boxes."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        named(self, "Classes", "Keep only some classes.")
        self.items = QStandardItemModel(self)
        found = QSortFilterProxyModel(
            self, filterCaseSensitivity=Qt.CaseSensitivity.CaseInsensitive
        )
        found.setSourceModel(self.items)
        search = QLineEdit(placeholderText="Search")
        names = QListView(uniformItemSizes=True)
        search.textChanged.connect(found.setFilterFixedString)
        names.setModel(found)
        menu = QMenu(self)
        self.setMenu(menu)
        content = QWidgetAction(menu)
        menu.addAction(content)
        everything = button("Keep all", self._keep_all)
        content.setDefaultWidget(holder(column(search, names, everything, margin=4)))
        menu.aboutToShow.connect(self.fill)
        menu.aboutToShow.connect(search.setFocus)
        self.items.itemChanged.connect(self._on_tick)

    def summarise(self) -> None:
        names = self._session.viewer.selection.classes
        text = ", ".join(names) or "All"
        self.setText(literal(text) if len(text) < 24 else counted(len(names), "class", "classes"))

    def fill(self) -> None:
        """List the checked classes first, then those found in the image, then the rest."""
        viewer = self._session.viewer
        model = self._session.models.model
        self.items.clear()
        if not model:
            return
        labels = model.head.labels
        ticked = {n for name in viewer.selection.classes for n in named_classes(labels, name)}
        present = {found.index for found in viewer.findings}
        numbers = range(class_count(model) or len(labels))
        ranked = sorted(numbers, key=lambda n: (n not in ticked, n not in present))
        for name, number in {label_of(labels, n): n for n in ranked}.items():
            item = QStandardItem(name)
            (item).setCheckable(True)
            item.setEditable(False)
            item.setCheckState(
                Qt.CheckState.Checked if number in ticked else Qt.CheckState.Unchecked
            )
            self.items.appendRow(item)

    def _on_tick(self) -> None:
        items = (self.items.item(row) for row in range(self.items.rowCount()))
        self._keep(tuple(i.text() for i in items if i.checkState() == Qt.CheckState.Checked))

    def _keep_all(self) -> None:
        self._keep(())
        self.fill()

    def _keep(self, names: tuple[str, ...]) -> None:
        self._session.select(replace(self._session.viewer.selection, classes=names))


def _ticks(key: str) -> int:
    """Return the number of slider steps per unit of a setting."""
    return 1 if key == "top" else 100
