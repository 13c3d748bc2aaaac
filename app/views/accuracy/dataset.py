"""The top of Accuracy: the data set, the progress, and the score in words."""

from time import monotonic

from PySide6.QtWidgets import QFrame, QProgressBar

from app.session import Session
from app.views.files import Files
from app.widgets.basics import ElidedLabel, action, button, label, tip, tool
from app.widgets.layouts import column, holder, row
from engine.analysis import score_sentences
from engine.wording import counted, time_left

MOST_PROBLEMS = 20


class DatasetBar(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._state = session, (state := session.evaluating)
        files = Files(self, session)
        self.name, self._bar = ElidedLabel(), QProgressBar(textVisible=False, maximum=1000)
        self._bar.setFixedWidth(180)
        self.start = action(
            self, "Evaluate", state.start, icon="play-outline", hint="Score this variant"
        )
        choices = (
            action(self, "Choose a folder…", files.open_dataset, icon="folder-outline"),
            action(self, "Choose annotations…", files.open_annotations, icon="file-outline"),
        )
        self._left, self._since = label("", "muted"), 0.0
        self._work = holder(row(self._bar, self._left, button("Cancel", state.cancel)))
        self.text, self.warnings = label(wrap=True), label("", "note", wrap=True)
        top = row(
            tool(self.start, text=True),
            self.name,
            self._work,
            None,
            *(tool(c, text=True) for c in choices),
        )
        self.setLayout(page := column(top, self.text, self.warnings, spacing=4))
        page.setContentsMargins(10, 5, 10, 6)
        state.changed.connect(self._refresh)
        state.progressed.connect(self._show_progress)
        self._refresh()

    def _show_progress(self) -> None:
        share, now = self._state.share, monotonic()
        self._since = self._since if share else now
        self._bar.setValue(round(1000 * share))
        self._left.setText(time_left((now - self._since) * (1 / share - 1)) if share else "")

    def _refresh(self) -> None:
        state, dataset = self._state, self._state.dataset
        score = state.scored.score if state.scored else None
        self.name.setText(
            f"{dataset.name}: {counted(len(dataset.items), 'picture')}, "
            f"{counted(len(dataset.classes), 'class', 'classes')}"
            if dataset
            else "No data set"
        )
        self.start.setEnabled(dataset is not None and not state.running)
        self._work.setVisible(state.running)
        self._show_progress()
        self.text.setText(" ".join(score_sentences(score)) if score else "")
        self.text.setVisible(score is not None)
        named = [f"Left out: {problem}" for problem in score.problems] if score else []
        self.text.setToolTip(tip("\n".join(named[:MOST_PROBLEMS])))
        self.warnings.setText("\n".join([*score.warnings, *named[:2]]) if score else "")
        self.warnings.setVisible(bool(self.warnings.text()))
