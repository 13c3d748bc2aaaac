"""Build programs, and keep their binaries on disk, each after its SHA-256 digest.

A compiler's start and its headers take longer than most kernels do. So several programs are built
as one, each with a suffix on its names. The cache holds that binary once, and for each of its
programs a note of where it is.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from contextlib import suppress
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_void_p
from pathlib import Path

from engine.devices.agent.ctypes_api import Context, Handle
from engine.devices.device import POCL, Device
from engine.devices.interface import Built, Kernel, Program
from engine.devices.opencl import pocl
from engine.devices.status import CallFailed, status_text
from engine.storage import cache_file, read_checked, write_checked

_FORMAT = 3
_NOTE = b"part-of "
_SPACES = {0x119B: "global ", 0x119C: "local ", 0x119D: "constant "}


class Programs:
    def __init__(self, context: Context, device: Device) -> None:
        self._context, self._api, self._device = context, context.api, device
        self.named: dict[str, tuple[Handle, str]] = {}
        """With the suffix of its kernels' names."""
        self._shared: dict[str, Built] = {}

    def is_stored(self, program: Program) -> bool:
        return program.cache and os.path.exists(self._path(program))

    def build(self, programs: Sequence[Program]) -> list[Built]:
        """They have the same options, and `symbols` if they are several."""
        recalled = {each.name: self._recall(each) for each in programs}
        missing = [each for each in programs if not recalled[each.name]]
        made = self._build_together(missing) if len(missing) > 1 else {}
        return [recalled[p.name] or made.get(p.name) or self._build_alone(p) for p in programs]

    def binary(self, name: str) -> bytes:
        """PoCL finishes compiling when it is first asked for this."""
        program, size = self.named[name][0], c_size_t()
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

    def _recall(self, program: Program) -> Built | None:
        if not (program.cache and (stored := read_checked(self._path(program)))):
            return None
        if not stored.startswith(_NOTE):
            built = self._build(program._replace(code=stored))
            return None if built.failure else built._replace(from_cache=True)
        _, name, suffix = stored.decode().split()
        if name not in self._shared and (binary := read_checked(cache_file("programs", name))):
            self._shared[name] = self._build(Program(name, binary, program.options))
        if name not in self._shared or self._shared[name].failure:
            return None
        return self._part(program, name, suffix)._replace(from_cache=True)

    def _build_alone(self, program: Program) -> Built:
        built = self._build(program)
        if program.cache and not built.failure and (binary := self.binary(program.name)):
            write_checked(self._path(program), binary)
        return built

    def _build_together(self, programs: Sequence[Program]) -> dict[str, Built]:
        """Nothing if one of them fails."""
        suffixes = [f"_part{number}" for number in range(len(programs))]
        whole = Program("", "".join(map(Program.renamed, programs, suffixes)), programs[0].options)
        name = self._path(whole).name
        self._shared[name] = self._build(whole._replace(name=name))
        if self._shared[name].failure:
            return {}
        if binary := self.binary(name):
            write_checked(cache_file("programs", name), binary)
            for program, suffix in zip(programs, suffixes):
                write_checked(self._path(program), _NOTE + f"{name} {suffix}".encode())
        return {p.name: self._part(p, name, suffix) for p, suffix in zip(programs, suffixes)}

    def _part(self, program: Program, name: str, suffix: str) -> Built:
        self.named[program.name], whole = (self.named[name][0], suffix), self._shared[name]
        own = {key[: -len(suffix)]: k for key, k in whole.kernels.items() if key.endswith(suffix)}
        return whole._replace(kernels=own)

    def _build(self, program: Program) -> Built:
        api, context, device = self._api, self._context.handle, self._context.device
        if self._device.platform == POCL:
            pocl.check_disk_space(program.code)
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
        self.named[program.name] = handle, ""
        return Built(
            "", log, False, self._kernels(handle, "-cl-kernel-arg-info" in program.options)
        )

    def _kernels(self, program: Handle, with_parameters: bool) -> dict[str, Kernel]:
        api, device, count = self._api, self._context.device, c_uint32()
        api.function("clCreateKernelsInProgram")(program, 0, None, byref(count))
        made, kernels = (c_void_p * count.value)(), {}
        if made:
            api.call("clCreateKernelsInProgram", program, count, made, None)
        for kernel in [self._context.own("Kernel", each) for each in made if each]:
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
