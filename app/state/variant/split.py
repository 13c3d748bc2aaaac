"""The layer from which a second device runs the network."""

from PySide6.QtCore import QObject

from app.state.notices import Notices
from app.state.variant.active import ActiveVariant
from app.state.variant.devices import Devices
from app.state.variant.models import Models
from engine.devices import Device, named
from engine.errors import DeviceError


class Split(QObject):
    """Reads and sets the split in the session's options. Opening another model removes it."""

    def __init__(
        self, active: ActiveVariant, models: Models, devices: Devices, notices: Notices
    ) -> None:
        super().__init__(active)
        self._active = active
        self._models = models
        self._devices = devices
        self._notices = notices
        self._source: str | None = None
        models.opened.connect(self._on_opened)

    @property
    def layers(self) -> list[str]:
        model = self._models.model
        return [node.name for node in model.graph.nodes[1:]] if model else []

    @property
    def devices(self) -> list[Device]:
        """The devices that could run the second part."""
        devices = self._devices
        return [d for d in devices.all if d != devices.current and (d.usable or not d.has_compiler)]

    @property
    def layer(self) -> str | None:
        split = self._active.options.split
        return split[0] if split else None

    @property
    def device(self) -> Device | None:
        """The second device, if there is a split and that device is present."""
        try:
            split = self._active.options.split
            return named(split[1], self._devices.host) if split and self._devices.all else None
        except DeviceError:
            return None

    def set(self, layer: str | None, device: Device | None) -> None:
        split = (layer, device.key) if layer and device else None
        if split != self._active.options.split:
            self._active.configure(split=split)

    def _on_opened(self) -> None:
        last = self._source
        self._source = self._models.variant.source if self._models.variant else None
        if self.layer and last not in (None, self._source):
            self.set(None, None)
            self._notices.say("The new model runs on one device")
