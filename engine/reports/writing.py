"""Write a profile as a JSON, CSV or HTML report, by the ending of the file's name."""

from pathlib import Path

from engine.overwriting import FileKind
from engine.profiling.profile import Profile
from engine.reports.data import write_json, write_sheet
from engine.reports.page import Evidence, write_page

_DATA_WRITERS = {".json": write_json, ".csv": write_sheet}
_PAGE_SUFFIXES = ".htm", ".html"
REPORT = FileKind("report", "a report", (*_DATA_WRITERS, *_PAGE_SUFFIXES))


def is_page(path: Path) -> bool:
    """Return whether a report of this name is an HTML page."""
    return path.suffix.lower() in _PAGE_SUFFIXES


def write_report(
    profile: Profile, path: Path | str, overwrite: bool = False, evidence: Evidence | None = None
) -> None:
    """Write the format that the name's ending asks for.

    Without `overwrite`, it replaces no file but an unchanged report. A page also shows `evidence`.
    """
    path = Path(path)
    with REPORT.writing(path, overwrite) as draft:
        write = _DATA_WRITERS.get(path.suffix.lower())
        if write:
            write(profile, draft)
        else:
            write_page(profile, draft, evidence or Evidence())
