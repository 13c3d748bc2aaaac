"""The dialog in which the user reads a model's custom kernels before allowing them to run."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from app.state.variant.trust import Trust
from app.widgets.basics import button, code_box
from app.widgets.layouts import column, row
from engine.graph import Custom
from engine.model import Model


def review_kernels(parent: QWidget, trust: Trust, model: Model) -> None:
    """Show the code that would be built. It may differ from the file, if that has changed."""
    box = QDialog(parent)
    box.setWindowTitle(f"The kernels of {model.name}")
    ops = (op for stage in model.stages for op in stage.graph.custom.values())
    listings = dict.fromkeys(map(_listing, ops))
    answers = row(None, button("Not now", box.reject), button("Run it", box.accept))
    box.setLayout(column(code_box("Source", "\n\n".join(listings)), answers, margin=12))
    box.accepted.connect(lambda: trust.allow(model))
    box.rejected.connect(trust.ask)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.resize(860, 480)
    box.open()


def _listing(op: Custom) -> str:
    text = f"// A binary of {len(op.code):,} bytes." if op.binary else op.code.decode()
    return f"// {op.file}\n\n{text}"
