"""Save tracks in the text format of the MOTChallenge benchmarks."""

from collections.abc import Sequence
from pathlib import Path

from engine.errors import InputError
from engine.overwriting import FileKind
from engine.progress import Progress
from engine.vision.exports.base import Export, Job, history_of, with_progress
from engine.vision.inputs.sources import Source
from engine.vision.parts import Tracks
from engine.vision.results import Result
from engine.vision.tracking.tracker import sequence_of

_FILE = FileKind("mot", "a MOT file", (".txt",), signature=rb"\d+,\d+,[-\d.,]+,-1,-1,-1")


def _check(path: Path, job: Job, sources: Sequence[Source]) -> None:
    if len(set(map(sequence_of, sources))) > 1:
        raise InputError(
            "A MOT file holds the tracks of one sequence. Give one video, or one folder of frames."
        )


def _write(path: Path, job: Job, results: Sequence[Result], progress: Progress) -> list[str]:
    """Write a line for each box of a confirmed track. The format counts frames from 1."""
    with (
        _FILE.writing(path, job.overwrite, history=history_of(results)) as draft,
        draft.open("w", encoding="ascii") as file,
    ):
        first = None
        for position, result in enumerate(with_progress(results, path, progress)):
            first = first or result.source
            _check(path, job, [first, result.source])
            frame = 1 + (position if result.source.number is None else result.source.number)
            for found in result.findings(job.selection):
                if found.track is not None and found.box:
                    left, top, right, bottom = found.box
                    box = f"{left:.2f},{top:.2f},{right - left:.2f},{bottom - top:.2f}"
                    file.write(f"{frame},{found.track},{box},{found.score:.4f},-1,-1,-1\n")
    return []


MOT = Export("A MOT file", _FILE, _write, (Tracks,), _check, live=True)
