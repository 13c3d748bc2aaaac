"""The `layerscope devices` command."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from app.commands.console import progress_bar, say
from app.commands.options import BoardLibrary, BoardPython, Host, Verbose, describe_board, flag
from app.commands.printing import print_lines

if TYPE_CHECKING:
    from engine.devices import Device, Peaks


def devices(
    as_json: Annotated[bool, flag("Print a list of objects.", "--json")] = False,
    measure: Annotated[bool, flag("Measure the peaks of each device.", "--measure")] = False,
    device: Annotated[str | None, flag("Only this one, with all of its limits.")] = None,
    host: Host = None,
    library: BoardLibrary = None,
    python: BoardPython = None,
    verbose: Verbose = False,
) -> None:
    """List the OpenCL devices, and measure their limits."""
    from engine.devices import (
        crashed,
        discover,
        load_only_drivers_of,
        measure_peaks,
        named,
        notices,
        select,
    )

    describe_board(host, library, python)
    with progress_bar() as progress:
        found = discover(progress, host, afresh=True)
    shown = [named(device, host)] if device else found
    if measure and device:
        load_only_drivers_of(shown)
    measured = {}
    for each in shown:
        if measure and each.usable and (device or not crashed(each)):
            say(f"Measuring {each.label}")
            with progress_bar() as progress:
                measured[each] = measure_peaks(each, progress)
    if as_json:
        print(json.dumps([_record(each, measured.get(each)) for each in shown], indent=2))
    else:
        for each in shown:
            print_lines(_lines(each, measured.get(each), in_full=bool(device)))
    for notice in notices(host):
        if notice.subject in ("GPU", "Permission"):  # The others were logged, or are in the list.
            say(f"{notice.message} {notice.fix}")
    if not device:
        say(f"Without --device, Layerscope uses {select(host=host).id}.")


def _record(device: "Device", peaks: "Peaks | None") -> dict[str, Any]:
    """Return a device as an object for `--json`."""
    from engine.devices import crashed, stored_peaks

    peaks = peaks or stored_peaks(device)
    state = {"key": device.key, "usable": device.usable, "crashed": crashed(device)}
    return asdict(device) | state | {"peaks": peaks and asdict(peaks)}


def _lines(device: "Device", peaks: "Peaks | None", in_full: bool) -> list[str]:
    """Return the lines that describe a device, briefly or in full."""
    from engine.devices import crashed, facts, stored_peaks
    from engine.planning import gpu_title

    rows = facts(device) | {"Extensions": " ".join(device.extensions)}
    if not in_full:
        brief = ("Kind", "Self-test", "Device version", "Driver version", "Global memory")
        rows = {name: rows[name] for name in brief if name in rows}
    elif title := gpu_title(device):
        rows["Planned as"] = title
    if crashed(device):
        rows["Last use"] = "Crashed, so it is used only if --device names it"
    peaks = peaks or stored_peaks(device)
    if peaks:
        rows |= peaks.facts()
    lines = [f"     {name:26}{value}" for name, value in rows.items()]
    return [f"{device.id}  {device.label}", *lines, ""]
