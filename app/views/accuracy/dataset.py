"""The top of the Accuracy workspace: the data set, the progress, the score, and what it scored."""

from time import monotonic

from PySide6.QtWidgets import QFrame, QGridLayout, QProgressBar

from app.session import Session
from app.views.files import Files
from app.widgets.basics import ElidedLabel, Picker, action, button, label, tip, tool
from app.widgets.layouts import clear, column, holder, row
from app.widgets.results import ResultCard
from engine.figures import KeyFigure
from engine.reports import error_sentences, scope_facts, score_figures
from engine.vision import Score
from engine.wording import counted, time_left

MAX_PROBLEMS = 20
"""The tooltip names this many of the images and labels that are left out."""
_PROBLEMS_SHOWN = 2
_BAR_STEPS = 1000


class DatasetBar(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._state = state = session.evaluating
        files = Files(self, session)
        self.name = ElidedLabel()
        self.subset = Picker("Subset", "The subset to score", letters=12)
        self.subset.setPlaceholderText("Choose a subset")
        self.subset.picked.connect(state.choose_subset)
        self.start = action(
            self, "Evaluate", state.start, icon="play-outline", hint="Score this variant"
        )
        choices = (
            action(self, "Choose a folder…", files.open_dataset, icon="folder-outline"),
            action(self, "Choose annotations…", files.open_annotations, icon="file-outline"),
        )
        self._bar = QProgressBar(textVisible=False, maximum=_BAR_STEPS)
        self._bar.setFixedWidth(180)
        self._time_left = label("", "muted")
        self._started_at = 0.0
        self._work = holder(row(self._bar, self._time_left, button("Cancel", state.cancel)))
        self.facts: dict[str, ElidedLabel] = {}
        """The labels that say what was scored, by their headings."""
        self._grid = QGridLayout()
        self._grid.setVerticalSpacing(1)
        self._grid.setHorizontalSpacing(10)
        self._grid.setColumnStretch(3, 1)
        self._see = button("See the mistakes", session.review.reveal_main_finding)
        self.card = ResultCard(self._see, extra=holder(self._grid))
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._shown: Score | None = None
        top = row(
            tool(self.start, text=True),
            self.subset,
            self.name,
            self._work,
            None,
            *(tool(choice, text=True) for choice in choices),
        )
        page = column(top, self.card, spacing=2)
        page.setContentsMargins(10, 5, 10, 6)
        self.setLayout(page)
        state.changed.connect(self._refresh)
        state.progressed.connect(self._show_progress)
        self._show_score(None)
        self._refresh()

    def _show_progress(self) -> None:
        done = self._state.fraction_done
        self._bar.setValue(round(_BAR_STEPS * done))
        if done:
            elapsed = monotonic() - self._started_at
            self._time_left.setText(time_left(elapsed * (1 / done - 1)))
        else:
            self._started_at = monotonic()
            self._time_left.clear()

    def _refresh(self) -> None:
        state = self._state
        dataset = state.dataset
        if dataset:
            images = counted(len(dataset.items), "image")
            classes = counted(len(dataset.classes), "class", "classes")
            self.name.setText(f"{dataset.name}: {images}, {classes}")
        else:
            self.name.setText("" if state.subsets else "No data set")
        self.subset.offer(state.subsets, dataset.scope.subset if dataset else None)
        self.subset.setVisible(len(state.subsets) > 1 or bool(state.refusal))
        self.start.setEnabled(dataset is not None and not state.running)
        self._work.setVisible(state.running)
        self._show_progress()
        self._see.setVisible(bool(state.scored and state.scored.mistakes))
        score = state.score
        if score is not self._shown:
            self._show_score(score)

    def _show_score(self, score: Score | None) -> None:
        self._shown = score
        self.card.setVisible(score is not None)
        self._show_facts(scope_facts(score) if score else {})
        if not score:
            return
        figures = score_figures(score)
        if score.problem_count:
            figures.append(KeyFigure(f"{score.problem_count:,}", "left out", status="warning"))
        if score.unmatched:
            count = len(score.unmatched)
            caption = "class unmatched" if count == 1 else "classes unmatched"
            figures.append(KeyFigure(f"{count:,}", caption, status="warning"))
        analysis = score.analysis
        conclusions = error_sentences(analysis) if analysis else []
        sentence, *details = [*score.warnings, *conclusions] or [""]
        is_warning = bool(score.warnings or (analysis and analysis.weak_slices))
        details += score.notes
        details += [f"Left out: {problem}" for problem in score.problems[:_PROBLEMS_SHOWN]]
        self.card.set_result(figures, sentence, "warning" if is_warning else "", details)
        self.card.details.setToolTip(tip("\n".join(score.problems[:MAX_PROBLEMS])))

    def _show_facts(self, facts: dict[str, str]) -> None:
        """Show the short facts on the left, and on the right the paths, which need the room."""
        clear(self._grid)
        self.facts = {}
        left = [heading for heading in facts if heading == "Subset" or heading.endswith("count")]
        right = [heading for heading in facts if heading not in left]
        for first_column, headings in (0, left), (2, right):
            for line, heading in enumerate(headings):
                self.facts[heading] = value = ElidedLabel()
                value.setText(facts[heading])
                self._grid.addWidget(label(heading, "muted"), line, first_column)
                self._grid.addWidget(value, line, first_column + 1)
