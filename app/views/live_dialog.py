"""The dialog that asks for a camera or a stream."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFormLayout, QLineEdit, QWidget

from app.state.predict.live import Live
from app.widgets.basics import button, label
from app.widgets.layouts import column, row
from engine.addresses import is_live, split_login, with_login


class LiveDialog(QDialog):
    """Asks for an address. A login pasted with the URL moves to the user and password fields."""

    def __init__(self, parent: QWidget, live: Live) -> None:
        super().__init__(parent)
        self.setWindowTitle("Open a camera or stream")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.address = QLineEdit("camera:0")
        self.user = QLineEdit()
        self.password = QLineEdit(echoMode=QLineEdit.EchoMode.Password)
        self._open = button("Open", self.accept)
        self._open.setDefault(True)
        form = QFormLayout()
        form.addRow("&Address", self.address)
        form.addRow("", label("camera:0, or a URL such as rtsp://192.0.2.7/stream", "muted"))
        form.addRow("&User", self.user)
        form.addRow("&Password", self.password)
        form.addRow("", label("Nothing here is remembered.", "muted"))
        self.setLayout(
            column(form, row(None, button("Cancel", self.reject), self._open), margin=14)
        )
        self.address.selectAll()
        self.address.textEdited.connect(self._on_typed)
        self.accepted.connect(lambda: live.open(self._address_with_login()))

    def _address_with_login(self) -> str:
        return with_login(self.address.text().strip(), self.user.text(), self.password.text())

    def _on_typed(self, text: str) -> None:
        url, user, password = split_login(text.strip())
        if user or password:
            self.address.setText(url)
            self.user.setText(user)
            self.password.setText(password)
        self._open.setEnabled(is_live(url))
