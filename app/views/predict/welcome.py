"""The next steps, the drop target and the examples, until the user opens an image."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton, QScrollArea, QSizePolicy, QWidget

from app.session import Session
from app.views.files import Files
from app.widgets.basics import Glyph, button, label, named, native_keys
from app.widgets.layouts import column, holder, row
from engine.examples import EXAMPLE_SET_IMAGES, EXAMPLES, Example


class Welcome(QScrollArea):
    def __init__(self, session: Session) -> None:
        super().__init__(widgetResizable=True)
        self._session = session
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setProperty("role", "aside")
        self.cards = {name: _Card(each) for name, each in EXAMPLES.items() if not each.bin_floats}
        self.next_steps = _next_steps(session)
        for name, card in self.cards.items():
            card.clicked.connect(partial(self._open, name))
        examples = column(*self.cards.values(), spacing=0)
        parts = (
            self.next_steps,
            _drop_zone(Files(self, session)),
            label("Or try an example", "muted"),
            examples,
            None,
        )
        self.setWidget(holder(column(*parts, margin=8, spacing=6)))
        session.models.changed.connect(self._refresh)
        session.gallery.changed.connect(self._refresh)
        self._refresh()

    def _open(self, name: str, checked: bool = False) -> None:
        self._session.models.open(name)
        self._refresh()

    def _refresh(self) -> None:
        self.setVisible(self._session.gallery.only_samples)
        self.next_steps.setVisible(self._session.models.is_demo)
        variant = self._session.models.variant
        for name, card in self.cards.items():
            card.setChecked(variant is not None and variant.source == name)
            example = EXAMPLES[name]
            obstacle = f" ({example.obstacle})" if example.obstacle else ""
            card.about.setText(example.description + obstacle)


def _next_steps(session: Session) -> QWidget:
    images = f"{EXAMPLE_SET_IMAGES} generated, labelled images"
    evaluate = button(
        "Check its accuracy",
        session.evaluating.open_example_set,
        icon="bullseye-arrow",
        hint=f"Score it on {images}.",
    )
    optimize = button(
        "Make it faster",
        partial(session.notices.reveal, "Goal"),
        icon="rocket-launch-outline",
        hint=f"Search for a faster variant, on {images}.",
    )
    return holder(column(label("Next", "muted"), evaluate, optimize, spacing=4))


def _drop_zone(files: Files) -> QPushButton:
    zone = named(QPushButton(), "Open files", f"Or click to open them ({native_keys('Ctrl+O')})")
    zone.setProperty("role", "drop")
    words = (
        label("Drop files anywhere", "heading"),
        label("Photos, folders, videos,\nmodels, weights, labels", "muted"),
    )
    glyph = Glyph("tray-arrow-down", "accent", 26)
    line = row(None, glyph, column(*words, spacing=1), None, margin=6, spacing=8)
    zone.setLayout(line)
    zone.setMinimumHeight(line.sizeHint().height())
    zone.clicked.connect(files.open_anything)
    return zone


class _Card(QPushButton):
    def __init__(self, example: Example) -> None:
        super().__init__()
        named(self, example.title, example.description).setCheckable(True)
        self.setProperty("role", "card")
        self.about = label("", "muted", wrap=True)
        self.about.setTextInteractionFlags(Qt.TextInteractionFlag.NoTextInteraction)
        lines = column(label(example.title, "heading"), self.about, spacing=0)
        self.setLayout(lines)
        lines.setContentsMargins(8, 4, 8, 4)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
