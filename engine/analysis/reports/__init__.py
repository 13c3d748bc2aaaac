"""Profiles as files: JSON, CSV, HTML, a Perfetto trace and charts. Each is written atomically."""

from pathlib import Path

from engine.analysis.profile import Profile
from engine.analysis.reports.data import read_report, write_json, write_sheet
from engine.analysis.reports.page import write_page
from engine.analysis.reports.trace import write_trace
from engine.errors import InputError

__all__ = ["WRITERS", "check_report_name", "read_report", "write_report", "write_trace"]

WRITERS = {".json": write_json, ".csv": write_sheet, ".html": write_page, ".htm": write_page}


def check_report_name(path: Path) -> None:
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"A report's name ends in .json, .csv or .html, and {path.name} does not.")


def write_report(profile: Profile, path: Path | str) -> None:
    """Write the format that the name's ending asks for."""
    path = Path(path)
    check_report_name(path)
    WRITERS[path.suffix.lower()](profile, path)
