"""The Boards page, on which the user connects to a board and edits its settings."""

from PySide6.QtWidgets import QFormLayout, QLineEdit

from app.session import Session
from app.widgets.basics import Panel, Picker, button, label
from app.widgets.layouts import column, holder, row, scrolling
from engine.devices import Board, is_board

_ABOUT = (
    "A board needs only ssh, Python 3.8 and its OpenCL library. It is reached with your own keys "
    "and ~/.ssh/config. No password is asked for."
)


class BoardsView(Panel):
    """A form for a board's host name, OpenCL library and Python."""

    def __init__(self, session: Session) -> None:
        super().__init__("lan-connect", "")
        self._devices = devices = session.devices
        self.known = Picker("Remembered boards")
        self.host = QLineEdit(placeholderText="user@board")
        self.library = QLineEdit(placeholderText="Found by itself")
        self.python = QLineEdit(placeholderText=Board.python)
        self._connect = button("Connect", self._connect_to_board, icon="lan-connect")
        self._forget = button("Forget", lambda: devices.forget(self.known.value))
        form = QFormLayout()
        form.addRow("&Board", self.known)
        form.addRow("H&ost", self.host)
        form.addRow("OpenCL &library", self.library)
        form.addRow("&Python", self.python)
        buttons = row(None, self._forget, self._connect)
        page = column(label(_ABOUT, "muted", wrap=True), form, buttons, None, margin=10, spacing=10)
        self.set_content(scrolling(holder(page)))
        self.setFocusProxy(self.host)
        self.known.picked.connect(self._fill)
        for field in self.host, self.library, self.python:
            field.returnPressed.connect(self._connect.click)
        for signal in devices.hosts_changed, devices.searching.busy_changed, self.host.textChanged:
            signal.connect(self._refresh)
        self._refresh()
        self.show_content()

    def _connect_to_board(self) -> None:
        host, library, python = (f.text().strip() for f in (self.host, self.library, self.python))
        board = None
        if is_board(host) and (library or python or self.known.value):
            board = Board(library, python or Board.python)
        self._devices.connect_to(host, board)

    def _fill(self, host: str) -> None:
        board = self._devices.boards.get(host, Board())
        self.host.setText(host)
        self.library.setText(board.library)
        self.python.setText("" if board.python == Board.python else board.python)

    def _refresh(self) -> None:
        host = self.host.text().strip()
        boards = self._devices.boards
        before = self.known.value
        choices = {"": "A new one"} | {name: name for name in boards}
        self.known.offer(choices, host if host in boards else "")
        if self.known.value not in ("", before) and not (self.library.text() or self.python.text()):
            self._fill(host)
        self._connect.setEnabled(bool(host) and not self._devices.searching.busy)
        self._forget.setEnabled(host in boards)
