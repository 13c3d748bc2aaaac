"""The frame of every panel that shows the current variant's score."""

from functools import partial

from app.session import Session
from app.views.files import Files
from app.widgets.basics import Panel, action, literal
from engine.analysis import Scored

_HINT = (
    "Choose a folder of class folders, or a COCO, YOLO or Pascal VOC data set. You can also drop "
    "its annotations on the window."
)


class ScorePanel(Panel):
    """It draws the score, or says why there is none."""

    def __init__(self, session: Session, icon: str) -> None:
        super().__init__(icon, "")
        self.session, self.state = session, session.evaluating
        self._choose = action(self, "Choose a folder…", Files(self, session).open_dataset)
        self._start = action(self, "Evaluate", self.state.start)
        self._drawn: Scored | None = None
        for signal in self.state.changed, session.active.obstacle_changed:
            signal.connect(self.refresh)

    def draw(self, scored: Scored) -> None:
        raise NotImplementedError

    def on_sight(self) -> None:
        self.refresh()

    def refresh(self) -> None:
        state = self.state
        if not self.watched:
            return
        if state.scored:
            self.show_content()
            if state.scored is not self._drawn:
                self.draw(state.scored)
        elif state.reading.busy:
            self.show_empty("Reading the data set…")
        elif not state.dataset:
            folder = self.session.intake.folder
            known = (
                [action(self, literal(f"Evaluate on {folder.name}"), partial(state.open, folder))]
                if folder
                else []
            )
            self.show_empty("No data set", _HINT, *known, self._choose)
        elif not self.session.active.variant:
            self.show_empty(*self.session.active.obstacle)
        elif state.running:
            self.show_empty("Evaluating…")
        elif state.failure:
            self.show_empty("It cannot be evaluated", state.failure, self._start)
        else:
            self.show_empty("This variant has no score here yet", "", self._start)
        self._drawn = state.scored
