"""The toolbar, in which the user selects the model, the host, the device and the precision."""

from collections import Counter
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QSizePolicy, QToolBar

from app.session import PRECISIONS, Session
from app.views.files import Files
from app.widgets.basics import Picker, label, menu_button
from app.widgets.layouts import holder, row
from engine.devices import LOCAL, Device
from engine.examples import EXAMPLES
from engine.wording import precision_name

_BROWSE = ""


class Toolbar(QToolBar):
    """One row of controls. When space is short, the pickers shrink and nothing is hidden."""

    def __init__(self, session: Session, opens: QMenu, exports: QMenu) -> None:
        super().__init__("Toolbar", movable=False)
        self.setObjectName("Toolbar")
        self._session = session
        self._files = Files(self, session)
        self.toggleViewAction().setVisible(False)
        self.host = Picker("Host", "The machine that has the device.")
        self.platform = Picker("Platform", "The OpenCL driver.")
        self.device = Picker("Device", "The device that runs the network.")
        self.precision = Picker(
            "Precision",
            "How floats are stored. tf32 and bf16 store floats, and multiply with fewer digits.",
            3,
        )
        self.model = Picker("Model", "Recent models and the examples.")
        self.open = menu_button(opens, "Open", "folder-open-outline", "Open a model or images.")
        self.export = menu_button(
            exports, "Export", "export-variant", "Export results and timings."
        )
        for menu in self.open, self.export:
            menu.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        for picker in self.model, self.platform, self.device:
            picker.setPlaceholderText("None")
        where = label("On", "muted"), self.host, self.platform, self.device, self.precision
        line = row(self.open, label("Model", "muted"), self.model, *where, None, self.export)
        line.insertSpacing(3, 8)
        line.insertSpacing(1, 8)
        content = holder(line)
        content.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.addWidget(content)
        self.host.picked.connect(self._pick_host)
        session.devices.hosts_changed.connect(self._show_hosts)
        self.platform.picked.connect(self._pick_platform)
        self.device.picked.connect(session.devices.choose)
        self.precision.picked.connect(self._pick_precision)
        self.model.picked.connect(self._pick_model)
        session.active.changed.connect(self._refresh)
        models = session.models
        for signal in models.changed, models.loading.failed, models.loading.cancelled:
            signal.connect(self._show_models)
        self._refresh()
        self._show_models()
        self._show_hosts()

    def _pick_host(self, host: str | None) -> None:
        devices = self._session.devices
        if host is None:
            self._show_hosts()
            self._session.notices.reveal("Boards")
        elif host != devices.host or not devices.current:
            devices.connect_to(host)

    def _show_hosts(self) -> None:
        """List the hosts and select the one in use, also after a failed connection."""
        devices = self._session.devices
        hosts: dict[str | None, str] = {"": "This computer", LOCAL: "A child process"}
        hosts |= {name: name for name in (*devices.boards, devices.host) if name not in hosts}
        self.host.offer(hosts | {None: "Add a board…"}, devices.host)

    def _pick_platform(self, platform: str) -> None:
        devices = self._session.devices
        if not devices.current or _platform(devices.current) != platform:
            own = [device for device in devices.all if _platform(device) == platform]
            devices.choose(min(own, key=lambda device: (not device.usable, device.kind != "gpu")))

    def _pick_precision(self, precision: str) -> None:
        if precision != self._session.active.options.precision:
            self._session.active.configure(precision=precision)

    def _pick_model(self, source: str) -> None:
        wanted = self._session.models.wanted
        if source == _BROWSE:
            self._show_models()
            self._files.open_model()
        elif not wanted or source != wanted.source:
            self._session.models.open(source)

    def _refresh(self) -> None:
        session = self._session
        devices = session.devices.all
        current = session.devices.current
        platform = _platform(current) if current else None
        self.platform.offer({_platform(device): device.platform for device in devices}, platform)
        own = [device for device in devices if platform in (None, _platform(device))]
        self.device.offer(_device_names(own), current)
        for picker in self.platform, self.device:
            picker.setEnabled(bool(devices))
        quantised = bool(session.models.model and session.models.model.graph.quantised)
        names = {each: precision_name(each, quantised) for each in PRECISIONS}
        self.precision.offer(names, session.active.options.precision)

    def _show_models(self) -> None:
        """List the models and select the open one, also after another has failed to load."""
        models = self._session.models
        current = models.variant.source if models.variant else None
        files = [
            source
            for source in dict.fromkeys([current, *models.recent])
            if source and source not in EXAMPLES
        ]
        counts = Counter(Path(source).name for source in files)
        choices = {s: Path(s).name if counts[Path(s).name] == 1 else s for s in files}
        for name, example in EXAMPLES.items():
            caveat = example.obstacle if name != current else ""
            choices[name] = f"{name} ({caveat})" if caveat else name
        self.model.offer(choices | {_BROWSE: "Open a model…"}, current)


def _platform(device: Device) -> str:
    return device.id.split(":")[0]


def _device_names(devices: list[Device]) -> dict[Device, str]:
    counts = Counter(device.name for device in devices)
    names = {}
    for device in devices:
        name = f"{device.id} {device.name}" if counts[device.name] > 1 else device.name
        names[device] = name if device.usable else f"{name} (unusable)"
    return names
