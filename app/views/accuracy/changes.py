"""The Changes panel: the open variant's score against another's, by class and by image."""

from pathlib import Path

from app.session import Session
from app.views.accuracy.panel import ScorePanel
from app.widgets.basics import Panel, Picker, label
from app.widgets.layouts import column, holder, row, side_by_side
from app.widgets.results import ResultCard
from app.widgets.table import TableView
from app.widgets.tiles import Tile, TileGrid
from engine.checking import Scored
from engine.reports import ImageChange, ScoreChanges, changes_between
from engine.variants import Measurement
from engine.vision import Score
from engine.wording import counted

_HINT = "Evaluate another precision, size, preprocessing or model on the same data set."


class ChangesView(ScorePanel):
    draws_stored_scores = True

    def __init__(self, session: Session) -> None:
        super().__init__(session, "compare-horizontal")
        self.changes: ScoreChanges | None = None
        self._images: list[ImageChange] = []
        self._others: dict[str, Measurement] = {}
        self.other = Picker("Before", "The variant to compare the open one with", letters=24)
        self.card = ResultCard(holder(row(label("Before", "muted"), self.other)))
        self.table = TableView()
        self.grid = TileGrid("Lost and gained images", self._tile_at)
        self._listing = Panel("equal", "")
        self._listing.set_content(self.grid)
        below = side_by_side([self.table, self._listing], [2, 3], "changes")
        page = column(row(self.card, margin=8), below, spacing=0)
        page.setStretch(1, 1)
        self.set_content(page)
        self.other.picked.connect(self.refresh)
        self.grid.opened.connect(lambda index: session.predict_on(self._path_of(index)))
        session.review.image_thumbnails.arrived.connect(self.grid.viewport().update)

    def refresh(self) -> None:
        self.forget_drawn()  # The other variants may have changed, though this one has not.
        super().refresh()

    def draw(self, scored: Scored) -> None:
        self.draw_stored(scored.score)

    def draw_stored(self, score: Score) -> None:
        self._others = {
            each.id: each
            for each in self.state.measurements
            if not self.session.active.is_at(each.variant)
            and each.profile.score
            and score.pairs_with(each.profile.score)
        }
        chosen = self.other.value if self.other.value in self._others else None
        chosen = chosen or next(iter(self._others), None)
        self.other.offer({key: each.title for key, each in self._others.items()}, chosen)
        before = self._others[chosen].profile.score if chosen else None
        if self.changes and self.changes.before is before and self.changes.after is score:
            return
        self.changes = changes = changes_between(before, score)
        self._images = [*changes.lost, *changes.gained] if changes else []
        self.grid.set_names([each.image for each in self._images])
        if not changes:
            self.show_empty("Nothing to compare with yet", _HINT)
            return
        self.card.set_result(changes.figures(), changes.verdict(), changes.status)
        self.table.set_table(changes.classes_table())
        if self._images:
            self._listing.show_content()
        elif changes.images is None:
            self._listing.show_empty("The images are not known", changes.images_sentence())
        else:
            self._listing.show_empty("No image has more or fewer mistakes")

    def _path_of(self, index: int) -> Path:
        scope = self.changes.after.scope if self.changes else None
        return Path(scope.folder if scope else "", self._images[index].image)

    def _tile_at(self, index: int) -> Tile:
        image, before, after = self._images[index]
        outcome = "\N{DOWNWARDS ARROW} Lost" if after > before else "\N{UPWARDS ARROW} Gained"
        title = f"{outcome}: {before} \N{RIGHTWARDS ARROW} {after}"
        hint = (
            f"{image} had {counted(before, 'mistake')}, and now has {after}.\n"
            "A double click opens it in Predict."
        )
        pixels = self.session.review.image_thumbnails.get(self._path_of(index))
        return Tile(pixels, title, image, hint)
