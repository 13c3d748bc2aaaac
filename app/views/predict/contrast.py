"""The bar that picks an earlier variant to compare with, and says how the answers differ."""

from PySide6.QtWidgets import QFrame

from app.session import Session
from app.state.inputs.gallery import Filter
from app.widgets.basics import Picker, button, label, set_role
from app.widgets.layouts import column, row
from engine.wording import counted

MOST_PHRASES = 6


class ContrastBar(QFrame):
    """It appears once a second variant has been tried."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._contrast = session, (contrast := session.contrast)
        self.setProperty("role", "strip")
        self.choice = Picker("Compare with", "Show an earlier variant's answer beside this one's.")
        self.find_button = button(
            "", self._search, hint="Run both on every image. No labels are needed."
        )
        self.text = label("", wrap=True)
        top = row(label("Compare with", "muted"), self.choice, None, self.find_button)
        self.setLayout(lines := column(top, self.text, spacing=2))
        lines.setContentsMargins(10, 3, 6, 3)
        self.choice.picked.connect(contrast.choose)
        for signal in (
            contrast.changed,
            contrast.batch.changed,
            session.batch.changed,
            session.profiles.changed,
            session.viewer.selection_changed,
        ):
            signal.connect(self._refresh)
        self._refresh()

    def _search(self) -> None:
        contrast, gallery = self._contrast, self._session.gallery
        if contrast.searching:
            self._session.batch.cancel()
            contrast.stop_searching()
        elif gallery.differences:
            gallery.narrow(Filter(differs=True))
        else:
            contrast.search()

    def _refresh(self) -> None:
        session, contrast = self._session, self._contrast
        own = contrast.run and contrast.run.variant_key
        others = [r for r in session.profiles.variants if r.variant_key != own]
        runs = [contrast.run, *others] if contrast.run else others
        self.setVisible(bool(runs))
        if not self.choice.view().isVisible():
            self.choice.offer({None: "nothing"} | {run: run.title for run in runs}, contrast.run)
        for part in self.text, self.find_button:
            part.setVisible(contrast.run is not None)
        phrases = contrast.phrases
        self.text.setText(self._here(phrases))
        set_role(self.text, "warning" if phrases else "muted")
        self.find_button.setText(self._everywhere())
        self.find_button.setEnabled(bool(session.gallery.entries and session.active.variant))

    def _here(self, phrases: list[str] | None) -> str:
        if self._session.viewer.playing:
            return "Pause to see both answers."
        if not self._contrast.answer:
            return "Running the other variant…"
        if phrases is None:
            return "Their outputs are of different kinds, and cannot be compared."
        more = f", and {len(phrases) - MOST_PHRASES} more" * (len(phrases) > MOST_PHRASES)
        return f"Now: {', '.join(phrases[:MOST_PHRASES])}{more}." if phrases else "They agree here."

    def _everywhere(self) -> str:
        contrast, session = self._contrast, self._session
        if contrast.searching:
            share = contrast.batch.share + 1 if contrast.batch.running else session.batch.share
            return f"Stop at {share / 2:.0%}"
        if contrast.compared is None:
            return "Find the images that differ"
        if not contrast.compared:
            return "None can be compared"
        return (
            f"{len(session.gallery.differences):,} of {counted(contrast.compared, 'image')} differ"
        )
