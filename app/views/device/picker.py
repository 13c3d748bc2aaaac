"""The device picker, which lists the devices by platform and then the other machines."""

from collections import Counter
from itertools import groupby

from app.session import Session
from app.widgets.basics import Heading, Picker
from engine.devices import Device, is_board

_ADD_BOARD = object()


class DevicePicker(Picker):
    """Shows the current device. Picking a machine connects to it, and lists its devices."""

    def __init__(self, session: Session) -> None:
        super().__init__("Device", "The device that runs the network.")
        self._session = session
        self._devices = session.devices
        self.setPlaceholderText("No device")
        self.picked.connect(self._pick)
        for signal in session.active.changed, session.devices.hosts_changed:
            signal.connect(self._refresh)
        self._refresh()

    def _pick(self, choice: object) -> None:
        if isinstance(choice, Device):
            self._devices.choose(choice)
        elif isinstance(choice, str):
            self._devices.connect_to(choice)
        else:
            self._session.notices.reveal("Boards")
        self._refresh()

    def _refresh(self) -> None:
        devices = self._devices
        choices: dict[object, str] = {}
        counts = Counter(device.name for device in devices.all)
        for number, own in groupby(devices.all, key=lambda device: device.id.split(":")[0]):
            for device in own:
                choices[Heading(number)] = device.platform
                choices[device] = _name(device, is_unique=counts[device.name] == 1)
        choices[Heading("machines")] = "Other machines"
        if is_board(devices.host):
            choices[devices.this_computer] = "This computer"
        is_connected = devices.current is not None
        choices |= {x: x for x in devices.boards if x != devices.host or not is_connected}
        self.offer(choices | {_ADD_BOARD: "Add a board…"}, devices.current)


def _name(device: Device, is_unique: bool) -> str:
    name = device.name if is_unique else f"{device.name} ({device.id})"
    if device.board:
        name += f" on {device.board}"
    return name if device.usable else f"{name} (unusable)"
