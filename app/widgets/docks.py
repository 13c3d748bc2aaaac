"""A main window whose panels are docks in a layout that can be remembered and reset."""

from functools import partial

from PySide6.QtCore import QByteArray, QSize, Qt, QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDockWidget, QMainWindow, QTabBar, QTabWidget, QWidget

from app.widgets.basics import action

LEFT = Qt.DockWidgetArea.LeftDockWidgetArea
RIGHT = Qt.DockWidgetArea.RightDockWidgetArea
BOTTOM = Qt.DockWidgetArea.BottomDockWidgetArea

LAYOUT_VERSION = 1
"""Raise it when the panels change so much that a remembered layout would look wrong."""


class DockedWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.panels: dict[str, QWidget] = {}
        self.docks: dict[str, QDockWidget] = {}
        self.jumps: list[QAction] = []
        """For each panel, the command that shows it and gives it the focus."""
        self._areas: dict[Qt.DockWidgetArea, list[QDockWidget]] = {LEFT: [], RIGHT: [], BOTTOM: []}
        self.setDockOptions(
            self.DockOption.AllowNestedDocks
            | self.DockOption.AllowTabbedDocks
            | self.DockOption.GroupedDragging
        )
        self.setTabPosition(Qt.DockWidgetArea.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        self._tidy_soon = QTimer(self, singleShot=True, interval=0)
        self._tidy_soon.timeout.connect(self._tidy)

    def add_panel(self, name: str, panel: QWidget, area: Qt.DockWidgetArea, key: str = "") -> None:
        """Panels of one area become tabs, in the order of these calls. `key` goes to the panel.

        One with a method `watch` is told whenever it comes into view or leaves it.
        """
        dock = QDockWidget(name, self)
        dock.setObjectName(name)
        panel.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        dock.setWidget(panel)
        for signal in dock.dockLocationChanged, dock.topLevelChanged, dock.visibilityChanged:
            signal.connect(self._schedule_tidy)
        if watch := getattr(panel, "watch", None):
            dock.visibilityChanged.connect(watch)
        self.panels[name], self.docks[name] = panel, dock
        self.jumps.append(action(self, name, partial(self._go_to, name), keys=key))
        self._areas[area].append(dock)

    def reveal(self, name: str) -> None:
        self.docks[name].show()
        self.docks[name].raise_()

    def reset_layout(self) -> None:
        for dock in self.docks.values():
            self.removeDockWidget(dock)  # Side by side, even briefly, they would widen the window.
        for area, docks in self._areas.items():
            for dock in docks:
                self.addDockWidget(area, dock)
                dock.setFloating(False)
                if dock is not docks[0]:
                    self.tabifyDockWidget(docks[0], dock)
                dock.show()
            docks[0].raise_()
        self._tidy()
        left, right, bottom = (docks[0] for docks in self._areas.values())
        letter = self.fontMetrics().averageCharWidth()
        self.resizeDocks(
            [left, right], [max(212, 30 * letter), max(344, 48 * letter)], Qt.Orientation.Horizontal
        )
        self.resizeDocks([bottom], [round(self.height() * 0.29)], Qt.Orientation.Vertical)

    def layout_state(self) -> dict[str, str]:
        parts = {"geometry": self.saveGeometry(), "docks": self.saveState(LAYOUT_VERSION)}
        return {name: part.toBase64().toStdString() for name, part in parts.items()}

    def restore_layout(self, state: dict[str, str]) -> None:
        """What is missing or damaged keeps its default."""
        geometry, docks = (
            QByteArray.fromBase64(str(state.get(name, "")).encode())
            for name in ("geometry", "docks")
        )
        if not self.restoreGeometry(geometry):
            self.resize(self.screen().availableSize().boundedTo(QSize(1440, 900)))
        self.reset_layout()
        self.restoreState(docks, LAYOUT_VERSION)

    def _go_to(self, name: str) -> None:
        self.reveal(name)
        self.panels[name].setFocus()

    def _schedule_tidy(self) -> None:
        self._tidy_soon.start()

    def _tidy(self) -> None:
        """A tab names its panel and can be dragged, so it needs no title bar under it."""
        for dock in self.docks.values():
            tabbed = any(not other.isHidden() for other in self.tabifiedDockWidgets(dock))
            blank = dock.titleBarWidget()
            if tabbed and not blank:
                dock.setTitleBarWidget(QWidget(dock))
            elif blank and not tabbed:
                dock.setTitleBarWidget(None)  # type: ignore[arg-type]
                blank.deleteLater()
        for tabs in self.findChildren(QTabBar, options=Qt.FindChildOption.FindDirectChildrenOnly):
            tabs.setExpanding(False)
