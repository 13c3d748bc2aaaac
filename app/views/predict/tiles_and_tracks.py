"""The rows of the Model page that switch tiles and tracking on."""

from PySide6.QtWidgets import QCheckBox, QFormLayout, QLineEdit

from app.parsing import parse_tile
from app.session import Session
from app.views.predict.timeline import TRACK_HINT
from app.widgets.basics import named
from engine.errors import InputError
from engine.graph import show
from engine.vision import Boxes, predicted_parts

_TILE_HINT = (
    "Width x height, in the image's pixels. A larger image also runs as overlapping tiles, which "
    "finds small objects and takes longer. If empty, there are no tiles."
)


class TilesAndTracks:
    """Adds its rows to a form, and shows only those that apply to the open model."""

    def __init__(self, session: Session, form: QFormLayout) -> None:
        self._session = session
        self._form = form
        self.tile = named(QLineEdit(), "Tiles", _TILE_HINT)
        self.tile.editingFinished.connect(self._on_typed)
        self.track = named(QCheckBox("Track objects in video"), "Track objects", TRACK_HINT)
        self.track.clicked.connect(lambda is_on: self._change(track=is_on))
        form.addRow("Tiles", self.tile)
        form.addRow("", self.track)

    def refresh(self) -> None:
        model = self._session.models.model
        if not model:
            return
        parts = predicted_parts(model)
        has_boxes = any(issubclass(part, Boxes) for part in parts)
        can_tile = has_boxes or any(part.dense for part in parts)
        self._form.setRowVisible(self.tile, can_tile or bool(model.tile))
        self._form.setRowVisible(self.track, has_boxes or model.track)
        self.tile.setText(show(model.tile) if model.tile else "")
        self.tile.setPlaceholderText(f"None. Try {show((model.image_shape or (640, 640))[:2])}")
        self.track.setChecked(model.track)

    def _on_typed(self) -> None:
        if not self.tile.isModified():
            return
        self.tile.setModified(False)
        models = self._session.models
        text = self.tile.text().strip()
        if not text and models.variant and "tile" in models.variant.settings:
            models.unset("tile")  # That is the earlier variant, whose results are still kept.
            return
        try:
            self._change(tile=parse_tile(text or "none", "A tile"))
        except InputError as error:
            self._session.notices.post("model", str(error))
            self.refresh()

    def _change(self, **settings: object) -> None:
        if not self._session.models.adjust(**settings):
            self.refresh()
