"""The top of the Optimize workspace: the goal, the data, and the button that starts the search."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QDoubleSpinBox, QFrame, QSpinBox

from app.session import Session
from app.views import dialogs
from app.widgets.basics import Picker, action, button, label, named, tool
from app.widgets.layouts import row
from engine.variants import Goal

_SPEED_KINDS = {"speed_up": "Faster by", "target_ms": "Latency at most", "": "Any speed"}
_NO_LIMIT = -0.005
"""The lowest value of the field for the loss, at which it reads "any"."""


class GoalBar(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._optimizer = optimizer = session.optimizer
        self.start = button("Optimize", self._toggle, icon="rocket-launch-outline")
        self.speed_kind = Picker("Speed goal", "How fast the model must become.", letters=10)
        self.speed_up = named(
            QDoubleSpinBox(minimum=0.1, maximum=1000, singleStep=0.5, suffix=" x"),
            "Speed-up",
            "How many times as fast as the open variant it must be.",
        )
        self.target = named(
            QDoubleSpinBox(minimum=0.01, maximum=1e6, suffix=" ms"),
            "Target",
            "The longest latency for one image.",
        )
        self.max_drop = named(
            QDoubleSpinBox(decimals=3, minimum=_NO_LIMIT, maximum=1, singleStep=-_NO_LIMIT),
            "Allowed loss",
            "How much of the main metric may be lost. 0.01 is one point of top-1 or mAP.",
        )
        self.max_drop.setSpecialValueText("any")
        self.seconds = named(
            QSpinBox(maximum=24 * 3600, singleStep=60, suffix=" s"),
            "Time limit",
            "Stop after about this long. The next search goes on from there.",
        )
        self.seconds.setSpecialValueText("none")
        for field in self.speed_up, self.target, self.max_drop, self.seconds:
            field.setFixedWidth(self.fontMetrics().horizontalAdvance("1000.00 ms") + 8)
        self.data = Picker("Data", "The images on which variants are scored.", letters=12)
        self.data.setPlaceholderText("Open images or a data set")
        choose = action(self, "Choose a data set…", self._choose_dataset, icon="folder-outline")

        line = row(
            self.start, self.speed_kind, self.speed_up, self.target,
            label("Lose at most", "muted"), self.max_drop, label("On", "muted"), self.data,
            tool(choose), None, label("Time limit", "muted"), self.seconds, spacing=8,
        )  # fmt: skip
        line.setContentsMargins(10, 6, 10, 6)
        self.setLayout(line)
        self._shown_goal: Goal | None = None
        for field in self.speed_up, self.target, self.max_drop, self.seconds:
            field.valueChanged.connect(self._apply)
        self.speed_kind.picked.connect(self._apply)
        self.data.picked.connect(optimizer.choose_data)
        optimizer.changed.connect(self._refresh)
        self._refresh()

    def _show_goal(self, goal: Goal) -> None:
        kind = next((key for key in _SPEED_KINDS if key and getattr(goal, key)), "")
        self.speed_kind.offer(_SPEED_KINDS, kind)
        values = {
            self.speed_up: goal.speed_up or 2,
            self.target: goal.target_ms or self._session.profiles.target_ms or 33,
            self.max_drop: _NO_LIMIT if goal.max_drop is None else goal.max_drop,
        }
        for field, value in values.items():
            with QSignalBlocker(field):
                field.setValue(value)
        self._shown_goal = goal

    def _apply(self) -> None:
        kind = self.speed_kind.value
        goal = Goal(
            target_ms=self.target.value() if kind == "target_ms" else None,
            speed_up=self.speed_up.value() if kind == "speed_up" else None,
            max_drop=self.max_drop.value() if self.max_drop.value() >= 0 else None,
        )
        self._shown_goal = goal
        self._optimizer.set_goal(goal)
        self._optimizer.seconds = self.seconds.value() or None
        self._refresh()

    def _toggle(self) -> None:
        if self._optimizer.running:
            self._optimizer.cancel()
        else:
            self._optimizer.start()

    def _choose_dataset(self) -> None:
        folder = dialogs.ask_folder(self, self._session.settings, "Choose a data set")
        if folder:
            self._optimizer.open_dataset(folder)

    def _refresh(self) -> None:
        optimizer = self._optimizer
        if optimizer.goal != self._shown_goal:
            self._show_goal(optimizer.goal)
        result = optimizer.result
        is_stopped = result and (result.ran_out_of_time or not result.is_finished)
        can_go_on = is_stopped and optimizer.original is self._session.active.loaded
        self.start.setText("Stop" if optimizer.running else "Go on" if can_go_on else "Optimize")
        is_ready = bool(self._session.active.loaded and optimizer.data_kind)
        self.start.setEnabled(optimizer.running or is_ready)
        self.speed_up.setHidden(self.speed_kind.value != "speed_up")
        self.target.setHidden(self.speed_kind.value != "target_ms")
        self.data.offer(optimizer.data_choices, optimizer.data_kind)
        for field in (
            self.speed_kind,
            self.speed_up,
            self.target,
            self.max_drop,
            self.seconds,
            self.data,
        ):
            field.setEnabled(not optimizer.running)
