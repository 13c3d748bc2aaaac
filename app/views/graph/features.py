"""The Features panel: a layer's channels as a grid, one of them over the image, and statistics."""

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QCheckBox, QSpinBox, QWidget

from app.session import Session
from app.views.files import Files
from app.widgets.basics import Panel, Picker, action, label, set_role, tool
from app.widgets.canvas import Canvas
from app.widgets.chart import Chart, use_decades
from app.widgets.layouts import column, row, side_by_side
from app.widgets.plot import Plot
from engine.checking import FeatureMap, Mosaic
from engine.colours import BLUE, VERMILION
from engine.graph import show

# isort: split
import pyqtgraph as pg

OVERLAY_ALPHA = 160


class Grid(Chart):
    """A mosaic of a feature map's channels. Each selectable item is one channel."""

    def __init__(self) -> None:
        super().__init__()
        self.removeAction(self.actions()[-1])
        self.mosaic = Mosaic(np.zeros((1, 1)), 1, (1, 1))
        self._count = 0
        self._image = pg.ImageItem(colorMap="viridis")
        self._frame = pg.PlotCurveItem(pen=pg.mkPen(VERMILION, width=2))
        self.addItem(self._image)
        self.addItem(self._frame, ignoreBounds=True)
        self.hideAxis("left")
        self.hideAxis("bottom")
        self.setAspectLocked()
        self.invertY()

    def draw(self, features: FeatureMap, mosaic: Mosaic) -> None:
        same_size = mosaic.image.shape == self.mosaic.image.shape
        self.mosaic = mosaic
        channels = features.channels
        self._count = len(channels)
        self.explain = lambda n: f"Channel {n}: {channels[n].min():.4g} to {channels[n].max():.4g}"
        self._image.setImage(mosaic.image, levels=(0, 1))
        if not same_size:
            self.fit()

    def fit(self) -> None:
        self.enableAutoRange()

    def mark(self, channel: int) -> None:
        line, column_index = divmod(channel, self.mosaic.columns)
        width, height = self.mosaic.cell
        x = np.array([0, 1, 1, 0, 0]) + column_index
        y = np.array([0, 0, 1, 1, 0]) + line
        self._frame.setData(x * width - (width > 1) / 2, y * height - (height > 1) / 2)

    def item_at(self, point: QPointF) -> int | None:
        width, height = self.mosaic.cell
        columns = self.mosaic.columns
        column_index = int(point.x() // width)
        line = int(point.y() // height)
        channel = line * columns + column_index
        return channel if 0 <= column_index < columns and 0 <= channel < self._count else None


class FeaturesView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        features = session.features
        self._session = session
        self._features = features
        self.layer = Picker("Layer", "The feature map of any layer, fused or not.")
        self.channel = QSpinBox(prefix="Channel ")
        self.overlay = QCheckBox("Over the image")
        self.statistics = label(wrap=True)
        self.save = action(self, "Save as .npy…", self._save, icon="content-save-outline")
        self.grid = Grid()
        self.histogram = Plot(left="Values")
        self._bars = pg.BarGraphItem(x0=[0], x1=[1], height=[0], brush=BLUE, pen=pg.mkPen(None))
        self._again = action(self, "Try again", features.fetch)
        self._files = Files(self, session)
        self._overlaid = False
        use_decades(self.histogram, "left")
        self.histogram.addItem(self._bars)
        self.histogram.setMouseEnabled(False, False)
        self.histogram.hideButtons()
        self.canvas = Canvas(margin=2)
        self.layer.picked.connect(features.choose)
        self.grid.picked.connect(self._on_pick)
        self.channel.valueChanged.connect(self._show_channel)
        self.overlay.toggled.connect(self._show_channel)
        self.maps = Panel("view-grid-outline", "")
        beside = column(self.canvas, self.histogram, spacing=0)
        self.maps.set_content(side_by_side([self.grid, beside], [3, 2]))
        controls = row(self.layer, self.channel, self.overlay, tool(self.save), spacing=8)
        controls.setStretch(0, 1)
        page = column(column(controls, self.statistics, margin=6), self.maps, spacing=0)
        self.setLayout(page)
        page.setStretch(1, 1)
        features.changed.connect(self._refresh)
        self._refresh()

    def watch(self, watched: bool) -> None:
        self._features.watch(watched)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._features.aspect = min(0.6 * self.width() / max(self.height() - 60, 1), 3)

    def _refresh(self) -> None:
        state = self._features
        viewer = self._session.viewer
        self.layer.offer(state.layers, state.layer)
        self.statistics.clear()
        for control in self.save, self.channel:
            control.setEnabled(state.found is not None)
        self.overlay.setEnabled(state.found is not None and state.found[0].is_image)
        if state.found:
            self._draw(*state.found)
        elif not self._session.active.variant:
            self.maps.show_empty(*self._session.active.obstacle)
        elif state.channel.busy:
            self.maps.show_empty("Reading the feature map…")
        elif viewer.playing:
            self.maps.show_empty("The video is playing", "Pause it to see a frame's feature maps.")
        elif not self._session.viewer.sample:
            self.maps.show_empty("No image yet", "Drop one to see what each layer makes of it.")
        else:
            self.maps.show_empty("No feature map", state.failure, self._again)
        self._show_channel()

    def _draw(self, features: FeatureMap, mosaic: Mosaic) -> None:
        found = features.statistics
        infinite = f" · {found.infinities:,} infinite" if found.infinities else ""
        self.statistics.setText(
            f"{show(features.array.shape)} · min {found.min:.4g} · max {found.max:.4g} · "
            f"mean {found.mean:.4g} · {found.nans:,} NaN{infinite}"
        )
        set_role(self.statistics, "error" if found.nans or infinite else "muted")
        self.grid.draw(features, mosaic)
        # After a ReLU one bin holds most values, and would flatten the rest on a linear axis.
        heights = np.log10(found.counts + 1)
        self._bars.setOpts(x0=found.edges[:-1], x1=found.edges[1:], height=heights)
        self.channel.setMaximum(len(features.channels) - 1)
        self.maps.show_content()

    def _on_pick(self, channel: int) -> None:
        self.channel.setValue(channel)
        self.overlay.setChecked(True)

    def _show_channel(self) -> None:
        found = self._features.found
        heat_map = None
        self.grid.mark(self.channel.value())
        if found and found[0].is_image and self.overlay.isChecked():
            levels = np.nan_to_num(found[0].scaled(self.channel.value()))
            colours = pg.colormap.get("viridis").getLookupTable(nPts=256, alpha=True).copy()
            colours[:, 3] = OVERLAY_ALPHA
            heat_map = colours[(levels * 255).astype(np.uint8)]
        if heat_map is not None or self._overlaid:  # The Outputs page may have laid a mask there.
            self._session.viewer.set_overlay(heat_map)
        self._overlaid = heat_map is not None
        still = self._session.viewer.still
        sample = self._session.viewer.sample
        placement = sample.placement if sample and heat_map is not None else None
        self.canvas.setVisible(placement is not None)
        self.histogram.setVisible(placement is None)
        if still and placement:
            self.canvas.set_image(still.levels)
            self.canvas.set_overlay(heat_map, placement.input_box)

    def _save(self) -> None:
        if found := self._features.found:
            self._files.save_tensor(found[0].layer, found[0].array)
