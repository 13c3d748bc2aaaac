"""A window of workspaces, each of which has the whole of it, and a rail that picks one."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import QEvent, QObject, QSize, Qt, Signal
from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QSplitter, QStackedWidget, QTabWidget, QWidget

from app.widgets.basics import action, tool
from app.widgets.layouts import column, frame, row


class Workspaces(QWidget):
    """`panels` are parts of the workspaces that can be revealed by name."""

    switched = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.pages: dict[str, QWidget] = {}
        self.panels: dict[str, QWidget] = {}
        self.jumps: dict[str, QAction] = {}
        self._stack, self._rail = QStackedWidget(), column(None, margin=4, spacing=2)
        self._group = QActionGroup(self)
        self._stack.setProperty("role", "page")
        self.setLayout(row(frame(self._rail, "rail"), self._stack, spacing=0))

    @property
    def current(self) -> str:
        return list(self.pages)[self._stack.currentIndex()]

    def add(self, name: str, icon: str, hint: str, page: QWidget) -> None:
        keys = f"Alt+{len(self.pages) + 1}"
        jump = action(self, name, partial(self.go_to, name), icon=icon, keys=keys, hint=hint)
        self._group.addAction(jump).setCheckable(True)
        jump.setChecked(not self.pages)
        knob = tool(jump)
        knob.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        knob.setProperty("role", "workspace")
        self._rail.insertWidget(len(self.pages), knob)
        self._stack.addWidget(page)
        self.pages[name], self.jumps[name] = page, jump

    def panel(self, name: str, widget: QWidget) -> QWidget:
        """One with a method `watch` is told whenever it comes into view or leaves it."""
        self.panels[name] = widget
        if watch := getattr(widget, "watch", None):
            widget.installEventFilter(_Sight(widget, watch))
        return widget

    def tabs(self, panels: Mapping[str, QWidget]) -> QTabWidget:
        made = QTabWidget(documentMode=True)
        made.tabBar().setExpanding(False)
        for name, widget in panels.items():
            made.addTab(self.panel(name, widget), name)
        return made

    def go_to(self, name: str) -> None:
        if name in self.pages:
            self._stack.setCurrentWidget(self.pages[name])
            self.jumps[name].setChecked(True)
            self.switched.emit(name)

    def reveal(self, name: str) -> None:
        panel = self.panels[name]
        for tabs in self.findChildren(QTabWidget):
            if tabs.indexOf(panel) >= 0:
                tabs.setCurrentWidget(panel)
        self.go_to(next(title for title, page in self.pages.items() if page.isAncestorOf(panel)))

    def shares(self) -> dict[str, list[int]]:
        """How each named splitter that has been seen is divided."""
        splitters = (each for each in self.findChildren(QSplitter) if each.property("moved"))
        return {each.objectName(): each.sizes() for each in splitters if each.objectName()}

    def divide(self, shares: Mapping[str, object]) -> None:
        """A splitter that is not among `shares` gets its first division back."""
        for each in (each for each in self.findChildren(QSplitter) if each.objectName()):
            sizes = shares.get(each.objectName())
            sound = isinstance(sizes, list) and all(type(n) is int and 0 < n < 2**20 for n in sizes)
            each.setProperty("moved", sound)
            each.setSizes(sizes if sound and isinstance(sizes, list) else each.property("first"))

    def minimumSizeHint(self) -> QSize:
        return QSize(760, 420)


class _Sight(QObject):
    def __init__(self, widget: QWidget, watch: Callable[[bool], None]) -> None:
        super().__init__(widget)
        self._watch = watch

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.Hide) and not event.spontaneous():
            self._watch(event.type() == QEvent.Type.Show)
        return False
