"""Build OpenCL programs once, and keep their binaries for the next start."""

import hashlib
import logging
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyopencl as cl

from engine.devices import Device
from engine.devices.opencl import errors
from engine.errors import DeviceError, OutputError
from engine.kernels.custom import CustomLaunch
from engine.kernels.launch import Launch
from engine.progress import Progress
from engine.runtime import custom
from engine.storage import cache_folder, replacing

FORMAT = 1
DIGEST_BYTES = 32
BUILD_IN_PARALLEL = ("NVIDIA CUDA", "Intel(R) OpenCL")
"""The platforms that were seen to bear it. Oclgrind, for one, crashes."""
log = logging.getLogger(__name__)

# PoCL compiles a kernel for any work-group size when asked for its binary. Without this it would
# compile it again at the first launch, for no gain.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")


class Programs:
    """The programs of one context."""

    def __init__(self, context: Any, device: Device, flags: str) -> None:
        self.built = self.cached = 0
        self._context, self._device, self._flags = context, device, flags
        # Without -w, clang-based drivers count their warnings aloud on standard error.
        self._options = f"-w {flags}".encode()
        self._programs: dict[str, Any] = {}

    def prepare(self, launches: Iterable[Launch], progress: Progress) -> None:
        """Build many at once, where the driver can. Ours leave failures for `kernel` to raise."""
        waiting = {
            launch.source: launch for launch in launches if launch.source not in self._programs
        }
        threads = min(8, os.cpu_count() or 1) if self._device.platform in BUILD_IN_PARALLEL else 1
        pool = ThreadPoolExecutor(threads, "layerscope-build")
        try:
            for done, _ in enumerate(pool.map(self._program, waiting.values())):
                progress("Building kernels", (done + 1) / len(waiting))
        finally:
            pool.shutdown(cancel_futures=True)

    def has(self, launch: Launch) -> bool:
        return launch.source in self._programs

    def kernel(self, launch: Launch) -> Any:
        program = self._program(launch)
        if isinstance(program, str):
            raise DeviceError(program)
        if isinstance(launch, CustomLaunch):
            return custom.find_kernel(program, launch.op)
        return cl.Kernel(program, launch.kernel)

    def binary(self, launch: Launch) -> tuple[bytes, dict[str, list[tuple[str, str]]]]:
        """A program's binary, and each of its kernels' parameters, which a binary may forget."""
        program = self._program(launch)
        with errors(f"reading the binary of {launch.kernel}"):
            if binary := program.get_info(cl.program_info.BINARIES)[0]:
                return binary, {
                    k.function_name: custom.parameters(k) for k in program.all_kernels()
                }
        raise DeviceError(f"The driver of {self._device.label} gives no binaries.")

    def _program(self, launch: Launch) -> Any:
        """The built program, or why it did not build."""
        if launch.source not in self._programs and isinstance(launch, CustomLaunch):
            program = custom.build_program(launch, self._context, self._device, self._flags)
            self._programs[launch.source] = program
            self.built += 1
        elif launch.source not in self._programs:
            identity = (FORMAT, self._device.key, self._device.driver, self._flags, launch.source)
            path = cache_folder() / "programs" / hashlib.sha256(repr(identity).encode()).hexdigest()
            self._programs[launch.source] = self._load(path, launch) or self._build(path, launch)
        return self._programs[launch.source]

    def _load(self, path: Path, launch: Launch) -> Any:
        with suppress(OSError, cl.Error):
            stored = path.read_bytes()
            digest, binary = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
            # A driver may crash on a damaged binary, so it never sees one.
            if binary and digest == hashlib.sha256(binary).digest():
                program = cl._cl._Program(self._context, self._context.devices, [binary])
                program._build(self._options)
                self.cached += 1
                return program
        return None

    def _build(self, path: Path, launch: Launch) -> Any:
        program = cl._cl._Program(self._context, launch.source)
        failure = None
        try:
            program._build(self._options)
        except cl.Error as error:
            failure = f"CL_{cl.status_code.to_string(error.code, 'ERROR_%d')} ({error.code})"
        text = program.get_build_info(self._context.devices[0], cl.program_build_info.LOG).strip()
        if failure:
            flags = f" with the options '{self._flags}'" if self._flags else ""
            return f"The kernel {launch.kernel} did not build{flags}: {failure}.\n{text}".strip()
        log.debug("Built %s. %s", launch.kernel, text)
        self.built += 1
        binary = program.get_info(cl.program_info.BINARIES)[0]
        with suppress(OutputError), replacing(path) as draft:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(binary).digest() + binary)
        return program
