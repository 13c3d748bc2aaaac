"""What a newcomer is shown and offered, and what must be said about a newly opened model."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from app.state.gallery import entries_of
from app.state.models import DEMO
from engine.examples import EXAMPLES
from engine.vision.sources import Source

if TYPE_CHECKING:
    from app.session import Session

FOR_PHOTOS = {"resnet18": "Classify with ResNet-18", "yolo-fastest": "Detect with Yolo-Fastest"}


class Guide(QObject):
    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        session.models.opened.connect(self._on_opened)
        session.models.changed.connect(self._withdraw_notes)
        session.target_changed.connect(self._run_samples)
        for signal in session.gallery.changed, session.models.loading.cancelled:
            signal.connect(self._offer_real_models)

    def _on_opened(self) -> None:
        session = self._session
        if session.models.is_demo and not session.gallery.entries:
            session.gallery.add(entries_of(map(Source, EXAMPLES[DEMO].samples)), samples=True)
        self._offer_real_models()
        if (model := session.models.model) and model.notes:
            review = {"Review": partial(session.reveal, "Model")}
            session.notices.post("notes", "\n".join(model.notes), "warning", review)

    def _run_samples(self) -> None:
        if self._session.gallery.only_samples and self._session.gallery.entries:
            self._session.run_all()

    def _withdraw_notes(self) -> None:
        """Changing the head answers the note that it was a guess."""
        model, notices = self._session.models.model, self._session.notices
        if (
            model
            and "notes" in notices.posted
            and notices.posted["notes"].text != "\n".join(model.notes)
        ):
            notices.dismiss("notes")

    def _offer_real_models(self) -> None:
        session = self._session
        if session.models.is_demo and not session.gallery.only_samples:
            text = (
                "The built-in model knows only drawn shapes, so its boxes on a photo mean nothing."
            )
            if size_mb := [
                EXAMPLES[name].download_mb
                for name in FOR_PHOTOS
                if EXAMPLES[name].status == "download"
            ]:
                text += f" These download once (up to {max(size_mb):.0f} MB)."
            offers = {
                title: partial(session.models.open, name) for name, title in FOR_PHOTOS.items()
            }
            session.notices.post("offer", text, "info", offers)
        else:
            session.notices.dismiss("offer")
