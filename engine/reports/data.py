"""The reports that programs read: versioned JSON, which opens again, and CSV."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from engine.errors import InputError
from engine.profiling.breakdown import steady_state
from engine.profiling.records import Profile
from engine.profiling.roofline import headroom
from engine.reports.advice import advise
from engine.reports.conclusions import setup
from engine.reports.selection import classes_table, scope_facts
from engine.reports.tables import kind_totals, steps_table
from engine.spreadsheet import write_csv
from engine.stamps import CSV_COLUMN

FORMAT = 1
MAX_BYTES = 100_000_000


def write_json(profile: Profile, path: Path) -> None:
    path.write_text(json.dumps(as_json(profile), indent=1) + "\n", encoding="utf-8")


def as_json(profile: Profile) -> dict[str, Any]:
    """The profile's fields, and beside them what follows from those, which reading ignores."""
    report = {"format": FORMAT, **asdict(profile)}
    report |= {
        "runs": len(profile.run_ms),
        "images_per_s": profile.images_per_s,
        "account": [{"label": e.key, "ms": e.ms, "total": e.total} for e in steady_state(profile)],
        "advice": [each.text for each in advise(profile)],
        "ms_by_kind": kind_totals(profile),
    }
    if score := profile.score:
        report |= {"images": score.images, "metrics": score.metrics}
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
    """The profile in a JSON report."""
    from pydantic import TypeAdapter, ValidationError

    path = Path(path)
    advice = "`layerscope profile MODEL --report FILE.json` writes one."
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path.name} is over {MAX_BYTES // 10**6} MB, the limit for a report."
            )
        report = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name} is not a JSON report ({error}). {advice}") from None
    if not isinstance(report, dict) or "format" not in report:
        raise InputError(f"{path.name} is JSON, but not a profile's report. {advice}")
    if report["format"] != FORMAT:
        raise InputError(
            f"{path.name} has format {report['format']!r}, and this Layerscope reads format "
            f"{FORMAT}. Open it with the version that wrote it."
        )
    try:
        return TypeAdapter(Profile).validate_python(report)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its data"
        raise InputError(f"{path.name} is damaged at {where}: {first['msg']}.") from None


def write_sheet(profile: Profile, path: Path) -> None:
    """One row a step. Each repeats the set-up, so that sheets can be stacked and filtered.

    An evaluation's has a row for each class instead.
    """
    table = classes_table(profile.score) if profile.score else steps_table(profile).filled()
    facts = {f"Latency {name} ms": ms for name, ms in asdict(profile.latency_ms).items()}
    facts |= {
        name: text for name, text in setup(profile).items() if name not in profile.model.settings
    }
    facts |= {"Warnings": " ".join(profile.warnings)}
    if profile.score:
        facts |= scope_facts(profile.score)
    facts[CSV_COLUMN] = ""
    titles = {  # Programs read these columns, so they keep the titles that they were released with.
        "Images": "Pictures",
        "#": "Number",
        "%": "Share %",
        "Device": "Step's device",
        "Headroom ms": "Could win ms",
    }
    header = [*(titles.get(column.title, column.title) for column in table.columns), *facts]
    rows = [[*row, *facts.values()] for row in table.rows]
    write_csv(path, header, [[round(c, 6) if isinstance(c, float) else c for c in r] for r in rows])
