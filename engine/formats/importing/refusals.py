"""Collect everything that stops a model from running, so that one message can say it all."""

from collections import defaultdict

from engine.formats.importing.source import SourceLayer

_UNSUPPORTED = "this operator is not supported"


class Problems:
    def __init__(self) -> None:
        self._general: dict[str, None] = {}
        self._reasons: dict[SourceLayer, str] = {}

    def add(self, sentence: str) -> None:
        """Add a problem that belongs to no layer."""
        self._general[sentence] = None

    def refuse(self, layer: SourceLayer, reason: str = _UNSUPPORTED) -> None:
        self._reasons[layer] = reason.rstrip(".")

    def reason(self, layer: SourceLayer) -> str:
        """Return why a layer was refused, or an empty string if it was not."""
        return self._reasons.get(layer, "")

    @property
    def may_depend_on_size(self) -> bool:
        """Whether a supported operator failed, which a wrong input size could have caused."""
        return any(reason != _UNSUPPORTED for reason in self._reasons.values())

    def sentences(self) -> list[str]:
        """Describe the problems. Layers that have the same one share a sentence."""
        groups: dict[tuple[str, str], list[str]] = defaultdict(list)
        for layer, reason in self._reasons.items():
            groups[layer.operator, reason].append(layer.name)
        sentences = list(self._general)
        for (operator, reason), names in groups.items():
            where = "1 layer," if len(names) == 1 else f"{len(names):,} layers, first"
            sentences.append(f"{operator} ({where} '{names[0]}'): {reason}.")
        return sentences
