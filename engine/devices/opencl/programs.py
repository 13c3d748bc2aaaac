"""Build the programs of one context, and cache their binaries on disk.

Starting a compiler and parsing its headers takes longer than compiling most kernels. So several
programs are concatenated and built as one, each with a suffix on its symbols. The cache holds that
combined binary once, and for each of its programs a reference to it.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from engine.devices.device import POCL, Device
from engine.devices.interface import Built, Kernel, Program
from engine.devices.opencl import pocl
from engine.devices.opencl.backend import Context, KernelHandle, KernelQuery, ProgramHandle
from engine.devices.status import CallFailed, status_text
from engine.storage import cache_file, read_checked, write_checked

_CACHE_FORMAT = 3
_REFERENCE = b"part-of "
"""Begins a cache entry that holds the name of a combined program and a suffix, not a binary."""
_ADDRESS_SPACES = {0x119B: "global ", 0x119C: "local ", 0x119D: "constant "}
"""The keyword for each `CL_KERNEL_ARG_ADDRESS_...` value."""


class LoadedProgram(NamedTuple):
    """A program that is ready for kernels to be created from it."""

    handle: ProgramHandle
    suffix: str
    """What the names of its kernels end in, if it is part of a combined program."""


class Programs:
    """The programs of one context, by name."""

    def __init__(self, context: Context, device: Device) -> None:
        self._context = context
        self._device = device
        self.by_name: dict[str, LoadedProgram] = {}
        self._combined: dict[str, Built] = {}

    def is_cached(self, program: Program) -> bool:
        """Return whether the cache has an entry for a program, without checking that entry."""
        return program.cache and os.path.exists(self._cache_path(program))

    def build(self, programs: Sequence[Program]) -> list[Built]:
        """Load programs from the cache, and build the others as one.

        If there are several, they must have the same options and list their `symbols`.
        """
        results = {each.name: self._load_from_cache(each) for each in programs}
        missing = [each for each in programs if not results[each.name]]
        if len(missing) > 1:
            results.update(self._build_combined(missing))
        return [results[each.name] or self._build_alone(each) for each in programs]

    def binary(self, name: str) -> bytes:
        """Return a program's binary, or nothing. PoCL generates its machine code only now."""
        with suppress(CallFailed):
            return self._context.program_binary(self.by_name[name].handle)
        return b""

    def close(self) -> None:
        """Release the programs one by one, so that other threads can run in between.

        pyopencl holds Python's lock while it releases one, which takes PoCL some milliseconds.
        """
        while self.by_name:
            self.by_name.popitem()

    def _cache_path(self, program: Program) -> Path:
        device = self._device
        versions = (device.driver, device.version, device.platform_version)
        compiler = (device.platform, device.name, *versions)
        return cache_file("programs", (_CACHE_FORMAT, compiler, program.options, program.code))

    def _load_from_cache(self, program: Program) -> Built | None:
        entry = read_checked(self._cache_path(program)) if program.cache else b""
        if not entry:
            return None
        if not entry.startswith(_REFERENCE):
            built = self._build(program._replace(code=entry))
            return None if built.failure else built._replace(from_cache=True)
        _, combined_name, suffix = entry.decode().split()
        if combined_name not in self._combined:
            binary = read_checked(cache_file("programs", combined_name))
            if not binary:
                return None
            combined = Program(combined_name, binary, program.options)
            self._combined[combined_name] = self._build(combined)
        if self._combined[combined_name].failure:
            return None
        return self._take_part(program, combined_name, suffix)._replace(from_cache=True)

    def _build_alone(self, program: Program) -> Built:
        built = self._build(program)
        if program.cache and not built.failure:
            binary = self.binary(program.name)
            if binary:
                write_checked(self._cache_path(program), binary)
        return built

    def _build_combined(self, programs: Sequence[Program]) -> dict[str, Built]:
        """Build programs as one. The result is empty if any of them does not compile."""
        suffixes = [f"_part{index}" for index in range(len(programs))]
        source = "".join(map(Program.renamed, programs, suffixes))
        combined = Program("", source, programs[0].options)
        name = self._cache_path(combined).name
        self._combined[name] = self._build(combined._replace(name=name))
        if self._combined[name].failure:
            return {}
        binary = self.binary(name)
        if binary:
            write_checked(cache_file("programs", name), binary)
            for program, suffix in zip(programs, suffixes):
                write_checked(self._cache_path(program), _REFERENCE + f"{name} {suffix}".encode())
        return {
            program.name: self._take_part(program, name, suffix)
            for program, suffix in zip(programs, suffixes)
        }

    def _take_part(self, program: Program, combined_name: str, suffix: str) -> Built:
        """Register a program as the part of a combined one whose symbols end in `suffix`."""
        self.by_name[program.name] = LoadedProgram(self.by_name[combined_name].handle, suffix)
        combined = self._combined[combined_name]
        kernels = {
            name[: -len(suffix)]: kernel
            for name, kernel in combined.kernels.items()
            if name.endswith(suffix)
        }
        return combined._replace(kernels=kernels)

    def _build(self, program: Program) -> Built:
        if self._device.platform == POCL:
            pocl.check_disk_space(program.code)
        handle, status, log = self._context.build_program(program.code, program.options)
        if status:
            return Built(status_text(status), log, False, {})
        self.by_name[program.name] = LoadedProgram(handle, "")
        with_parameters = "-cl-kernel-arg-info" in program.options
        kernels = {}
        for kernel in self._context.kernels_in(handle):
            name = self._context.kernel_info(kernel, KernelQuery.FUNCTION_NAME)
            kernels[name] = self._describe_kernel(kernel, with_parameters)
        return Built("", log, False, kernels)

    def _describe_kernel(self, kernel: KernelHandle, with_parameters: bool) -> Kernel:
        context = self._context
        count = context.kernel_info(kernel, KernelQuery.NUM_ARGS)
        parameters: tuple[tuple[str, str], ...] = ()
        if with_parameters:
            with suppress(CallFailed):  # A program that came as a binary may not know them.
                parameters = tuple(self._parameter(kernel, index) for index in range(count))
        return Kernel(
            max_group=context.work_group_info(kernel, KernelQuery.WORK_GROUP_SIZE),
            required_group=context.work_group_info(kernel, KernelQuery.COMPILE_WORK_GROUP_SIZE),
            arguments=count,
            parameters=parameters,
            private_bytes=self._private_bytes(kernel),
        )

    def _private_bytes(self, kernel: KernelHandle) -> int:
        """Ask for a kernel's private memory and, on Intel's GPUs, for its spills."""
        queries = [KernelQuery.PRIVATE_MEM_SIZE]
        if "cl_intel_required_subgroup_size" in self._device.extensions:
            queries.append(KernelQuery.SPILL_MEM_SIZE_INTEL)
        total = 0
        for query in queries:
            with suppress(CallFailed):  # pyopencl, for one, does not know Intel's query.
                total += self._context.work_group_info(kernel, query)
        return total

    def _parameter(self, kernel: KernelHandle, index: int) -> tuple[str, str]:
        """Return the type of a kernel's parameter, with its address space, and its name."""
        info = self._context.parameter_info
        space = _ADDRESS_SPACES.get(info(kernel, index, KernelQuery.ARG_ADDRESS_QUALIFIER), "")
        type_name = info(kernel, index, KernelQuery.ARG_TYPE_NAME)
        return space + type_name, info(kernel, index, KernelQuery.ARG_NAME)
