"""The layer from which a second device runs the network."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from engine.devices import Device
from engine.devices.selection import named
from engine.errors import DeviceError

if TYPE_CHECKING:
    from app.session import Session


class Split(QObject):
    """It lives in the session's options, and ends when another model is opened."""

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self._source: str | None = None
        session.models.opened.connect(self._on_opened)

    @property
    def layers(self) -> list[str]:
        model = self._session.models.model
        return [node.name for node in model.graph.nodes[1:]] if model else []

    @property
    def devices(self) -> list[Device]:
        """Those that could be the second."""
        devices = self._session.devices
        return [d for d in devices.all if d != devices.current and (d.usable or not d.has_compiler)]

    @property
    def layer(self) -> str | None:
        return split[0] if (split := self._session.options.split) else None

    @property
    def device(self) -> Device | None:
        """The second device, if there is a split and that device is present."""
        try:
            split = self._session.options.split
            return named(self._session.devices.all, split[1]) if split else None
        except DeviceError:
            return None

    def set(self, layer: str | None, device: Device | None) -> None:
        split = (layer, device.key) if layer and device else None
        if split != self._session.options.split:
            self._session.configure(split=split)

    def _on_opened(self) -> None:
        recipe, last = self._session.models.recipe, self._source
        self._source = recipe.source if recipe else None
        if self.layer and last not in (None, self._source):
            self.set(None, None)
            self._session.notices.say("The new model runs on one device")
