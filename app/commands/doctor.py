"""`layerscope doctor`"""

from app.commands.console import progress_bar
from app.commands.options import Verbose
from app.commands.printing import print_lines
from engine.errors import DeviceError


def doctor(verbose: Verbose = False) -> int:
    """Check the OpenCL drivers and devices, and say how to mend them."""
    from engine.devices import diagnose

    with progress_bar() as progress:
        diagnosis = diagnose(progress)
    print_lines(diagnosis.text().splitlines())
    if not diagnosis.usable:
        raise DeviceError("No OpenCL device is usable.")
    return int(any(finding.level == "error" for finding in diagnosis.findings))
