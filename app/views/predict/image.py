"""The current input with its prediction, and optionally another variant's prediction beside it."""

from app.session import Session
from app.views.predict.contrast import ContrastBar
from app.views.predict.live import LiveBar
from app.views.predict.timeline import VideoTimeline
from app.views.predict.video import VideoBar
from app.widgets.basics import ElidedLabel, Panel, Slider, action, label, switch, tip, tool
from app.widgets.canvas import Canvas
from app.widgets.layouts import column, frame, holder, row
from app.widgets.zoom import zoom_buttons
from engine.vision import OPACITY, Grid, title_with_legend
from engine.wording import counted

_EMPTY = "No image", "Drop images, a folder or a video anywhere, or paste an image."


class ImageView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("image-outline", *_EMPTY)
        viewer = session.viewer
        self._session = session
        self._viewer = viewer
        self.canvas = canvas = Canvas()
        self.other = Canvas()
        self.video = VideoBar(session)
        self.timeline = VideoTimeline(session)
        self.video_actions = [self.video.play, self.timeline.count, *self.timeline.steps]
        self.live = LiveBar(session)
        self.contrast = ContrastBar(session)
        self.name = ElidedLabel()
        self._size = label("", "muted")
        self._zoom = label("", "muted")
        self.other_title = label("", wrap=True)
        self._own_title = label("", wrap=True)
        self.labels = switch(
            action(self, "&Labels", self._show_labels, icon="label-outline", keys="Ctrl+K",
                   hint="Show the boxes' labels"),
            session.settings.get("labels", True),
        )  # fmt: skip
        self.grid = switch(
            action(self, "Tile &grid", self._show_grid, icon="grid", keys="Ctrl+G",
                   hint="Show the tiles"),
            session.settings.get("grid", True),
        )  # fmt: skip
        self._grid_button = tool(self.grid)
        self._stop = action(self, "Stop", session.live.leave)
        self.opacity = Slider("Opacity", 0, 100)
        self.divide = Slider("Before and after", 0, 100)
        self._translucent = holder(row(label("Opacity", "muted"), self.opacity))
        self._before_after = holder(
            row(label("Before", "muted"), self.divide, label("After", "muted"))
        )
        for slider in self.opacity, self.divide:
            slider.setFixedWidth(90)
        line = row(
            self.name,
            self._size,
            None,
            self._translucent,
            self._before_after,
            self._grid_button,
            tool(self.labels),
            self._zoom,
            zoom_buttons(self, canvas),
            spacing=8,
        )
        line.setContentsMargins(10, 1, 4, 1)
        titles = row(self.other_title, self._own_title, margin=6, spacing=14)
        self._titles = holder(titles)
        pair = row(self.other, canvas, spacing=1)
        for halves in titles, pair:
            halves.setStretch(0, 1)
            halves.setStretch(1, 1)
        bars = self.video, self.timeline, self.live, self.contrast, frame(line, "strip")
        stack = column(self._titles, pair, *bars, spacing=0)
        self.set_content(stack)
        stack.setStretch(1, 1)
        self.setFocusProxy(canvas)
        canvas.box_picked.connect(viewer.pick)
        for each, twin in (canvas, self.other), (self.other, canvas):
            each.stepped.connect(session.gallery.step)
            each.moved.connect(twin.follow)
            each.divided.connect(lambda fraction: self.divide.setValue(round(100 * fraction)))
        canvas.zoomed.connect(self._show_zoom)
        viewer.changed.connect(self._show_image)
        self.opacity.setValue(session.settings.get("opacity", round(100 * OPACITY)))
        self.divide.setValue(50)
        for slider in self.opacity, self.divide:
            slider.valueChanged.connect(self._show_sliders)
        viewer.findings_changed.connect(self._show_findings)
        session.explainer.changed.connect(self._show_heat)
        viewer.picked_changed.connect(lambda: canvas.pick(viewer.picked))
        viewer.overlay_changed.connect(self._show_overlay)
        for signal in session.contrast.changed, viewer.selection_changed:
            signal.connect(self._show_other)
        session.live.opened.connect(self._show_image)
        for signal in viewer.changed, session.models.changed:
            signal.connect(self._show_grid)
        self._show_grid()
        self._show_labels()
        self._show_sliders()
        self._show_findings()
        self._show_other()

    def _show_image(self) -> None:
        still = self._viewer.still
        feed = self._session.live.feed
        self.canvas.set_image(still.levels if still else ())
        if feed and not (still and still.source.kind == "live"):
            self.show_empty(f"Connecting to {feed.name}…", "", self._stop)
        elif not still:
            self.show_empty(*_EMPTY)
        elif still.error:
            self.show_empty("This file cannot be read", still.error)
        elif not still.levels:
            hint = (
                "A tensor goes to the network as it is. Results and Outputs show what comes back."
            )
            self.show_empty(still.source.path.name, hint)
        else:
            self.name.setText(feed.name if feed else still.source.path.name)
            self._size.setToolTip(tip(still.source.file))
            self.show_content()

    def _show_grid(self) -> None:
        """Show the image's size and its tiles."""
        model = self._session.models.model
        image = self._viewer.image
        size = None if image is None else (image.shape[1], image.shape[0])
        grid = Grid.of(model, size) if model and size else None
        text = "{} \N{MULTIPLICATION SIGN} {}".format(*size) if size else ""
        if model and model.tile:
            text += f" · {counted(len(grid), 'tile')}" if grid else " · fits into one tile"
        self._size.setText(text)
        self._grid_button.setVisible(grid is not None)
        self.grid.setEnabled(grid is not None)
        self._session.settings.set("grid", self.grid.isChecked())
        self.canvas.set_grid(grid if self.grid.isChecked() else None)

    def _show_sliders(self) -> None:
        self._session.settings.set("opacity", self.opacity.value())
        for canvas in self.canvas, self.other:
            canvas.set_opacity(self.opacity.value() / 100)
            canvas.set_divide(self.divide.value() / 100)

    def _show_findings(self) -> None:
        self._heat = self._session.explainer.found
        figures = [*self._session.explainer.figures, *self._viewer.figures]
        self.canvas.set_figures(figures, self._viewer.picked)
        self._own_title.setText(title_with_legend("Now", self._viewer.figures))
        self._translucent.setVisible(self.canvas.painting.translucent)
        self._before_after.setVisible(self.canvas.painting.has_output_image)

    def _show_heat(self) -> None:
        if self._session.explainer.found is not self._heat:
            self._show_findings()

    def _show_other(self) -> None:
        contrast = self._session.contrast
        still = self._viewer.still
        shown = contrast.measurement is not None and not self._viewer.playing
        for part in self.other, self._titles:
            part.setVisible(shown)
        if shown and contrast.measurement:
            answer = contrast.answer
            figures = []
            if answer and answer.prediction:
                figures = answer.prediction.figures(answer.findings(self._viewer.selection))
            self.other.set_image(still.levels if still else ())
            self.other.set_figures(figures, None)
            self.other_title.setText(title_with_legend(contrast.measurement.title, figures))

    def _show_labels(self) -> None:
        shown = self.labels.isChecked()
        self._session.settings.set("labels", shown)
        for canvas in self.canvas, self.other:
            canvas.show_captions(shown)

    def _show_overlay(self) -> None:
        answer = self._viewer.answer
        if answer and answer.sample and answer.sample.placement:
            self.canvas.set_overlay(self._viewer.overlay, answer.sample.placement.input_box)
        else:
            self.canvas.set_overlay(None)

    def _show_zoom(self) -> None:
        self._zoom.setText(f"{self.canvas.zoom * self.devicePixelRatio():.0%}")
