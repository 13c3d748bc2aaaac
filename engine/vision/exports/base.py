"""What every export of results is, and what it is given."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from engine.errors import Cancelled, Error, InputError, OutputError, WouldReplace
from engine.model import Model, Selection
from engine.overwriting import FileKind, Originals, check_folder
from engine.progress import Progress, silent
from engine.vision.heads import gives
from engine.vision.parts import Part, Record
from engine.vision.results import Result
from engine.vision.sources import Source
from engine.wording import counted


@dataclass(frozen=True)
class Job:
    """What the exports of one run have in common."""

    model: Model
    sources: Sequence[Source]
    """All inputs, with those that failed or are filtered out, so that neither moves a file."""
    selection: Selection = Selection()
    overwrite: bool = False

    @cached_property
    def originals(self) -> Originals:
        return originals(self.model, self.sources)

    def place(self, source: Source) -> Path:
        """Its path below the folder that all inputs share, with a frame's number in its name."""
        path = Path(*_parts(source.path)[self._shared :])
        return path if source.number is None else path.with_stem(f"{path.stem}_{source.number:06}")

    @cached_property
    def _shared(self) -> int:
        roots = {source.root for source in self.sources}
        return len(os.path.commonprefix([*map(_parts, roots)]))  # noqa: RUF071 (tuples)


@dataclass(frozen=True)
class Export:
    """One way to hand results on: into a file of `kind`, or without one into a folder."""

    title: str
    kind: FileKind | None
    write: Callable[[Path, Job, Sequence[Result], Progress], Sequence[str]]
    """Returns what the user should know of the files."""
    needs: tuple[type[Part], ...] = ()
    """Any one of these will do. `Part` is any prediction."""
    check_more: Callable[[Path, Job], object] | None = None
    selection: Selection | None = None
    """What its readers expect, for when the user names no threshold."""
    live: bool = False
    """Whether it can take the frames of a camera or stream."""

    def suits(self, model: Model) -> bool:
        return not self.needs or any(issubclass(part, self.needs) for part in gives(model))

    def check(self, path: Path, job: Job) -> None:
        """Refuse now what would fail after the last input has run."""
        if not self.suits(job.model):
            raise InputError(unsuited(self.title, self.needs, job.model))
        if not self.live and any(source.kind == "live" for source in job.sources):
            raise InputError(
                f"{self.title} needs files, and a camera or stream is none. Use --video."
            )
        if self.kind:
            job.originals.check([(path, self.kind)], job.overwrite)
        else:
            check_folder(path, path)
        if self.check_more:
            self.check_more(path, job)

    def __call__(
        self, path: Path, job: Job, results: Sequence[Result], progress: Progress = silent
    ) -> Sequence[str]:
        self.check(path, job)
        return self.write(path, job, results, progress)


def unsuited(purpose: str, needs: Sequence[type[Part]], model: Model) -> str:
    if model.timing_only:
        return f"{purpose} needs predictions, but {model.name} has no weights."
    needed = " or ".join(getattr(part, "noun", "predictions") for part in needs)
    return f"{purpose} needs {needed}, but the model's head is {model.head.kind}."


def originals(model: Model | None, sources: Iterable[Source]) -> Originals:
    paths = [path for source in sources for path in (source.path, source.origin) if path]
    return Originals([*paths, *(model.files.paths if model else ())])


class Mishaps:
    """A file that cannot be written costs only itself. `tell` raises for all of them."""

    def __init__(self) -> None:
        self._errors: list[Error] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, Error) and not isinstance(error, Cancelled):
            self._errors.append(type(error)(str(error)))
            return True
        return False

    def tell(self, folder: Path) -> None:
        if errors := self._errors:
            kept = [error for error in errors if isinstance(error, WouldReplace)]
            start = f"{counted(len(errors), 'file')} in {folder} could not be written."
            raise (WouldReplace if kept else OutputError)(f"{start} {(kept or errors)[0]}")


def watched(results: Sequence[Result], target: Path, progress: Progress) -> Iterator[Result]:
    for done, result in enumerate(results):
        progress(f"Writing {target.name}", done / len(results))
        yield result


def write_list(path: Path, records: Iterable[Record], before: str = "", after: str = "") -> None:
    """A JSON list with one object a line, which is never in memory as a whole."""
    with path.open("w", encoding="utf-8") as file:
        file.write(f"{before}[")
        for number, record in enumerate(records):
            file.write(f"{',' if number else ''}\n {json.dumps(record)}")
        file.write(f"\n]{after}\n")


def _parts(path: Path) -> tuple[str, ...]:
    """Without `..`, which would lead out of the export's folder."""
    return Path(os.path.normpath(path.absolute())).parts[1:]
