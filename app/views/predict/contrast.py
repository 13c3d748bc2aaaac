"""The bar that names the variant shown beside the open one, and says how their answers differ."""

from PySide6.QtWidgets import QFrame

from app.session import Session
from app.state.inputs.gallery import Filter
from app.widgets.basics import ElidedLabel, button, label, set_role
from app.widgets.layouts import column, row
from engine.wording import counted

MAX_PHRASES = 6


class ContrastBar(QFrame):
    """The comparison controls, which appear once a variant is chosen under Optimize."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        contrast = session.contrast
        self._session = session
        self._contrast = contrast
        self.setProperty("role", "strip")
        self.other = ElidedLabel()
        close = button("Close", lambda: contrast.choose(None))
        self.find_button = button(
            "", self._search, hint="Run both on every image. No labels are needed."
        )
        self.text = label("", wrap=True)
        top = row(label("Compared with", "muted"), self.other, None, self.find_button, close)
        lines = column(top, self.text, spacing=2)
        self.setLayout(lines)
        lines.setContentsMargins(10, 3, 6, 3)
        for signal in (
            contrast.changed,
            contrast.batch.changed,
            session.batch.changed,
            session.viewer.selection_changed,
        ):
            signal.connect(self._refresh)
        self._refresh()

    def _search(self) -> None:
        contrast = self._contrast
        gallery = self._session.gallery
        if contrast.searching:
            self._session.batch.cancel()
            contrast.stop_searching()
        elif gallery.differences:
            gallery.narrow(Filter(differs=True))
        else:
            contrast.search()

    def _refresh(self) -> None:
        session = self._session
        contrast = self._contrast
        self.setVisible(contrast.measurement is not None)
        self.other.setText(contrast.measurement.title if contrast.measurement else "")
        phrases = contrast.phrases
        self.text.setText(self._describe_current_image(phrases))
        set_role(self.text, "warning" if phrases else "muted")
        self.find_button.setText(self._search_button_text())
        self.find_button.setEnabled(bool(session.gallery.entries and session.active.variant))

    def _describe_current_image(self, phrases: list[str] | None) -> str:
        if self._session.viewer.playing:
            return "Pause to see both answers."
        if not self._contrast.answer:
            return "Running the other variant…"
        if phrases is None:
            return "Their outputs are of different kinds, and cannot be compared."
        more = f", and {len(phrases) - MAX_PHRASES} more" if len(phrases) > MAX_PHRASES else ""
        return f"Now: {', '.join(phrases[:MAX_PHRASES])}{more}." if phrases else "They agree here."

    def _search_button_text(self) -> str:
        contrast = self._contrast
        session = self._session
        if contrast.searching:
            # Each of the two variants makes one pass over the images.
            passes = (
                contrast.batch.fraction_done + 1
                if contrast.batch.running
                else session.batch.fraction_done
            )
            return f"Stop at {passes / 2:.0%}"
        if contrast.compared is None:
            return "Find the images that differ"
        if not contrast.compared:
            return "None can be compared"
        return (
            f"{len(session.gallery.differences):,} of {counted(contrast.compared, 'image')} differ"
        )
