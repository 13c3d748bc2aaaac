"""Profiles as files: JSON, CSV, HTML, a Perfetto trace and charts."""

from pathlib import Path

from engine.analysis.profile import Profile
from engine.analysis.reports.data import read_report, write_json, write_sheet
from engine.analysis.reports.page import write_page
from engine.analysis.reports.trace import TRACE, write_trace
from engine.overwriting import FileKind, marked

__all__ = ["REPORT", "TRACE", "read_report", "write_report", "write_trace"]

_WRITERS = {".json": write_json, ".csv": write_sheet, ".htm": write_page, ".html": write_page}
REPORT = FileKind(
    "a report",
    tuple(_WRITERS),
    marked(
        rb'\{\s*"format": \d+,.*"latency_ms"|\xef\xbb\xbfNumber,Step,[^\n]*Model hash'
        rb"|\s*<!doctype html>.* - Layerscope profile</title>"
    ),
)


def write_report(profile: Profile, path: Path | str, overwrite: bool = False) -> None:
    """Write the format that the name's ending asks for.

    Without `overwrite`, it replaces no file but an earlier report.
    """
    path = Path(path)
    with REPORT.writing(path, overwrite) as draft:
        _WRITERS[path.suffix.lower()](profile, draft)
