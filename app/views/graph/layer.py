"""The Layer panel: the selected layer's shapes, attributes, weights, kernel and feature map."""

from functools import partial

from PySide6.QtWidgets import QWidget

from app.session import Session
from app.widgets.basics import Panel, action, label, tool
from app.widgets.layouts import column, holder, row, scrolling, stacked
from app.widgets.table import SmallTable
from app.worker import Compute
from engine.reports import block_facts, layer_facts
from engine.tables import Column, Table

_EMPTY = "Nothing picked", "Click a layer or a block. A double click folds or unfolds a block."


class LayerView(QWidget):
    def __init__(self, session: Session, features: QWidget) -> None:
        super().__init__()
        self._session = session
        self._drawing = session.drawing
        self._features = features
        self.name = label("", "heading", wrap=True)
        self.problem = label("", "note", wrap=True)
        self.table = SmallTable()
        self.table.horizontalHeader().hide()
        self._kernel = action(self, "Kernel source", partial(session.notices.reveal, "Kernel"))
        self._edit = action(self, "Edit layers", self._open_editor)
        self._buttons = tool(self._kernel), tool(self._edit)
        top = row(self.name, *self._buttons)
        top.setStretch(0, 1)
        self.facts = Panel("cursor-default-click-outline", *_EMPTY)
        self.facts.set_content(
            scrolling(holder(column(top, self.problem, self.table, None, margin=8)))
        )
        self.setLayout(column(stacked([self.facts, features], [1, 1], "layer")))
        self._describing = session.workers.image_channel()
        self._describing.answered.connect(self._show_facts)
        self._drawing.picked_changed.connect(self._refresh)

    def _refresh(self) -> None:
        drawing = self._drawing
        model = self._session.models.model
        self._features.setVisible(drawing.is_of_model)
        self._describing.cancel()
        if not drawing.diagram or (drawing.layer is None and not drawing.block):
            return self.facts.show_empty(*_EMPTY)
        tree = drawing.diagram.tree
        problem = ""
        if drawing.block:
            self.name.setText(drawing.block.title)
            self._describing.send(Compute(partial(block_facts, tree, drawing.block)))
        elif drawing.layer is not None:
            graph = model.graph if model and drawing.is_of_model else None
            self.name.setText(tree.listing[drawing.layer].name)
            problem = tree.listing[drawing.layer].problem
            self._describing.send(
                Compute(partial(layer_facts, tree, drawing.layer, drawing.profile, graph))
            )
        self.problem.setText(f"It cannot run: {problem.rstrip('.')}.")
        self.problem.setVisible(bool(problem))
        self._buttons[0].setVisible(drawing.is_of_model and not drawing.block)
        self._buttons[1].setVisible(bool(drawing.refused and drawing.refused[0].suffix == ".toml"))

    def _show_facts(self, facts: dict[str, str]) -> None:
        self.facts.show_content()
        self.table.set_table(Table((Column(""), Column("")), list(facts.items())))

    def _open_editor(self) -> None:
        if refused := self._drawing.refused:
            self._session.editor.edit_file(refused[0])
