"""The base class of the panels that show the current variant's score."""

from functools import partial

from app.session import Session
from app.views.files import Files
from app.widgets.basics import Panel, action, literal
from engine.checking import Scored
from engine.vision import Score

_HINT = (
    "Choose a folder of class folders, or a COCO, YOLO or Pascal VOC data set. You can also drop "
    "its annotations on the window."
)
NOT_KEPT = "Only the score itself was kept from the earlier evaluation."
_MAX_SUBSET_BUTTONS = 5


class ScorePanel(Panel):
    """Draws the score, or says why there is none."""

    draws_stored_scores = False
    """Whether the panel can show a stored score, which lacks the results for each image."""

    def __init__(self, session: Session, icon: str) -> None:
        super().__init__(icon, "")
        self.session = session
        self.state = session.evaluating
        self._choose = action(self, "Choose a folder…", Files(self, session).open_dataset)
        self._start = action(self, "Evaluate", self.state.start)
        self._drawn: Scored | Score | None = None
        for signal in self.state.changed, session.active.obstacle_changed:
            signal.connect(self.refresh)

    def draw(self, scored: Scored) -> None:
        raise NotImplementedError

    def draw_stored(self, score: Score) -> None:
        raise NotImplementedError

    def on_visibility_changed(self) -> None:
        self.refresh()

    def refresh(self) -> None:
        if not self.watched:
            return
        shown: Scored | Score | None = self.state.scored
        if not shown and self.draws_stored_scores:
            shown = self.state.score
        if not shown:
            self._say_why_not()
        elif shown is not self._drawn:
            self.show_content()
            if isinstance(shown, Scored):
                self.draw(shown)
            else:
                self.draw_stored(shown)
        self._drawn = shown

    def forget_drawn(self) -> None:
        """Have the next `refresh` draw, even if the score is the same."""
        self._drawn = None

    def offer_evaluation(self) -> None:
        self.show_empty("Evaluate again to see this", NOT_KEPT, self._start)

    def _say_why_not(self) -> None:
        state = self.state
        folder = self.session.intake.folder
        if state.reading.busy:
            self.show_empty("Reading the data set…")
        elif state.refusal:
            names = state.subsets[:_MAX_SUBSET_BUTTONS]
            offers = (action(self, literal(n), partial(state.choose_subset, n)) for n in names)
            self.show_empty("Choose a subset", state.refusal, *offers)
        elif not state.dataset and folder:
            known = action(self, literal(f"Evaluate on {folder.name}"), partial(state.open, folder))
            self.show_empty("No data set", _HINT, known, self._choose)
        elif not state.dataset and self.session.models.is_demo:
            example = action(self, "Evaluate on generated shapes", state.open_example_set)
            self.show_empty("No data set", _HINT, example, self._choose)
        elif not state.dataset:
            self.show_empty("No data set", _HINT, self._choose)
        elif not self.session.active.variant:
            self.show_empty(*self.session.active.obstacle)
        elif state.running:
            self.show_empty("Evaluating…")
        elif state.failure:
            self.show_empty("It cannot be evaluated", state.failure, self._start)
        elif state.score:
            self.offer_evaluation()
        else:
            self.show_empty("This variant has no score here yet", "", self._start)
