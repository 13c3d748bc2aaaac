"""The pickers that hand the network to a second device."""

from PySide6.QtWidgets import QGridLayout, QWidget

from app.session import Session
from app.widgets.basics import Picker, label


class SplitPickers(QWidget):
    """Pickers for the layer at which the network is split, and for the second device.

    They are hidden while there is only one device.
    """

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._split = split = session.split
        self.layer = Picker("Split at", "From this layer on, the network runs on a second device.")
        self.device = Picker("Second device", "The device that runs the rest of the network.")
        self.device.setPlaceholderText("There is no other")
        grid = QGridLayout(self)
        grid.setContentsMargins(6, 6, 6, 0)
        grid.setColumnStretch(1, 1)
        for line, picker in enumerate((self.layer, self.device)):
            grid.addWidget(label(picker.accessibleName(), "muted"), line, 0)
            grid.addWidget(picker, line, 1)
        self.layer.picked.connect(lambda layer: split.set(layer, self.device.value))
        self.device.picked.connect(lambda device: split.set(split.layer, device))
        session.active.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        split = self._split
        devices = {d: d.label for d in (*split.devices, split.device) if d}
        shown = (d for d in (split.device, self.device.value, *devices) if d in devices)
        self.device.offer(devices, next(shown, None))
        layers = {name: name for name in (*split.layers, split.layer) if name}
        self.layer.offer({"": "No split: one device"} | layers, split.layer or "")
        self.layer.setEnabled(bool(layers and (devices or split.layer)))
        self.device.setEnabled(bool(devices))
        self.setHidden(not (devices or split.layer))
