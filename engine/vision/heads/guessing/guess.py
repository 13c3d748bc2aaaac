"""The result of looking for a model's head."""

from dataclasses import dataclass

from engine.output_settings import HeadKind


@dataclass(frozen=True)
class Guess:
    """A head with the evidence for it, or `raw` with the reason why no head was chosen."""

    kind: HeadKind = "raw"
    reason: str = ""
    """The evidence, as a phrase that completes "The head follows from ...".

    For `raw`, it is whole sentences that tell the user how to choose a head.
    """
    keypoints: tuple[int, ...] = ()
    """For `pose`, the number of keypoints and of values in each, if the evidence shows them."""
    family: str = ""
    """For `anchors`, the name of the family."""
    blocking: bool = False
    """For `raw`, whether the model must not predict until the user has chosen a head."""
