"""Write a C export's files under the rule for replacing them, with a list of what was written.

The list holds each file's stamp, so the sources stay plain, and the evidence goes wherever the
folder does.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath

from engine.errors import WouldReplace
from engine.overwriting import FileKind, Originals, OutputFiles, check_folder, refuse
from engine.stamps import History, Stamp, digest_of

NAME = "exported.json"
FORMAT = 1

_MANIFEST = FileKind("c-manifest", "the list of a C export's files", (".json",))
_FILE = FileKind("c-export", "a file of a C export", ())


def check_c_folder(folder: Path, overwrite: bool = False) -> None:
    """Refuse a folder unless it is new, empty, or an export whose files are all unchanged."""
    check_folder(folder, folder)
    if overwrite:
        return
    known = _read(folder)
    if not known and any(folder.glob("[!.]*")):
        raise WouldReplace(
            f"{folder} holds files, and no intact {NAME} shows that they are a C export as "
            "Layerscope wrote it."
        )
    refuse(_FILE.objection(path, stamp) for path, stamp in known.items())


def write_files(
    folder: Path,
    contents: Mapping[str, Iterable[bytes]],
    originals: Originals,
    overwrite: bool,
) -> None:
    """Write all of the files or none, and remove the unchanged ones of an earlier export."""
    known = _read(folder)
    stamps = {}
    with closing(OutputFiles(overwrite, known)) as files:
        for name, chunks in contents.items():
            originals.protect(folder / name)
            with files.writing(folder / name, _FILE) as draft:
                with draft.open("wb") as file:
                    file.writelines(chunks)
                stamps[name] = str(Stamp(_FILE.key, History.REPEATABLE, digest_of(draft)))
        with files.writing(folder / NAME, _MANIFEST) as draft:
            draft.write_text(json.dumps({"format": FORMAT, "files": stamps}, indent=1), "utf-8")
        for path in known.keys() - {folder / name for name in contents}:
            if path not in originals:
                files.remove(path, _FILE)
        files.commit()


def _read(folder: Path) -> dict[Path, Stamp]:
    """Return the stamps of an earlier export's files. A list that has been edited gives none."""
    known = {}
    if _MANIFEST.evidence(folder / NAME)[1]:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            for name, text in json.loads((folder / NAME).read_bytes())["files"].items():
                stamp = Stamp.find(text)
                if stamp and _stays_inside(name):
                    known[folder / name] = stamp
    return known


def _stays_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return not (path.is_absolute() or ".." in path.parts or set(name) & set("\\:\0"))
