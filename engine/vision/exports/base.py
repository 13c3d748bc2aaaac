"""The types and helpers that all exports of a run's results share."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from engine.errors import InputError
from engine.graph.ops import Array
from engine.model import Model, Selection
from engine.overwriting import FileKind, Originals, check_folder
from engine.progress import Progress, silent
from engine.stamps import History
from engine.vision.heads import predicted_parts
from engine.vision.inputs.sources import Source
from engine.vision.parts import Part, Record, Tracks
from engine.vision.results import Result

T = TypeVar("T")
_FRAME_NUMBER = re.compile(r"(.*_)\d{6,}(\..*)")


@dataclass(frozen=True)
class Job:
    """The model, inputs and settings that all exports of one run share."""

    model: Model
    sources: Sequence[Source]
    """All inputs. Those that failed or are filtered out count too, so that no file moves."""
    selection: Selection = Selection()
    overwrite: bool = False

    @cached_property
    def originals(self) -> Originals:
        return originals(self.model, self.sources)

    @cached_property
    def is_live(self) -> bool:
        return any(source.kind == "live" for source in self.sources)

    def relative_path(self, source: Source) -> Path:
        """Return an input's path below the inputs' common folder, with any frame number added."""
        path = Path(*_parts(source.path)[self._common_depth :])
        return path if source.number is None else path.with_stem(f"{path.stem}_{source.number:06}")

    @cached_property
    def _common_depth(self) -> int:
        roots = {source.root for source in self.sources}
        return len(os.path.commonprefix([*map(_parts, roots)]))  # noqa: RUF071 (tuples)


@dataclass(frozen=True)
class Export:
    """One way to save results: in a file of `kind`, or without a kind, in a folder."""

    title: str
    kind: FileKind | None
    write: Callable[[Path, Job, Sequence[Result], Progress], Sequence[str]]
    """Writes the results, and returns notes for the user."""
    needs: tuple[type[Part], ...] = ()
    """The model must predict one of these parts. `Part` stands for any prediction."""
    check_files: Callable[[Path, Job, Sequence[Source]], None] | None = None
    """Refuses before the run if an export to a folder would replace a file that must be kept."""
    selection: Selection | None = None
    """The selection that the format's readers expect, used if the user names no threshold."""
    live: bool = False
    """Whether it can take the frames of a camera or stream."""
    add_images: Callable[[Any, Result, Array], None] | None = None
    """For a folder of images: adds those of one result and its input to an `ImageFolder`."""

    def suits(self, model: Model) -> bool:
        """Return whether the model predicts something that this export can save."""
        return not self.needs or any(
            issubclass(part, self.needs) for part in predicted_parts(model)
        )

    def check(self, path: Path, job: Job, sources: Sequence[Source]) -> None:
        """Refuse now what would fail after the last of `sources` has run."""
        self._check_job(path, job)
        if self.kind:
            self.kind.check(path, job.overwrite, live=job.is_live)
        if self.check_files:
            self.check_files(path, job, sources)

    def __call__(
        self, path: Path, job: Job, results: Sequence[Result], progress: Progress = silent
    ) -> Sequence[str]:
        self._check_job(path, job)
        return self.write(path, job, results, progress)

    def _check_job(self, path: Path, job: Job) -> None:
        if not self.suits(job.model):
            raise InputError(unsuited(self.title, self.needs, job.model))
        if job.is_live and not self.live:
            raise InputError(f"{self.title} needs files, not a camera or stream. Use --video.")
        if self.kind:
            job.originals.protect(path)
        else:
            check_folder(path, path)


def unsuited(purpose: str, needs: Sequence[type[Part]], model: Model) -> str:
    """Return a sentence that says why a model's predictions do not serve a purpose."""
    if model.timing_only:
        return f"{purpose} needs predictions, but {model.name} has no weights."
    if Tracks in needs:
        return f"{purpose} needs tracks. Switch tracking on with --track."
    needed = " or ".join(getattr(part, "noun", "predictions") for part in needs)
    return f"{purpose} needs {needed}, but the model's head is {model.head.kind}."


def originals(model: Model | None, sources: Iterable[Source]) -> Originals:
    """Return the files of a model and its inputs, which no output may replace."""
    files = (each for source in sources for each in (source, *source.companions))
    paths = [path for source in files for path in (source.path, source.origin) if path]
    return Originals([*paths, *(model.files.paths if model else ())])


def history_of(results: Iterable[Result], before: History = History.FAILED) -> History:
    """Say how a file of these results came about. `before` is the history of its earlier ones."""
    kinds = {result.source.kind for result in results if result.error is None}
    if "live" in kinds or before is History.LIVE:
        return History.LIVE
    return History.REPEATABLE if kinds else before


def possible_files(sources: Iterable[Source], target: Callable[[Source], Path]) -> Iterator[Path]:
    """Yield the files that an export to a folder may replace. `target` gives an input's file.

    How many frames a video has is not known before the run, so any frame's file counts.
    """

    @cache
    def numbered_files(folder: Path) -> dict[tuple[str, ...], list[Path]]:
        files = defaultdict(list)
        with suppress(OSError):
            for path in sorted(folder.iterdir()):
                files[_without_frame_number(path)].append(path)
        return files

    for source in sources:
        if source.kind in ("video", "live") and source.number is None:
            first = target(replace(source, number=0))
            yield from numbered_files(first.parent).get(_without_frame_number(first), ())
        else:
            yield target(source)


def _without_frame_number(path: Path) -> tuple[str, ...]:
    match = _FRAME_NUMBER.fullmatch(path.name)
    return match.groups() if match else (path.name,)


def with_progress(results: Sequence[T], target: Path, progress: Progress) -> Iterator[T]:
    """Yield the results or the inputs, and report the progress of writing them."""
    for done, result in enumerate(results):
        progress(f"Writing {target.name}", done / len(results))
        yield result


def write_list(path: Path, records: Iterable[Record], before: str = "", after: str = "") -> None:
    """Write a JSON list with one object on each line, without holding it all in memory."""
    with path.open("w", encoding="utf-8") as file:
        file.write(f"{before}[")
        for number, record in enumerate(records):
            separator = "," if number else ""
            file.write(f"{separator}\n {json.dumps(record)}")
        file.write(f"\n]{after}\n")


def _parts(path: Path) -> tuple[str, ...]:
    """Return the parts of the absolute path, without any `..` that could leave a folder."""
    return Path(os.path.normpath(path.absolute())).parts[1:]
