"""The status bar, which shows the device, its timings, remarks and the progress of long work."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QStatusBar

from app.session import Session
from app.views.timings import Timings
from app.widgets.basics import ElidedLabel, action, tool
from app.widgets.layouts import holder, row

REMARK_MS = 8000
SHOW_AFTER_MS = 150
"""The progress bar appears after this delay, so that quick work does not make it flicker."""


class Status(QStatusBar):
    def __init__(self, session: Session) -> None:
        super().__init__(sizeGripEnabled=False)
        self._session = session
        self.device = ElidedLabel()
        self.doing = ElidedLabel()
        self.remark = ElidedLabel("", "good")
        self._fade = QTimer(self, singleShot=True, interval=REMARK_MS)
        self._fade.timeout.connect(self.remark.clear)
        self._bar = QProgressBar(textVisible=False)
        self._bar.setFixedWidth(130)
        cancel = action(self, "Cancel", session.cancel, icon="close", hint="Cancel (Esc)")
        self.timings = Timings(session)
        self.work = holder(row(self.doing, self._bar, tool(cancel)))
        self.work.hide()
        line = row(self.device, self.timings, None, self.remark, self.work, spacing=14)
        line.setContentsMargins(8, 0, 8, 0)
        line.addStrut(self.work.sizeHint().height())
        self.addPermanentWidget(holder(line), 1)
        self._delay = QTimer(self, singleShot=True, interval=SHOW_AFTER_MS)
        self._delay.timeout.connect(
            lambda: self.work.setVisible(session.workers.activity is not None)
        )
        session.workers.activity_changed.connect(self._show_activity)
        session.notices.said.connect(self._show_remark)
        session.active.changed.connect(self._show_device)

    def _show_remark(self, text: str) -> None:
        self.remark.setText(text)
        self._fade.start()

    def _show_device(self) -> None:
        first = self._session.devices.current
        second = self._session.split.device
        self.device.setVisible(not first or second is not None)  # The toolbar names one device.
        if not first:
            self.device.setText("No device")
            return
        text = f"{first.name} + {second.name}" if second else first.name
        if first.board:
            text += f" on {first.board}"
        self.device.setText(text)

    def _show_activity(self) -> None:
        if activity := self._session.workers.activity:
            self.doing.setText(activity.message)
            self._bar.setMaximum(0 if activity.fraction is None else 1000)
            self._bar.setValue(round(1000 * (activity.fraction or 0)))
        if not self._delay.isActive():
            self._delay.start()
