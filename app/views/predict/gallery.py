"""The Images panel: every open input with its top result, filters, and Run all."""

from dataclasses import replace
from functools import partial
from typing import get_args

from PySide6.QtCore import QModelIndex, QSignalBlocker, QStringListModel, Qt
from PySide6.QtGui import QActionGroup, QKeySequence
from PySide6.QtWidgets import QFrame, QListView, QMenu, QProgressBar, QWidget

from app.session import Session
from app.state.inputs.gallery import Filter, Order
from app.views.predict.gallery_rows import THUMBNAIL, Rows
from app.widgets import theme
from app.widgets.basics import (
    ElidedLabel,
    Panel,
    Picker,
    Slider,
    action,
    button,
    label,
    menu_button,
    native_keys,
    painted_list,
    tip,
    tool,
)
from app.widgets.layouts import column, holder, row
from engine.vision import Embedding, predicted_parts
from engine.wording import counted, rate, time_left

_EMPTY = "No images", "Drop images, folders or videos here."


class GalleryView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._gallery = gallery = session.gallery
        self._names = QStringListModel(self)
        """A plain model, which Qt lays out quickly even with 10,000 rows. `Rows` paints them."""
        self._syncing = False
        self.list = painted_list("Images", self._names, Rows(session, self))
        self.list.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        commands = [
            action(self, "&Previous", partial(gallery.step, -1), keys="Left"),
            action(self, "&Next", partial(gallery.step, 1), keys="Right"),
            action(self, "&Close this image", self._remove, keys=QKeySequence.StandardKey.Delete),
            action(self, "Close &all images", gallery.clear),
        ]
        for command in commands:
            command.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.list.addActions(commands)
        self.panel = Panel("image-multiple-outline", *_EMPTY)
        self.panel.set_content(self.list)
        self._show_all = action(self, "Show all", lambda: gallery.narrow(Filter()))
        self.filters = _Filters(session)
        self.runner = _Runner(session)
        stack = column(self.filters, self.panel, self.runner, spacing=0)
        self.setLayout(stack)
        stack.setStretch(1, 1)
        self.setMinimumHeight(5 * THUMBNAIL.height() + 36)
        self.setFocusProxy(self.list)
        self.list.selectionModel().currentRowChanged.connect(self._on_row_picked)
        # The arrow keys walk through a ranking, so only a click or Enter makes a new one.
        self.list.clicked.connect(self._find_similar)
        self.list.activated.connect(self._find_similar)
        gallery.shown_changed.connect(self._show_rows)
        gallery.current_changed.connect(self._show_current)
        for signal in gallery.results_changed, session.thumbnails.arrived, session.counting.changed:
            signal.connect(self.list.viewport().update)

    def _show_rows(self) -> None:
        gallery = self._gallery
        scrolled = self.list.verticalScrollBar().value()
        self._syncing = True
        self._names.setStringList([entry.name for entry in gallery.shown])
        self._show_current()
        if self._names.rowCount() and gallery.order != "added":
            self.list.verticalScrollBar().setValue(scrolled)
        if gallery.shown:
            self.panel.show_content()
        elif gallery.entries:
            hint = "Some have not run yet." if gallery.waiting else ""
            self.panel.show_empty("No image matches", hint, self._show_all)
        else:
            self.panel.show_empty(*_EMPTY)

    def _show_current(self) -> None:
        shown = self._gallery.shown
        current = self._gallery.current
        self._syncing = True
        self.list.setCurrentIndex(
            self._names.index(shown.index(current)) if current in shown else QModelIndex()
        )
        self._syncing = False

    def _on_row_picked(self, index: QModelIndex) -> None:
        if index.isValid() and not self._syncing:
            self._gallery.choose(self._gallery.shown[index.row()])

    def _find_similar(self) -> None:
        """For a model of embeddings, rank all images by their similarity to the current one."""
        session = self._session
        model = session.models.model
        current = self._gallery.current
        if not (model and current and Embedding in predicted_parts(model)):
            return
        self._gallery.rank_by(current)
        self.list.scrollToTop()
        if self._gallery.waiting and not session.batch.running:
            session.run_all()

    def _remove(self) -> None:
        if self._gallery.current:
            self._gallery.remove(self._gallery.current)


class _Filters(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._gallery = gallery = session.gallery
        self.what = Picker("Label", "Show only the images in which a label was found.")
        self.what.picked.connect(self._narrow)
        self.score = Slider("Least score", 0, 100)
        self.score.setToolTip(tip("Show only the images that score at least this."))
        self.score.valueChanged.connect(lambda: self._narrow(self.what.value))
        self._score_text = label("", "muted")
        menu = QMenu(self)
        self.order = menu_button(menu, "Sort", "sort")
        orders = QActionGroup(self)
        for order in get_args(Order):
            text = "As added" if order == "added" else f"By {order}"
            choice = orders.addAction(action(self, text, partial(gallery.sort, order)))
            menu.addAction(choice)
            choice.setCheckable(True)
            choice.setChecked(order == gallery.order)
        top = row(self.what, self.order, spacing=2)
        self.setLayout(
            column(
                top,
                row(self._score_text, self.score),
                margin=6,
                spacing=3,
            )
        )
        top.setStretch(0, 1)
        for signal in gallery.results_changed, gallery.shown_changed, gallery.changed:
            signal.connect(self._refresh)
        self._refresh()

    def _narrow(self, kind: Filter) -> None:
        self._gallery.narrow(replace(kind, least_score=self.score.value() / 100))

    def _refresh(self) -> None:
        gallery = self._gallery
        self.setVisible(
            len(gallery.entries) > 1 and (not gallery.only_samples or bool(gallery.differences))
        )
        kind = replace(gallery.filter, least_score=0.0)
        choices = {Filter(): "All images", Filter(outcome="failed"): "Files that failed"}
        if gallery.threshold:
            choices[Filter(outcome="nothing found")] = "Nothing found"
        if gallery.differences:
            choices[Filter(differs=True)] = "The variants differ"
        choices |= {Filter(label=name): name for name in (*gallery.labels, kind.label) if name}
        if not self.what.view().isVisible():
            self.what.offer(choices, kind)
        with QSignalBlocker(self.score):
            self.score.setValue(round(gallery.filter.least_score * 100))
        self._score_text.setText(f"Score ≥ {gallery.filter.least_score:.2f}")


class _Runner(QFrame):
    """Shows the number of images and the Run all button, or the progress of a run."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        batch = session.batch
        self.setProperty("role", "strip")
        self.count = ElidedLabel()
        self.speed = ElidedLabel("", "muted")
        self.start = button(
            "Run all",
            session.run_all,
            icon="play-outline",
            hint=f"Run all ({native_keys('Ctrl+Return')})",
        )
        self._icons = {False: theme.icon("pause"), True: theme.icon("play")}
        self.pause = action(self, "Pause or go on", batch.toggle, icon="pause")
        self.stop = action(
            self,
            "Cancel",
            batch.cancel,
            icon="stop",
            hint="Cancel, and keep the results so far (Esc)",
        )
        self._buttons = holder(row(tool(self.pause), tool(self.stop), spacing=0))
        self._bar = QProgressBar(textVisible=False, maximum=1000)
        top = row(self.count, None, self.start, self._buttons, spacing=2)
        self.setLayout(column(top, self._bar, self.speed, margin=6, spacing=3))
        gallery = session.gallery
        for signal in batch.changed, gallery.shown_changed, gallery.changed, session.active.changed:
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        batch = self._session.batch
        gallery = self._session.gallery
        total = len(gallery.entries)
        shown = len(gallery.shown)
        self.setVisible(total > 0)
        self.start.setVisible(not batch.running)
        self.start.setEnabled(self._session.active.variant is not None)
        self._buttons.setVisible(batch.running)
        self._bar.setVisible(batch.running)
        speed = rate(batch.images_per_s)
        left = "" if batch.seconds_left is None else f" · {time_left(batch.seconds_left)}"
        if batch.running:
            self.count.setText(f"{batch.done:,} of {batch.total:,} run")
            self.pause.setIcon(self._icons[batch.paused])
            self._bar.setValue(round(1000 * batch.fraction_done))
            self.speed.setText("Paused" if batch.paused else speed + left)
        else:
            self.count.setText(
                counted(total, "file") if shown == total else f"{shown:,} of {total:,}"
            )
            self.speed.setText(f"Ran {batch.runs:,} at {speed}")
        self.speed.setVisible(batch.running or batch.runs >= 10)
