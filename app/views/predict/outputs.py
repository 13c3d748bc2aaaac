"""The Outputs page, which shows a raw output as a table, an image or a mask."""

from functools import partial
from typing import Any

import numpy as np
from PySide6.QtWidgets import QStackedWidget

from app.session import Session
from app.views.files import Files
from app.widgets.array_table import MAX_ROWS, ArrayTable
from app.widgets.basics import Panel, Picker, action, label, tool
from app.widgets.canvas import Canvas
from app.widgets.layouts import column, holder, row
from app.worker import Compute
from engine.graph import Array, show
from engine.vision import Drawing, draw_planes, planes_of

TABLE = "Table"
IMAGE = "Image"
MASK = "Mask over the image"


class OutputsView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("table-large", "")
        self._session = session
        self._viewer = session.viewer
        self._drawing = session.workers.image_channel()
        self._files = Files(self, session)
        self._masking = False
        self.output = Picker("Output")
        self.mode = Picker("Show as")
        self.channel = Picker("Channel")
        self.caption = label("", "muted", wrap=True)
        self.table = ArrayTable()
        self.canvas = Canvas()
        self._pages = QStackedWidget()
        self._pages.addWidget(self.table)
        self._pages.addWidget(self.canvas)
        copy = action(self, "Copy all values", self.table.copy_all, icon="content-copy")
        self.save = action(self, "Save as .npy…", self._save, icon="content-save-outline")
        self._display_controls = holder(row(self.mode, self.channel))
        top = row(self.output, tool(copy), tool(self.save), spacing=2)
        top.setStretch(0, 1)
        stack = column(
            column(top, self._display_controls, self.caption, margin=6), self._pages, spacing=0
        )
        self.set_content(stack)
        stack.setStretch(1, 1)
        self.setFocusProxy(self.output)
        for picker in self.output, self.mode, self.channel:
            picker.picked.connect(self._refresh)
        self.table.refused.connect(lambda text: session.notices.post("export", text, "warning"))
        self._drawing.answered.connect(self._show_drawing)
        self._viewer.answered.connect(self._refresh)
        session.active.obstacle_changed.connect(self._explain)
        self._refresh()

    def _explain(self) -> None:
        answer = self._viewer.answer
        if not self._session.active.variant:
            self.show_empty(*self._session.active.obstacle)
        elif not (answer and answer.outputs):
            self.show_empty(
                "No outputs", "The network's raw tensors appear here once an input has run."
            )

    def _refresh(self) -> None:
        answer = self._viewer.answer
        loaded = self._session.active.loaded
        self._drawing.cancel()
        if not (answer and answer.outputs and loaded):
            self._explain()
            return
        _offer_keeping_choice(
            self.output, {name: f"{name}  ({show(a.shape)})" for name, a in answer.outputs.items()}
        )
        array = answer.outputs[self.output.value]
        planes = planes_of(array, loaded.model)
        modes = [TABLE]
        if planes is not None:
            modes.append(IMAGE)
            if answer.size is not None:
                modes.append(MASK)
        _offer_keeping_choice(self.mode, {mode: mode for mode in modes})
        self._display_controls.setVisible(planes is not None)
        self.channel.setEnabled(self.mode.value != TABLE)
        if self._masking and self.mode.value != MASK:
            self._viewer.set_overlay(None)
        self._masking = self.mode.value == MASK
        self._pages.setCurrentWidget(self.canvas if self.mode.value == IMAGE else self.table)
        self.table.set_array(array)
        if planes is not None:
            _offer_keeping_choice(
                self.channel,
                {None: "All channels"} | {n: f"Channel {n}" for n in range(len(planes))},
            )
        if planes is not None and self.mode.value != TABLE:
            bgr = loaded.model.preprocessing.channels == "bgr"
            self._drawing.send(
                Compute(partial(draw_planes, planes, self.channel.value, self._masking, bgr))
            )
        else:
            cut = f" The table stops at {MAX_ROWS:,}." if self.table.is_cut else ""
            self.caption.setText(_summary(array) + cut)
        self.show_content()

    def _show_drawing(self, drawing: Drawing) -> None:
        self.caption.setText(drawing.caption)
        if self._masking:
            self._viewer.set_overlay(drawing.pixels)
        else:
            self.canvas.set_image([drawing.pixels])

    def _save(self) -> None:
        if answer := self._viewer.answer:
            array = answer.outputs[self.output.value]
            name = f"{answer.source.path.stem}-output"
            self._files.save_tensor(name, array)


def _offer_keeping_choice(picker: Picker, choices: dict[Any, str]) -> None:
    """Offer new choices, with the old one still picked if it is among them."""
    picker.offer(choices, picker.value if picker.value in choices else next(iter(choices)))


def _summary(array: Array) -> str:
    if not array.size:
        return "Empty."
    with np.errstate(all="ignore"):
        return f"Min {array.min():.4g} · mean {array.mean():.4g} · max {array.max():.4g}"
