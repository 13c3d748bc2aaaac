"""What a newcomer is shown and offered, and what must be said about a newly opened model."""

from functools import partial

from PySide6.QtCore import QObject

from app.state.inputs.gallery import Gallery, entries_of
from app.state.notices import Notices
from app.state.predict.batch import Batch
from app.state.predict.live import Live
from app.state.variant.active import ActiveVariant
from app.state.variant.models import DEMO, Models
from engine.examples import EXAMPLES
from engine.vision import Source

FOR_PHOTOS = {"resnet18": "Classify with ResNet-18", "yolo-fastest": "Detect with Yolo-Fastest"}


class Guide(QObject):
    """Shows the demo's samples, offers real models, and posts the notes on a model."""

    def __init__(
        self,
        active: ActiveVariant,
        models: Models,
        gallery: Gallery,
        batch: Batch,
        live: Live,
        notices: Notices,
    ) -> None:
        super().__init__(active)
        self._active = active
        self._models = models
        self._gallery = gallery
        self._batch = batch
        self._live = live
        self._notices = notices
        models.opened.connect(self._on_opened)
        models.changed.connect(self._withdraw_notes)
        active.changed.connect(self._run_samples)
        for signal in gallery.changed, models.loading.cancelled, live.opened:
            signal.connect(self._offer_real_models)

    def _on_opened(self) -> None:
        if self._models.is_demo and not (self._gallery.entries or self._live.feed):
            self._gallery.add(entries_of(map(Source, EXAMPLES[DEMO].samples)), samples=True)
        self._offer_real_models()
        if text := self._notes():
            model = self._models.model
            warns = model and any(note.is_warning for note in model.explanations)
            review = {"Review": partial(self._notices.reveal, "Model")}
            self._notices.post("notes", text, "warning" if warns else "info", review)

    def _notes(self) -> str:
        """Return the open model's notes, with the warnings first."""
        notes = self._models.model.explanations if self._models.model else []
        return "\n".join(note.text for note in sorted(notes, key=lambda note: not note.is_warning))

    def _run_samples(self) -> None:
        if self._active.loaded and self._gallery.only_samples and self._gallery.entries:
            loaded = self._active.loaded
            self._batch.start(loaded, self._gallery.answers, loaded.model.selection)

    def _withdraw_notes(self) -> None:
        """Dismiss the notes once a change of settings has made them out of date."""
        posted = self._notices.posted.get("notes")
        if self._models.model and posted and posted.text != self._notes():
            self._notices.dismiss("notes")

    def _offer_real_models(self) -> None:
        if self._models.is_demo and (self._live.feed or not self._gallery.only_samples):
            text = (
                "The built-in model knows only drawn shapes, so its boxes on a photo mean nothing."
            )
            examples = [EXAMPLES[name] for name in FOR_PHOTOS]
            sizes_mb = [each.download_mb for each in examples if each.status == "download"]
            if sizes_mb:
                text += f" These download once (up to {max(sizes_mb):.0f} MB)."
            offers = {title: partial(self._models.open, name) for name, title in FOR_PHOTOS.items()}
            self._notices.post("offer", text, "info", offers)
        else:
            self._notices.dismiss("offer")
