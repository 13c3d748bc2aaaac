"""The window's workspaces, of which one is shown at a time, and the side bar that selects one."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import QEvent, QObject, QSize, Qt, Signal
from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QSplitter, QStackedWidget, QTabWidget, QWidget

from app.widgets.basics import action, tool
from app.widgets.layouts import column, frame, row

_MAX_PANE_SIZE = 2**20
"""A stored size above this comes from a damaged settings file."""


class Workspaces(QWidget):
    """A stack of pages. `panels` holds the parts of the pages that can be revealed by name."""

    switched = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.pages: dict[str, QWidget] = {}
        self.panels: dict[str, QWidget] = {}
        self.jumps: dict[str, QAction] = {}
        self._stack = QStackedWidget()
        self._rail = column(None, margin=4, spacing=2)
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
        selector = tool(jump)
        selector.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        selector.setProperty("role", "workspace")
        self._rail.insertWidget(len(self.pages), selector)
        self._stack.addWidget(page)
        self.pages[name] = page
        self.jumps[name] = jump

    def panel(self, name: str, widget: QWidget) -> QWidget:
        """Register a panel under a name, and return it.

        If the panel has a `watch` method, that is called whenever the panel is shown or hidden.
        """
        self.panels[name] = widget
        if watch := getattr(widget, "watch", None):
            widget.installEventFilter(_VisibilityFilter(widget, watch))
        return widget

    def tabs(self, panels: Mapping[str, QWidget]) -> QTabWidget:
        tabs = QTabWidget(documentMode=True)
        tabs.tabBar().setExpanding(False)
        for name, widget in panels.items():
            tabs.addTab(self.panel(name, widget), name)
        return tabs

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

    def splitter_sizes(self) -> dict[str, list[int]]:
        """Return the pane sizes of each named splitter that the user has moved."""
        splitters = (each for each in self.findChildren(QSplitter) if each.property("moved"))
        return {each.objectName(): each.sizes() for each in splitters if each.objectName()}

    def restore_splitters(self, saved: Mapping[str, object]) -> None:
        """Restore the splitters' pane sizes. A splitter that is not listed gets its defaults."""
        for each in self.findChildren(QSplitter):
            if not each.objectName():
                continue
            sizes = saved.get(each.objectName())
            valid = isinstance(sizes, list) and all(
                type(n) is int and 0 < n < _MAX_PANE_SIZE for n in sizes
            )
            each.setProperty("moved", valid)
            each.setSizes(
                sizes if valid and isinstance(sizes, list) else each.property("default_sizes")
            )

    def minimumSizeHint(self) -> QSize:
        return QSize(760, 420)


class _VisibilityFilter(QObject):
    """An event filter that reports when a widget is shown or hidden."""

    def __init__(self, widget: QWidget, watch: Callable[[bool], None]) -> None:
        super().__init__(widget)
        self._watch = watch

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.Hide) and not event.spontaneous():
            self._watch(event.type() == QEvent.Type.Show)
        return False
