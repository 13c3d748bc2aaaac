"""The picked mistake in its whole image, with a heat map if the user asks for one."""

from PySide6.QtWidgets import QWidget

from app.session import Session
from app.views.explain import ExplainBar
from app.widgets.basics import ElidedLabel, Picker, action, label, tool
from app.widgets.canvas import Canvas
from app.widgets.chart import Legend as ColourKey
from app.widgets.layouts import column, row
from engine.colours import GREEN, ORANGE, VERMILION
from engine.vision import Legend, mistake_figures

_VIEWS = _OWN, _ALL, _TRUTH, _PREDICTION = "This mistake", "All mistakes", "Truth", "Prediction"
_MAX_LINES = 4


class MistakeView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._review = review = session.review
        self.name = ElidedLabel(role="heading")
        self.text = label(wrap=True)
        self.canvas = Canvas(margin=4)
        self.view = Picker("View", "What is drawn on the image", letters=11)
        self.view.offer(_VIEWS, _OWN)
        self.explain = ExplainBar(review.explainer)
        self._key = ColourKey()
        self._key.set_colours({"right": GREEN, "label": ORANGE, "wrong answer": VERMILION})
        self._open = action(
            self, "Open in Predict", self._open_in_predict, icon="image-search-outline"
        )
        top = row(self.name, self.view, tool(self._open), margin=4)
        top.setStretch(0, 1)
        self.text.setContentsMargins(4, 0, 4, 4)
        bottom = row(self.explain, self._key, spacing=0)
        bottom.setStretch(0, 1)
        bottom.setStretch(1, 1)
        page = column(top, self.text, self.canvas, bottom, spacing=0)
        page.setStretch(2, 1)
        self.setLayout(page)
        self.canvas.box_picked.connect(self.canvas.pick)
        self.view.picked.connect(self._draw)
        review.shown.connect(self._show_image)
        review.explainer.changed.connect(self._draw)
        self._show_image()

    def _open_in_predict(self) -> None:
        if self._review.mistake:
            self._session.predict_on(self._review.mistake.path)

    def _show_image(self) -> None:
        mistake = self._review.mistake
        still = self._review.still
        self.name.setText(mistake.path.name if mistake else "")
        self._open.setEnabled(mistake is not None)
        self.canvas.set_image(still.levels if still else ())

    def _draw(self) -> None:
        review = self._review
        mistake = review.mistake
        still = review.still
        if not (review.scored and mistake and still):
            self.canvas.set_figures([], None)
            if not mistake:
                self.text.hide()
            return
        scorer = review.scored.scorer
        truth, predicted = scorer.figures(mistake.image)
        has_shapes = any(not isinstance(each, Legend) for each in (*truth, *predicted))
        view = self.view.value if has_shapes else _OWN
        if view == _OWN:
            figures = mistake_figures(mistake, scorer)
        elif view == _ALL:
            figures = scorer.marked(mistake.image)
        else:
            figures = truth if view == _TRUTH else predicted
        picked = mistake.figure if view == _ALL else None
        self.canvas.set_figures([*review.explainer.figures, *figures], picked)
        lines = [each.text for each in figures if isinstance(each, Legend)][:_MAX_LINES]
        self.text.setText(still.error or " \N{MIDDLE DOT} ".join(lines))
        self.text.setVisible(bool(self.text.text()))
        self.view.setVisible(has_shapes)
        is_keyed = bool(self.canvas.painting.outlines) and view in (_OWN, _ALL)
        self._key.setVisible(is_keyed and not review.explainer.is_on)
