"""Profiles as files: JSON, CSV, HTML, a Perfetto trace and charts."""

from pathlib import Path

from engine.overwriting import FileKind
from engine.profiling.records import Profile
from engine.reports.data import read_report, write_json, write_sheet
from engine.reports.page import Evidence, write_page
from engine.reports.trace import TRACE, write_trace

__all__ = ["REPORT", "TRACE", "Evidence", "is_page", "read_report", "write_report", "write_trace"]

_DATA = {".json": write_json, ".csv": write_sheet}
_PAGES = ".htm", ".html"
REPORT = FileKind("report", "a report", (*_DATA, *_PAGES))


def is_page(path: Path) -> bool:
    return path.suffix.lower() in _PAGES


def write_report(
    profile: Profile, path: Path | str, overwrite: bool = False, evidence: Evidence | None = None
) -> None:
    """Write the format that the name's ending asks for.

    Without `overwrite`, it replaces no file but an unchanged report. A page also shows `evidence`.
    """
    path = Path(path)
    with REPORT.writing(path, overwrite) as draft:
        if write := _DATA.get(path.suffix.lower()):
            write(profile, draft)
        else:
            write_page(profile, draft, evidence or Evidence())
