"""The Timeline panel: one typical run with its gaps, and the latency of every run."""

from PySide6.QtCore import QPointF

from app.session import Session
from app.views.profile.panel import RunPanel
from app.widgets import theme
from app.widgets.chart import Chart, Legend, add_bars, style_band
from app.widgets.layouts import column, row, stacked
from engine.colours import BLUE, VERMILION
from engine.profiling import Profile
from engine.reports import LANES, Block, blocks, palette
from engine.variants import Measurement
from engine.wording import duration

# isort: split
import pyqtgraph as pg

REACH_PIXELS = 4
"""The pointer selects a block within this distance, since many are thinner than a pixel."""


class TimelineChart(Chart):
    def __init__(self) -> None:
        super().__init__("ms into a typical run, with profiling on")
        self.blocks: list[Block] = []
        self._band = pg.LinearRegionItem(movable=False)
        self._band.setZValue(-10)
        self.setMouseEnabled(y=False)
        self.setAntialiasing(True)  # A block thinner than a pixel is then drawn faint.
        self.getAxis("left").setTicks([list(enumerate(LANES))])

    def draw(self, profile: Profile) -> None:
        self.blocks = found = blocks(profile)
        self.clear()
        self.addItem(self._band, ignoreBounds=True)
        add_bars(
            self,
            [block.colour for block in found],
            outlined=False,
            x0=[block.start_ms for block in found],
            width=[block.ms for block in found],
            y=[block.lane for block in found],
            height=0.75,
        )
        self.fit()

    def mark(self, step: int | None) -> None:
        own = [block for block in self.blocks if step is not None and block.step == step]
        self._band.setVisible(bool(own))
        if own:
            self._band.setRegion((own[0].start_ms, own[-1].start_ms + own[-1].ms))
            style_band(self._band)

    def fit(self) -> None:
        end_ms = max((block.start_ms + block.ms for block in self.blocks), default=0) or 1
        self.setLimits(xMin=0, xMax=end_ms)
        self.setRange(xRange=(0, end_ms), yRange=(-0.5, len(LANES) - 0.5), padding=0)

    def item_at(self, point: QPointF) -> int | None:
        distances = {
            index: max(block.start_ms - point.x(), point.x() - block.start_ms - block.ms)
            for index, block in enumerate(self.blocks)
            if block.lane == round(point.y())
        }
        reach = REACH_PIXELS * self.getViewBox().viewPixelSize()[0]
        near = [index for index, distance in distances.items() if distance <= reach]
        return min(near, key=distances.__getitem__, default=None)


class LatencyChart(Chart):
    """The latency of every run. Item 0 is the cold run, which is clamped to the top edge."""

    def __init__(self) -> None:
        super().__init__("Run, with profiling off", "ms")
        self._count = 0
        self._top_ms = 1.0
        self.setMouseEnabled(y=False)
        self.getAxis("bottom").setStyle(maxTickLevel=0)

    def draw(self, profile: Profile) -> None:
        times = profile.run_ms
        cold_ms = profile.first_run.launch_ms
        self._count = len(times)
        self._top_ms = 1.25 * max(*times, profile.latency_ms.median)
        self.explain = lambda run: (
            f"Run {run}: {duration(times[run - 1])}" if run else f"Cold run: {duration(cold_ms)}"
        )
        self.clear()
        self.addLine(y=profile.latency_ms.median, pen=pg.mkPen(theme.colours().muted, dash=[4, 4]))
        dots = {"symbol": "o", "symbolSize": 4, "symbolPen": None, "symbolBrush": BLUE}
        self.plot(range(1, len(times) + 1), times, pen=BLUE, **(dots if len(times) <= 300 else {}))
        cold = {"symbol": "t1", "symbolPen": None, "symbolBrush": VERMILION}
        self.plot([0], [min(cold_ms, self._top_ms)], **cold)
        self.fit()

    def fit(self) -> None:
        self.setXRange(0, self._count, padding=0.03)
        self.setYRange(0, 1.08 * self._top_ms, padding=0)

    def item_at(self, point: QPointF) -> int | None:
        return min(max(round(point.x()), 0), self._count)


class SustainedChart(Chart):
    """One quantity, such as the latency or the temperature, over a sustained run."""

    def __init__(self, field: str, unit: str, colour: str) -> None:
        super().__init__("Seconds", unit)
        self._field = field
        self._colour = colour
        self._points: list[tuple[float, float]] = []
        self.setMouseEnabled(y=False)
        self.explain = lambda n: f"{self._points[n][1]:,.4g} {unit} at {self._points[n][0]:.1f} s"

    def draw(self, profile: Profile) -> None:
        values = ((moment.seconds, getattr(moment, self._field)) for moment in profile.course)
        self._points = [(seconds, value) for seconds, value in values if value is not None]
        self.clear()
        self.setVisible(bool(self._points))
        if self._points:
            self.plot(*zip(*self._points, strict=True), pen=pg.mkPen(self._colour, width=2))
            self.fit()

    def fit(self) -> None:
        top = 1.2 * max(value for _, value in self._points)
        self.setRange(xRange=(0, self._points[-1][0]), yRange=(0, top), padding=0)

    def item_at(self, point: QPointF) -> int | None:
        distances = [abs(seconds - point.x()) for seconds, _ in self._points]
        return distances.index(min(distances)) if distances else None


class TimelineView(RunPanel):
    def __init__(self, session: Session) -> None:
        hint = "A run's kernels, copies and idle gaps appear here."
        super().__init__(session, "chart-timeline", hint)
        self.timeline = TimelineChart()
        self.latency = LatencyChart()
        self._kinds = Legend()
        self._marks = Legend()
        self.timeline.picked.connect(self._on_pick)
        self.timeline.restyled.connect(self.redraw)
        self.timeline.save_requested.connect(lambda: self.files.save_profile_chart("timeline"))
        self.sustained = [SustainedChart(*line) for line in palette.SUSTAINED_LINES]
        for chart in self.latency, *self.sustained:
            chart.save_requested.connect(lambda: self.files.save_profile_chart("latency"))
        left = column(self._kinds, self.timeline, spacing=0)
        right = column(self._marks, row(self.latency, *self.sustained), spacing=0)
        self.set_content(stacked([left, right], [1, 1]))

    def draw(self, run: Measurement) -> None:
        profile = run.profile
        self._kinds.set_colours(palette.legend(profile))
        self._marks.set_colours({
            f"cold run {duration(profile.first_run.launch_ms)}": VERMILION,
            f"median {duration(profile.latency_ms.median)}": BLUE,
        })  # fmt: skip
        self.timeline.draw(profile)
        self.timeline.explain = lambda index: _explain(run, self.timeline.blocks[index])
        for widget in self._marks, self.latency:
            widget.setVisible(not profile.course)
        for chart in self.latency, *self.sustained:
            chart.draw(profile)

    def mark(self, step: int | None) -> None:
        self.timeline.mark(step)

    def _on_pick(self, index: int) -> None:
        if (step := self.timeline.blocks[index].step) is not None:
            self.profiles.select_step(step)


def _explain(run: Measurement, block: Block) -> str:
    what = block.name if block.step is None else run.steps.explain(block.step)
    return f"{what}\nIn this run: {duration(block.ms)}, from {duration(block.start_ms)}"
