"""The middle of the window: the input on screen with its boxes."""

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QCheckBox

from app.session import Session
from app.state.viewer import halvings
from app.views.predict.video import VideoBar
from app.widgets.basics import ElidedLabel, Panel, action, label, tip, tool
from app.widgets.canvas import Canvas
from app.widgets.layouts import column, frame, row

_EMPTY = "No image", "Drop pictures, a folder or a video anywhere, or paste a picture."


class ImageView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("image-outline", *_EMPTY)
        self._viewer = viewer = session.viewer
        self.canvas = canvas = Canvas()
        self.video = VideoBar(session)
        self.name, self._size, self._zoom = ElidedLabel(), label("", "muted"), label("", "muted")
        keys = QKeySequence.StandardKey
        self.zoom_actions = [
            action(
                self,
                "Zoom &out",
                lambda: canvas.zoom_by(1 / 1.5),
                icon="magnify-minus-outline",
                keys=keys.ZoomOut,
            ),
            action(
                self,
                "Zoom &in",
                lambda: canvas.zoom_by(1.5),
                icon="magnify-plus-outline",
                keys=keys.ZoomIn,
            ),
            action(self, "&Fit to window", canvas.fit, icon="fit-to-screen-outline", keys="Ctrl+0"),
            action(
                self,
                "&Actual size",
                canvas.actual_size,
                icon="numeric-1-box-outline",
                keys="Ctrl+1",
            ),
        ]
        self.zoom_actions[1].setShortcuts([QKeySequence(keys.ZoomIn), QKeySequence("Ctrl+=")])
        self.original = QCheckBox("Original")
        self.original.hide()
        buttons = row(*map(tool, self.zoom_actions), spacing=0)
        line = row(self.name, self._size, None, self.original, self._zoom, buttons, spacing=10)
        line.setContentsMargins(10, 1, 4, 1)
        self.set_content(stack := column(canvas, self.video, frame(line, "strip"), spacing=0))
        stack.setStretch(0, 1)
        self.setFocusProxy(canvas)
        canvas.box_picked.connect(viewer.pick)
        canvas.stepped.connect(session.gallery.step)
        canvas.zoomed.connect(self._show_zoom)
        viewer.changed.connect(self._show_picture)
        viewer.answered.connect(self._show_filtered)
        self.original.toggled.connect(self._show_filtered)
        viewer.findings_changed.connect(self._show_findings)
        viewer.picked_changed.connect(self._show_findings)
        viewer.overlay_changed.connect(self._show_overlay)

    def _show_picture(self) -> None:
        still = self._viewer.still
        self.canvas.set_picture(still.levels if still else ())
        if not still:
            self.show_empty(*_EMPTY)
        elif still.error:
            self.show_empty("This file cannot be read", still.error)
        elif not still.levels:
            hint = (
                "A tensor goes to the network as it is. Results and Outputs show what comes back."
            )
            self.show_empty(still.source.path.name, hint)
        else:
            self.name.setText(still.source.path.name)
            self._size.setText("{1} \N{MULTIPLICATION SIGN} {0}".format(*still.levels[0].shape))
            self._size.setToolTip(tip(str(still.source.path)))
            self.show_content()

    def _show_filtered(self) -> None:
        """An image filter's output takes the picture's place for as long as it is the answer."""
        answer = self._viewer.answer
        picture = (
            answer.prediction.pictures().get("filtered") if answer and answer.prediction else None
        )
        if picture is not None and not self.original.isChecked():
            self.canvas.set_picture(halvings(picture))
        elif not self.original.isHidden():
            self._show_picture()
        self.original.setVisible(picture is not None)

    def _show_findings(self) -> None:
        answer = self._viewer.answer
        figures = (
            answer.prediction.figures(self._viewer.findings) if answer and answer.prediction else []
        )
        self.canvas.set_figures(figures, self._viewer.picked)

    def _show_overlay(self) -> None:
        answer = self._viewer.answer
        if answer and answer.sample and answer.sample.placement:
            self.canvas.set_overlay(self._viewer.overlay, answer.sample.placement.input_box)
        else:
            self.canvas.set_overlay(None)

    def _show_zoom(self) -> None:
        self._zoom.setText(f"{self.canvas.zoom * self.devicePixelRatio():.0%}")
