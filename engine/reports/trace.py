"""Write a typical run in the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from pathlib import Path
from typing import Any

from engine.overwriting import FileKind
from engine.profiling.profile import Profile
from engine.reports.conclusions import setup
from engine.reports.tables import steps_table
from engine.reports.timeline import LANES, blocks

TRACE = FileKind("trace", "a trace", (".json",))


def write_trace(profile: Profile, path: Path | str, overwrite: bool = False) -> None:
    """Write the run with one thread for each lane. A kernel's details are its step's row."""
    table = steps_table(profile).filled()
    titles = [column.title for column in table.columns]
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": profile.title}},
        *(
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": lane + 1, "args": {"name": name}}
            for lane, name in enumerate(LANES)
        ),
    ]
    for block in blocks(profile):
        facts = {} if block.step is None else dict(zip(titles, table.rows[block.step], strict=True))
        events.append({
            "ph": "X", "name": block.name, "cat": LANES[block.lane].lower(), "pid": 1,
            "tid": block.lane + 1, "ts": round(block.start_ms * 1000, 3),
            "dur": round(block.ms * 1000, 3), "args": facts,
        })  # fmt: skip
    about = {**setup(profile), "Warnings": " ".join(profile.warnings)}
    trace = {"traceEvents": events, "displayTimeUnit": "ms", "otherData": about}
    with TRACE.writing(Path(path), overwrite) as draft:
        draft.write_text(json.dumps(trace) + "\n", encoding="utf-8")
