"""The Mistakes panel: a grid of thumbnails with its filters, and the picked mistake beside it."""

from collections import Counter
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QPushButton, QSizePolicy

from app.session import Session
from app.state.accuracy.review import SUSPECTS, WHOLE_IMAGES
from app.views.accuracy.mistake import MistakeView
from app.views.accuracy.panel import ScorePanel
from app.views.files import Files
from app.widgets.basics import Panel, Picker, action, button, literal, tip, tool
from app.widgets.layouts import column, row, side_by_side
from app.widgets.tiles import Tile, TileGrid
from engine.checking import Scored
from engine.vision import METRICS, Analysis

_SUSPECT_ICON = "tag-remove-outline"
_HINTS = {
    "": "Every mistake, the most confident first.",
    "missed": "A true object or class that the model did not find.",
    "false alarm": "An answer where the labels have nothing like it.",
    "wrong class": "The right place, but another class.",
    "poorly placed": "The right class, but too far from the true place.",
    "duplicate": "A second box on an object that was found already.",
    SUSPECTS: "The model contradicts the label with confidence, so check the label.",
    WHOLE_IMAGES: "Each image once, the worst first.",
}
_MAX_NAME_LETTERS = 40


class MistakesView(ScorePanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, "image-remove-outline")
        self._review = review = session.review
        self.kinds: dict[str, QPushButton] = {}
        self._kinds_row = row(spacing=4)
        self.classes = Picker("Class", "List only the mistakes that concern one class", letters=10)
        self.classes.picked.connect(lambda name: self._narrow(label=name))
        self.scope = button("", partial(self._narrow, slice=None, cell=None), icon="close")
        self.scope.setToolTip(tip("List the mistakes of all images again."))
        save = action(
            self,
            "Save…",
            Files(self, session).save_mistakes,
            icon="content-save-outline",
            hint="Save the listed images, with their mistakes drawn on them",
        )
        self.grid = TileGrid("Mistakes", self._tile_at)
        self.detail = MistakeView(session)
        self._listing = Panel("check-circle-outline", "")
        self._listing.set_content(self.grid)
        filters = row(self.classes, self.scope, None, tool(save, text=True), margin=4)
        left = column(filters, self._listing, spacing=0)
        top = row(self._kinds_row, None, margin=6)
        page = column(top, side_by_side([left, self.detail], [58, 42], "mistakes"), spacing=0)
        page.setStretch(1, 1)
        self.set_content(page)
        self.setFocusProxy(self.grid)
        self.grid.picked.connect(lambda index: review.choose(review.mistakes[index]))
        self.grid.opened.connect(lambda index: session.predict_on(review.mistakes[index].path))
        review.thumbnails.arrived.connect(self.grid.viewport().update)
        review.listed.connect(self._list)

    def draw(self, scored: Scored) -> None:
        self._list()

    def _narrow(self, **fields: object) -> None:
        self._review.narrow(replace(self._review.filter, **fields))  # type: ignore[arg-type]

    def _list(self) -> None:
        if not self.watched:  # Many thousands take a while, so they wait until they can be seen.
            self.forget_drawn()
            return
        review = self._review
        wanted = review.filter
        self.grid.set_names([each.summary for each in review.mistakes])
        if review.mistakes:
            self._listing.show_content()
        else:
            self._listing.show_empty("No mistakes here")
        scope = wanted.slice.name.capitalize() if wanted.slice else ""
        if wanted.cell:
            scope = " as ".join(name[:_MAX_NAME_LETTERS] for name in wanted.cell)
        self.scope.setText(literal(scope))
        self.scope.setVisible(bool(scope))
        scored = review.scored
        if scored and scored.score.analysis:
            self._show_kinds(scored.score.analysis)
            self._offer_classes(scored)

    def _show_kinds(self, analysis: Analysis) -> None:
        wanted = self._review.filter
        mistakes = self._review.of_every_kind()
        counts = Counter(each.kind for each in mistakes)
        metric = METRICS.get(analysis.cost_metric, analysis.cost_metric)
        # A cost is known only for all mistakes of a kind together.
        has_costs = len(mistakes) == analysis.mistake_count
        texts = {"": f"All\n{len(mistakes):,}"}
        for each in analysis.kinds:
            cost = f" \N{MIDDLE DOT} {metric} \N{MINUS SIGN}{each.cost or 0:.3f}"
            texts[each.kind] = f"{each.kind.capitalize()}\n{counts[each.kind]:,}"
            if has_costs and each.count and each.cost is not None:
                texts[each.kind] += cost
        if analysis.suspect_count:
            texts[SUSPECTS] = f"Label errors?\n{sum(each.is_suspect for each in mistakes):,}"
        texts[WHOLE_IMAGES] = "By image\nworst first"
        for position, (kind, text) in enumerate(texts.items()):
            chip = self.kinds.get(kind) or self._new_chip(kind)
            self._kinds_row.insertWidget(position, chip)
            chip.setText(text)
            chip.setAccessibleName(text.replace("\n", ": "))
        for kind, chip in self.kinds.items():
            chip.setVisible(kind in texts)
            chip.setChecked(kind == wanted.kind)

    def _new_chip(self, kind: str) -> QPushButton:
        icon = _SUSPECT_ICON if kind == SUSPECTS else ""
        chip = button("", partial(self._narrow, kind=kind), icon=icon, hint=_HINTS.get(kind, ""))
        chip.setCheckable(True)
        chip.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        chip.setMinimumWidth(40)
        self.kinds[kind] = chip
        return chip

    def _offer_classes(self, scored: Scored) -> None:
        counts = Counter(each.truth for each in scored.mistakes)
        counts.update(each.predicted for each in scored.mistakes if each.predicted != each.truth)
        del counts[""]
        choices = {name: f"{name} ({count:,})" for name, count in counts.most_common()}
        self.classes.offer({"": "All classes", **choices}, self._review.filter.label)
        self.classes.setVisible(bool(choices))

    def _tile_at(self, index: int) -> Tile:
        mistake = self._review.mistakes[index]
        title, subtitle = mistake.summary, mistake.kind or mistake.path.name
        if mistake.truth and mistake.predicted not in ("", mistake.truth):
            title = f"{mistake.severity:.2f} {mistake.predicted}"
            subtitle = f"label: {mistake.truth}"
        lines = [f"{mistake.kind.capitalize()}: {mistake.summary}".lstrip(": "), str(mistake.path)]
        if mistake.is_suspect:
            lines.append(_HINTS[SUSPECTS])
        hint = "\n".join([*lines, "A double click opens it in Predict."])
        badge = _SUSPECT_ICON if mistake.is_suspect else ""
        return Tile(self._review.thumbnails.get(mistake), title, subtitle, hint, badge)
