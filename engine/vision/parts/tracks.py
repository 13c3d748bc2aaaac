"""The part of a prediction that holds the id of each box's track."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from engine.colours import track_colour
from engine.vision.parts.base import Finding, Part, Record, Selection


@dataclass(frozen=True, eq=False)
class Tracks(Part):
    """The ids for some candidates of the `Boxes` part that comes before this one."""

    ids: Mapping[int, int]
    """The id by the candidate's index. A candidate without a confirmed track is absent."""

    noun = "tracks"

    def select(self, findings: list[Finding], selection: Selection) -> list[Finding]:
        ids = (self.ids.get(finding.candidate) for finding in findings)
        return [
            replace(finding, track=track, colour=track_colour(track))
            for finding, track in zip(findings, ids, strict=True)
        ]

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        for entry, finding in zip(record["detections"], findings, strict=True):
            entry["track"] = finding.track
