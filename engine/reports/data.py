"""Write the reports that programs read, JSON and CSV, and read a JSON report back."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from engine.errors import InputError, why_unreadable
from engine.formats.stages import MAX_STAGES
from engine.profiling.breakdown import steady_state
from engine.profiling.profile import Profile
from engine.profiling.roofline import headroom
from engine.reports.advice import advise
from engine.reports.conclusions import setup
from engine.reports.scores import classes_table, scope_facts
from engine.reports.tables import kind_totals, steps_table
from engine.spreadsheet import write_csv
from engine.stamps import CSV_COLUMN
from engine.tables import Cell

FORMAT = 1
MAX_BYTES = 100_000_000
_HOW_TO_WRITE_ONE = "`layerscope profile MODEL --report FILE.json` writes one."
_RELEASED_CSV_TITLES = {
    "Images": "Pictures",
    "#": "Number",
    "%": "Share %",
    "Device": "Step's device",
    "Headroom ms": "Could win ms",
}
"""Programs read a CSV report's columns, so these keep the titles that they were released with."""
_CSV_DECIMALS = 6


def write_json(profile: Profile, path: Path) -> None:
    path.write_text(json.dumps(as_json(profile), indent=1) + "\n", encoding="utf-8")


def as_json(profile: Profile) -> dict[str, Any]:
    """Return a JSON report: the profile's fields, and derived values that reading ignores."""
    report = {"format": FORMAT, **asdict(profile)}
    options = report["options"]
    options["split"] = profile.split_text
    options["tuned_steps"] = report.pop("tuned_steps")
    del options["keep"]
    report |= {
        "runs": len(profile.run_ms),
        "images_per_s": profile.images_per_s,
        "account": [{"label": e.key, "ms": e.ms, "total": e.total} for e in steady_state(profile)],
        "advice": [each.text for each in advise(profile)],
        "ms_by_kind": kind_totals(profile),
    }
    if profile.then:
        report["then"] = as_json(profile.then)
    if profile.score:
        report |= {"images": profile.score.images, "metrics": profile.score.metrics}
    total_ms = profile.kernels_ms
    for layer, step, room in zip(report["layers"], profile.layers, headroom(profile), strict=True):
        layer |= {
            "share": step.ms / total_ms if total_ms and step.ms is not None else None,
            "gflops": step.gflops,
            "gb_per_s": step.gb_per_s,
            "bound": room and room.bound,
            "could_win_ms": room and room.could_win_ms,
        }
    return report


def read_report(path: Path | str) -> Profile:
    """Return the profile that a JSON report holds."""
    path = Path(path)
    return profile_from_json(read_json(path), path.name)


def read_json(path: Path) -> dict[str, Any]:
    """Return a report file's top object, after checking its size and its format's number."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path.name} is over {MAX_BYTES // 10**6} MB, the limit for a report."
            )
        report = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {why_unreadable(error)}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path.name} is not a JSON report ({error}). {_HOW_TO_WRITE_ONE}"
        ) from None
    if not isinstance(report, dict) or "format" not in report:
        raise InputError(f"{path.name} is JSON, but not a profile's report. {_HOW_TO_WRITE_ONE}")
    if report["format"] != FORMAT:
        raise InputError(
            f"{path.name} has format {report['format']!r}, and this Layerscope reads format "
            f"{FORMAT}. Open it with the version that wrote it."
        )
    return report


def profile_from_json(report: dict[str, Any], file_name: str) -> Profile:
    """Check every value of a JSON report, and return its profile. This undoes `as_json`."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(Profile).validate_python(_with_stored_options(report))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its data"
        raise InputError(f"{file_name} is damaged at {where}: {first['msg']}.") from None


def _with_stored_options(report: dict[str, Any], stages_left: int = MAX_STAGES) -> dict[str, Any]:
    """Undo what `as_json` does to the options of a profile and of its later stages."""
    options = report.get("options")
    if isinstance(options, dict):
        split = options.get("split") or None
        if isinstance(split, str):
            layer, _, device = split.partition(" onto ")
            split = layer, device
        tuned_steps = options.get("tuned_steps", 0)
        report = report | {"options": options | {"split": split}, "tuned_steps": tuned_steps}
    if stages_left and isinstance(report.get("then"), dict):
        report = report | {"then": _with_stored_options(report["then"], stages_left - 1)}
    return report


def write_sheet(profile: Profile, path: Path) -> None:
    """Write a CSV file with a row for each step or, for an evaluation, for each class.

    Every row repeats the set-up, so that several sheets can be stacked and filtered.
    """
    if profile.score:
        table = classes_table(profile.score, for_programs=True)
    else:
        table = steps_table(profile).filled()
    facts: dict[str, Cell] = {
        f"Latency {name} ms": ms for name, ms in asdict(profile.latency_ms).items()
    }
    for name, text in setup(profile).items():
        if name not in profile.model.settings:
            facts[name] = text
    facts["Warnings"] = " ".join(profile.warnings)
    if profile.score:
        facts |= scope_facts(profile.score)
    facts[CSV_COLUMN] = ""
    titles = [_RELEASED_CSV_TITLES.get(column.title, column.title) for column in table.columns]
    rows = [[_rounded(cell) for cell in (*row, *facts.values())] for row in table.rows]
    write_csv(path, [*titles, *facts], rows)


def _rounded(cell: Cell) -> Cell:
    return round(cell, _CSV_DECIMALS) if isinstance(cell, float) else cell
