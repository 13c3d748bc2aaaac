"""The `layerscope doctor` command."""

from app.commands.console import progress_bar
from app.commands.options import BoardLibrary, BoardPython, Host, Verbose, describe_board
from app.commands.printing import print_lines
from engine.errors import DeviceError


def doctor(
    host: Host = None,
    library: BoardLibrary = None,
    python: BoardPython = None,
    verbose: Verbose = False,
) -> int:
    """Check the OpenCL drivers and devices, and say how to fix them."""
    from engine.devices import diagnose

    describe_board(host, library, python)
    with progress_bar() as progress:
        diagnosis = diagnose(progress, host)
    print_lines(diagnosis.text().splitlines())
    if not diagnosis.usable:
        raise DeviceError("No OpenCL device is usable.")
    return int(any(finding.level == "error" for finding in diagnosis.findings))
