"""Build programs, and keep their binaries on disk, each after its SHA-256 digest."""

from __future__ import annotations

import ctypes
import hashlib
import os
from contextlib import suppress
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_void_p
from pathlib import Path

from engine.devices.device import Device
from engine.devices.opencl.api import Context, Handle
from engine.devices.opencl.status import CallFailed, status_text
from engine.devices.seam import Built, Kernel, Program
from engine.errors import OutputError
from engine.storage import cache_file, replacing

_FORMAT = 2
_DIGEST_BYTES = 32
_SPACES = {0x119B: "global ", 0x119C: "local ", 0x119D: "constant "}


class Programs:
    def __init__(self, context: Context, device: Device) -> None:
        self._context, self._api, self._device = context, context.api, device
        self.named: dict[str, Handle] = {}

    def is_stored(self, program: Program) -> bool:
        return program.cache and os.path.exists(self._path(program))

    def build(self, program: Program) -> Built:
        if program.cache and (binary := self._stored(program)):
            built = self._build(program._replace(code=binary))
            if not built.failure:
                return built._replace(from_cache=True)
        built = self._build(program)
        if program.cache and not built.failure and (binary := self.binary(program.name)):
            with suppress(OutputError), replacing(self._path(program), make_folder=True) as draft:
                draft.write_bytes(hashlib.sha256(binary).digest() + binary)
        return built

    def binary(self, name: str) -> bytes:
        """PoCL finishes compiling when it is first asked for this."""
        program, size = self.named[name], c_size_t()
        with suppress(CallFailed):
            self._api.call(
                "clGetProgramInfo", program, 0x1165, ctypes.sizeof(size), byref(size), None
            )
            binary = ctypes.create_string_buffer(size.value)
            place = c_void_p(ctypes.addressof(binary))
            self._api.call(
                "clGetProgramInfo", program, 0x1166, ctypes.sizeof(place), byref(place), None
            )
            return binary.raw
        return b""

    def _path(self, program: Program) -> Path:
        device = self._device
        versions = device.driver, device.version, device.platform_version
        maker = device.platform, device.name, *versions
        return cache_file("programs", (_FORMAT, maker, program.options, program.code))

    def _stored(self, program: Program) -> bytes:
        """A driver may crash on a damaged binary, so it never sees one."""
        with suppress(OSError):
            stored = self._path(program).read_bytes()
            if stored[:_DIGEST_BYTES] == hashlib.sha256(stored[_DIGEST_BYTES:]).digest():
                return stored[_DIGEST_BYTES:]
        return b""

    def _build(self, program: Program) -> Built:
        api, context, device = self._api, self._context.handle, self._context.device
        code = program.code.encode() if isinstance(program.code, str) else bytes(program.code)
        text, length, status = c_char_p(code), c_size_t(len(code)), ctypes.c_int32()
        if isinstance(program.code, str):
            create = api.function("clCreateProgramWithSource")
            own = create(context, 1, byref(text), byref(length), byref(status))
        else:
            create = api.function("clCreateProgramWithBinary")
            own = create(context, 1, byref(device), byref(length), byref(text), None, byref(status))
        if status.value:
            return Built(status_text(status.value), "", False, {})
        handle, log = self._context.own("Program", own), ""
        options = program.options.encode()
        failure = api.function("clBuildProgram")(handle, 1, byref(device), options, None, None)
        with suppress(CallFailed):
            log = api.text("clGetProgramBuildInfo", handle, device, 0x1183)
        if failure:
            return Built(status_text(failure), log, False, {})
        self.named[program.name] = handle
        return Built(
            "", log, False, self._kernels(handle, "-cl-kernel-arg-info" in program.options)
        )

    def _kernels(self, program: Handle, with_parameters: bool) -> dict[str, Kernel]:
        api, device, count = self._api, self._context.device, c_uint32()
        api.function("clCreateKernelsInProgram")(program, 0, None, byref(count))
        made, kernels = (c_void_p * count.value)(), {}
        if made:
            api.call("clCreateKernelsInProgram", program, count, made, None)
        for kernel in [self._context.own("Kernel", each) for each in made]:
            arguments = api.number("clGetKernelInfo", kernel, 0x1191)
            kernels[api.text("clGetKernelInfo", kernel, 0x1190)] = Kernel(
                api.number("clGetKernelWorkGroupInfo", kernel, device, 0x11B0),
                api.sizes("clGetKernelWorkGroupInfo", kernel, device, 0x11B1),
                arguments,
                self._parameters(kernel, arguments) if with_parameters else (),
            )
        return kernels

    def _parameters(self, kernel: Handle, count: int) -> tuple[tuple[str, str], ...]:
        def parameter(index: int) -> tuple[str, str]:
            about = "clGetKernelArgInfo", kernel, index
            space = _SPACES.get(self._api.number(*about, 0x1196), "")
            return space + self._api.text(*about, 0x1198), self._api.text(*about, 0x119A)

        with suppress(CallFailed):
            return tuple(map(parameter, range(count)))
        return ()
