"""Fill the program cache from child processes, for PoCL, which compiles on one core a process.

A child only saves time: whatever it fails to leave in the cache, the parent builds itself.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyopencl as cl

from engine.devices import Device
from engine.devices.discovery.probe import child_environment
from engine.devices.opencl import loader
from engine.kernels.launch import Launch
from engine.runtime import program_cache


@contextmanager
def children(
    device: Device, flags: str, shares: Sequence[Sequence[Launch]]
) -> Iterator[list["subprocess.Popen[bytes]"]]:
    """Start a child for each share. Those still running at the end are stopped."""
    with ExitStack() as stack:
        started = []
        for share in shares:
            programs = [
                (str(program_cache.path_for(device, flags, x.source)), x.kernel, x.source)
                for x in share
            ]
            job = stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
            json.dump([device.library, device.name, flags, programs], job)
            job.seek(0)
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=job,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=child_environment(),
            )
            started.append(stack.enter_context(child))
            stack.callback(child.kill)
        yield started


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(5)  # The window goes first.
    library, name, flags, programs = json.load(sys.stdin)
    found = (device for platform in loader.load([library]) for device in platform.get_devices())
    context = cl.Context([next(device for device in found if device.name.strip() == name)])
    for path, kernel, source in programs:
        program_cache.build(context, flags, Path(path), kernel, source)


if __name__ == "__main__":
    main()
