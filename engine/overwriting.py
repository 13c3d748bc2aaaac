"""The one rule for every file that is written for the user.

A file is replaced only if Layerscope wrote it as the same kind of file, nobody has changed it
since, and it can be made again. `engine.stamps` holds the evidence. Any other file, and one that is
write-protected, needs `overwrite`. Even with `overwrite`, an input or a file of the model is never
replaced, and a run in which every input failed replaces only another such run.
"""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from engine import stamps
from engine.errors import InUse, NothingToSave, OutputError, WouldReplace
from engine.stamps import History, Stamp
from engine.storage import Transaction, check_not_in_use, existing_file, output_errors, replacing
from engine.wording import counted, listed

_SIGNATURE_BYTES = 1024
_MAX_FILES_NAMED = 3
"""A refusal names this many files, and counts the others."""


@dataclass(frozen=True)
class FileKind:
    """A kind of file that Layerscope writes for the user."""

    key: str
    """The kind's name in stamps, of lower-case letters and hyphens. It must never change."""
    name: str
    """The kind's name in messages, with its article: "a trace"."""
    suffixes: tuple[str, ...]
    """The allowed endings of a file's name. With none, any name is allowed."""
    signature: bytes | None = None
    """A regular expression for the start of a file whose format has no place for a stamp.

    After a checkout, such a file has no evidence. It is not refused before the work, because the
    new contents may turn out to be the same.
    """
    checks_itself: Callable[[Path], bool] | None = None
    """Says whether a file is intact, if its format has a checksum of its own."""
    may_be_empty: bool = False
    """Whether an empty file means something. Otherwise, it is a placeholder that may be filled."""
    is_copy: bool = False
    """Whether the file must keep its bytes, so that its stamp is never put inside it."""

    def check(
        self,
        path: Path,
        overwrite: bool = False,
        *,
        make_folder: bool = False,
        live: bool = False,
    ) -> None:
        """Refuse before the work what would be refused after it."""
        self.check_place(path, make_folder)
        check_not_in_use(path)
        if not overwrite:
            refuse([self.early_objection(path, live)])

    @contextmanager
    def writing(
        self,
        path: Path,
        overwrite: bool = False,
        *,
        make_folder: bool = False,
        history: History = History.REPEATABLE,
    ) -> Iterator[Path]:
        """Yield a draft that takes the file's place on success, if the rule allows that."""
        with closing(OutputFiles(overwrite)) as files:
            with files.writing(path, self, make_folder=make_folder) as draft:
                yield draft
            files.commit(history)

    def update(self, path: Path, text: str, *, is_as_read: bool, overwrite: bool = False) -> None:
        """Save an edit of the user's own text file, unless that has changed since it was read."""
        self.check_place(path)
        if not overwrite and existing_file(path):
            refuse([_write_protection(path)])
            if not is_as_read:
                raise WouldReplace(f"{path} has changed on disk since it was opened.")
        with self.writing(path, overwrite=True, history=History.AUTHORED) as draft:
            draft.write_text(text, encoding="utf-8")

    def check_place(self, path: Path, make_folder: bool = False) -> None:
        """Refuse a path that no file of this kind can be written to, even with `overwrite`."""
        if self.suffixes and path.suffix.lower() not in self.suffixes:
            endings = listed(self.suffixes, "or")
            raise OutputError(f"Cannot write {path}: the name of {self.name} ends in {endings}.")
        real = Path(os.path.realpath(path)) if os.path.islink(path) else path
        check_folder(real.parent, path, must_exist=not make_folder)
        existing_file(path)

    def objection(self, path: Path, known: Stamp | None = None) -> str | None:
        """Say why the file at `path` must be kept, or return None if it may be replaced.

        `known` is its stamp, if that is stored in a list of files.
        """
        if not existing_file(path):
            return None
        protection = _write_protection(path)
        if protection:
            return protection
        if self.is_placeholder(path):
            return None
        stamp, is_intact = self.evidence(path, known)
        if not stamp:
            return f"{path} exists, and is not known to be {self.name} as Layerscope wrote it."
        if not is_intact:
            return f"{path} has changed since Layerscope wrote it."
        if stamp.history is History.LIVE:
            return f"{path} was recorded from a camera or stream, and cannot be made again."
        if stamp.history is History.AUTHORED:
            return f"{path} holds your own work."
        if stamp.kind != self.key:
            return f"{path} exists, and is not {self.name}."
        return None

    def early_objection(self, path: Path, live: bool = False) -> str | None:
        """Return the objection to replacing a file, unless the new contents may be the same."""
        objection = self.objection(path)
        if objection and self.signature is not None and not live and not self.evidence(path)[0]:
            with suppress(OSError), path.open("rb") as file:
                has_signature = re.match(self.signature, file.read(_SIGNATURE_BYTES))
                if has_signature and not _write_protection(path):
                    return None
        return objection

    def evidence(self, path: Path, known: Stamp | None = None) -> tuple[Stamp | None, bool]:
        """Return a file's stamp, if it has one, and whether the file still matches it."""
        outdated = None
        with suppress(OSError):
            if known:
                return known, known.digest == stamps.digest_of(path)
            for stamp, is_intact in stamps.stamps_of(path):
                if is_intact:
                    return stamp, True
                outdated = stamp
            if not outdated and self.checks_itself and self.checks_itself(path):
                return Stamp(self.key, History.REPEATABLE, stamps.digest_of(path)), True
        return outdated, False

    def is_placeholder(self, path: Path) -> bool:
        """Say whether an existing file is empty, as `mktemp` leaves it, and so holds nothing."""
        return not self.may_be_empty and not path.stat().st_size


class OutputFiles:
    """The files of one export. Either all of them are written, or nothing changes.

    Fill a draft for each file, then `commit`, and always `close`.
    """

    def __init__(self, overwrite: bool = False, known: Mapping[Path, Stamp] | None = None) -> None:
        """Start an export. `known` has the files' stamps, if the export lists them itself."""
        self._overwrite = overwrite
        self._known = known
        self._transaction = Transaction()
        self._drafts: dict[Path, tuple[FileKind, Path]] = {}

    def draft(self, path: Path, kind: FileKind, *, make_folder: bool = True) -> Path:
        """Create the hidden file that will take the place of `path`."""
        kind.check_place(path, make_folder)
        draft = self._transaction.draft(path, make_folder=make_folder)
        self._drafts[path] = kind, draft
        return draft

    @contextmanager
    def writing(self, path: Path, kind: FileKind, *, make_folder: bool = True) -> Iterator[Path]:
        """Yield the draft of a file. If it cannot be filled, the error names the file."""
        with output_errors(path):
            yield self.draft(path, kind, make_folder=make_folder)

    def remove(self, path: Path, kind: FileKind) -> None:
        """Have `commit` remove a file that the export no longer has, if the rule allows that."""
        if os.path.isfile(path) and not kind.objection(path, self._known_stamp(path)):
            self._transaction.remove(path)

    def commit(self, history: History = History.REPEATABLE) -> None:
        """Stamp the drafts and put them in place, unless a file that is there must be kept."""
        records: dict[Path, Stamp] = {}
        objections: dict[Path, str] = {}
        for path, (kind, draft) in self._drafts.items():
            with output_errors(path):
                stamp = self._stamp(path, kind, draft, history)
                self._require_release(path, history)
                objection = self._objection(path, kind, history)
                if objection and _have_same_contents(path, draft):
                    self._transaction.withdraw(path)
                elif objection:
                    objections[path] = objection
                elif stamp:
                    records[path] = stamp
        if objections and history is History.FAILED:
            raise NothingToSave(" ".join(objections.values()))
        if objections and history is History.LIVE:
            self._rescue(*next(iter(objections.items())), "recording")
        refuse(objections.values())
        self._transaction.commit()
        self._drafts.clear()
        stamps.record(records)

    def close(self) -> None:
        """Delete the drafts that were not committed."""
        self._transaction.close()
        self._drafts.clear()

    def _known_stamp(self, path: Path) -> Stamp | None:
        return self._known.get(path) if self._known else None

    def _stamp(self, path: Path, kind: FileKind, draft: Path, history: History) -> Stamp | None:
        """Embed a draft's stamp, or else return it to be recorded outside the file."""
        may_embed = history is not History.AUTHORED and not kind.is_copy
        if may_embed and stamps.embed(draft, kind.key, history):
            return None
        if self._known is not None:
            return None
        return Stamp(kind.key, history, stamps.digest_of(draft))

    def _objection(self, path: Path, kind: FileKind, history: History) -> str | None:
        if history is History.FAILED and existing_file(path) and not kind.is_placeholder(path):
            stamp, is_intact = kind.evidence(path)
            if not (stamp and is_intact and stamp.history is History.FAILED):
                return f"Every input failed, so {path} is left as it was."
        return None if self._overwrite else kind.objection(path, self._known_stamp(path))

    def _require_release(self, path: Path, history: History) -> None:
        """Refuse a file that another program has opened meanwhile. A lone result is not lost."""
        try:
            check_not_in_use(path)
        except InUse as error:
            if len(self._drafts) == 1 and history in (History.REPEATABLE, History.LIVE):
                self._rescue(path, str(error), "file")
            raise

    def _rescue(self, path: Path, objection: str, noun: str) -> None:
        """Save a draft under a free name, because its own was taken while it was made."""
        names = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
        other = next(name for name in names if not os.path.lexists(name))
        with replacing(other) as draft:
            self._drafts[path][1].replace(draft)
        raise OutputError(f"{objection} The new {noun} is saved as {other} instead.")


def refuse(objections: Iterable[str | None]) -> None:
    """Raise `WouldReplace` if there is any objection to replacing a file."""
    sentences = [objection for objection in objections if objection]
    others = len(sentences) - _MAX_FILES_NAMED
    if others > 0:
        sentences[_MAX_FILES_NAMED:] = [f"{counted(others, 'other file')} would be lost too."]
    if sentences:
        raise WouldReplace(" ".join(sentences))


def _write_protection(path: Path) -> str | None:
    """Say that a file is write-protected, if it is. Its mode counts for the superuser too."""
    if path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK):
        return None
    return f"{path} is write-protected."


def _have_same_contents(path: Path, draft: Path) -> bool:
    return os.access(path, os.R_OK) and stamps.digest_of(path) == stamps.digest_of(draft)


def check_folder(folder: Path, target: Path, *, must_exist: bool = False) -> None:
    """Refuse a `target` whose folder cannot be written to, or cannot be made."""
    if not must_exist:
        ancestors = chain([folder.absolute()], folder.absolute().parents)
        folder = next(filter(os.path.lexists, ancestors), Path(folder.anchor))
    if not os.path.isdir(folder):
        raise OutputError(f"Cannot write {target}: there is no folder {folder}.")
    if not os.access(folder, os.W_OK):
        raise OutputError(f"Cannot write {target}: the folder is read-only.")


class Originals:
    """The files that results are computed from. They are recognised under any name or link."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._identities = set(map(_identity, set(paths))) - {None}

    def __contains__(self, path: Path) -> bool:
        return _identity(path) in self._identities

    def protect(self, target: Path) -> None:
        """Refuse to write to one of these files."""
        if target in self:
            raise OutputError(f"{target} is one of the inputs. Choose another name.")

    def check(
        self, outputs: Iterable[tuple[Path | None, FileKind]], overwrite: bool, live: bool = False
    ) -> None:
        """Refuse before the work what would fail after it. A path of None was not asked for."""
        kinds: dict[str, FileKind] = {}
        for path, kind in outputs:
            if path:
                self.protect(path)
                if kinds.setdefault(os.path.realpath(path), kind) is not kind:
                    raise OutputError(f"{path} is named twice. Give each result a file of its own.")
                kind.check(path, overwrite, live=live)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
