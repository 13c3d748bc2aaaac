"""A custom kernel is code, so the user is asked before it is built."""

import hashlib

from PySide6.QtCore import QObject, Signal

from app.state.notices import Notices
from app.state.settings import Settings
from engine.model import Model

MOST_REMEMBERED = 200


class Trust(QObject):
    """Remembers across restarts which definitions the user allows, each with its exact code."""

    granted = Signal()
    review_asked = Signal(object)
    """Emitted with the model whose kernels the user wants to read first."""

    def __init__(self, parent: QObject, notices: Notices, settings: Settings) -> None:
        super().__init__(parent)
        self.waiting: Model | None = None
        """The model that is not run until the user allows it."""
        self._notices = notices
        self._settings = settings

    def admits(self, model: Model) -> bool:
        """Return whether the model may be built, and ask the user if that is not known."""
        self.waiting = None if self.knows(model) else model
        self.ask()
        return not self.waiting

    def knows(self, model: Model) -> bool:
        return not self._unknown_stages(model)

    def ask(self) -> None:
        model = self.waiting
        if not model:
            return self._notices.dismiss("trust")
        unknown = self._unknown_stages(model) or [model]
        files = ", ".join(path.name for stage in unknown for path in stage.files.kernels)
        text = (
            f"{model.name} runs OpenCL code of its own: {files}. Such code can crash or take over "
            "Layerscope, so run it only if you trust it."
        )
        offers = {
            "Read it": lambda: self.review_asked.emit(model),
            "Run it": lambda: self.allow(model),
        }
        self._notices.post("trust", text, "warning", offers)

    def allow(self, model: Model) -> None:
        trusted = [*self._settings.get("trusted", []), *_fingerprints(model)]
        self._settings.set("trusted", trusted[-MOST_REMEMBERED:])
        self.granted.emit()

    def withdraw(self, model: Model) -> None:
        """Stop trusting code that has crashed or hung, so that it does not run again unasked."""
        trusted: list[str] = self._settings.get("trusted", [])
        withdrawn = _fingerprints(model)
        self._settings.set("trusted", [each for each in trusted if each not in withdrawn])
        self.admits(model)

    def _unknown_stages(self, model: Model) -> list[Model]:
        """Return the pipeline's models that have custom kernels which are not yet trusted."""
        trusted: list[str] = self._settings.get("trusted", [])
        with_code = (stage for stage in model.stages if stage.graph.custom)
        return [stage for stage in with_code if _fingerprint(stage) not in trusted]


def _fingerprints(model: Model) -> list[str]:
    return [_fingerprint(stage) for stage in model.stages if stage.graph.custom]


def _fingerprint(model: Model) -> str:
    kernels = {(op.kernel, hashlib.sha256(op.code).digest()) for op in model.graph.custom.values()}
    return hashlib.sha256(repr((str(model.files.definition), sorted(kernels))).encode()).hexdigest()
