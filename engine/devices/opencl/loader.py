"""Prepare the OpenCL loader, and read what it lists."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.devices.device import Device
from engine.devices.discovery.installed import cpu_extra


def load(libraries: Sequence[str]) -> list[Any]:
    """Start the loader with these drivers alone, and return its platforms.

    The loader reads its environment once, so this must be a process's first OpenCL call. An empty
    name stands for all that the system offers.
    """
    import pyopencl as cl

    _prepare_pocl()
    with tempfile.TemporaryDirectory(prefix="layerscope-") as folder:
        if "" in libraries or sys.platform != "linux":
            named = [os.environ.get("OCL_ICD_FILENAMES"), *cpu_extra(), *libraries]
            settings = {"OCL_ICD_FILENAMES": os.pathsep.join(filter(None, named))}
        else:
            # Every Linux loader reads a folder; only recent ones know OCL_ICD_FILENAMES.
            for number, library in enumerate(libraries):
                Path(folder, f"{number}.icd").write_bytes(os.fsencode(library) + b"\n")
            settings = {"OCL_ICD_VENDORS": folder, "PYOPENCL_HOME": folder, "OCL_ICD_FILENAMES": ""}
        with _environment(settings), suppress(cl.Error):
            return cl.get_platforms()
    return []


def _prepare_pocl() -> None:
    """PoCL reads these whenever it first needs them, so they stay set."""
    # It compiles a kernel for any work-group size when asked for its binary. Without this it would
    # compile it again at the first launch, for no gain.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    # Linux often wakes two of its threads on one core, which nearly doubles a small network's time.
    # Pinning puts thread n on core n, so it suits only a process that has all cores.
    limited = {"POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"} & os.environ.keys()
    if sys.platform == "linux" and len(os.sched_getaffinity(0)) == os.cpu_count() and not limited:
        os.environ.setdefault("POCL_AFFINITY", "1")


@contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    """Change variables for a moment, so that programs started later inherit the user's own."""

    def apply(values: dict[str, str]) -> None:
        for name, value in values.items():
            if value:
                os.environ[name] = value
            else:
                os.environ.pop(name, None)

    before = {name: os.environ.get(name, "") for name in settings}
    apply(settings)
    try:
        yield
    finally:
        apply(before)


def devices_of(platform: Any) -> list[tuple[Device, Any]]:
    """Each device of a `pyopencl.Platform`, as data and as a handle. None has a number yet."""
    import pyopencl as cl

    try:
        return [(_describe(platform, handle), handle) for handle in platform.get_devices()]
    except cl.Error:
        return []


def _describe(platform: Any, handle: Any) -> Device:
    import pyopencl as cl

    def ask(owner: Any, name: str, default: Any) -> Any:
        try:
            answer = getattr(owner, name)
        except (cl.Error, UnicodeError):  # Old and odd drivers refuse some questions.
            return default
        return answer.strip() if isinstance(answer, str) else answer

    kind = ask(handle, "type", 0)
    device = Device(
        id="",
        platform=ask(platform, "name", "Unnamed platform"),
        platform_vendor=ask(platform, "vendor", ""),
        platform_version=ask(platform, "version", ""),
        name=ask(handle, "name", "Unnamed device"),
        vendor=ask(handle, "vendor", ""),
        kind="gpu"
        if kind & cl.device_type.GPU
        else "cpu"
        if kind & cl.device_type.CPU
        else "other",
        version=ask(handle, "version", ""),
        language=ask(handle, "opencl_c_version", ""),
        driver=ask(handle, "driver_version", ""),
        has_compiler=bool(ask(handle, "compiler_available", True)),
        compute_units=ask(handle, "max_compute_units", 1) or 1,
        clock_mhz=ask(handle, "max_clock_frequency", 0),
        timer_ns=ask(handle, "profiling_timer_resolution", 0),
        vector_width=ask(handle, "native_vector_width_float", 1) or 1,
        max_work_group=ask(handle, "max_work_group_size", 1),
        max_work_items=tuple(ask(handle, "max_work_item_sizes", (1, 1, 1))),
        local_memory=ask(handle, "local_mem_size", 0),
        global_memory=ask(handle, "global_mem_size", 0),
        max_buffer=ask(handle, "max_mem_alloc_size", 0),
        cache_size=ask(handle, "global_mem_cache_size", 0),
        shares_host_memory=bool(ask(handle, "host_unified_memory", False)),
        extensions=tuple(ask(handle, "extensions", "").split()),
    )
    return replace(device, problem=_shortcoming(device))


def _shortcoming(device: Device) -> str | None:
    version = re.match(r"OpenCL (\d+)\.(\d+)", device.version)
    lacks = []
    if version and (int(version[1]), int(version[2])) < (1, 2):
        lacks.append(f"It offers {version[0]}, which is older than OpenCL 1.2.")
    if not device.has_compiler:
        lacks.append("It has no compiler, as with an FPGA, so it runs only precompiled kernels.")
    return " ".join(lacks) or None
