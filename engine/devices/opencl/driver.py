"""The driver seam on a device of this process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from engine.devices import sensors
from engine.devices.agent.ctypes_api import Context, check_not_forked
from engine.devices.device import INTEL, NVIDIA, POCL, Device
from engine.devices.interface import Built, Commands, Condition, Memory, Program, Timing
from engine.devices.opencl.buffers import Buffers
from engine.devices.opencl.building import build_all
from engine.devices.opencl.commands import CommandList
from engine.devices.opencl.describing import devices_in
from engine.devices.opencl.programs import Programs
from engine.errors import DeviceError
from engine.progress import Progress, silent

_REPORT_FAULTS = (NVIDIA, POCL, INTEL)
"""On these a kernel that faults fails the next call, or ends the process. OpenCL itself promises
to tell of it only through the kernel's own event."""


class Absent(DeviceError):
    """Its driver no longer lists the device."""


class Unopened(Absent):
    """Its driver's library does not open in this process."""


class OpenCLDriver:
    """`holding` keeps Python's lock while a run is queued, so that busy threads cannot delay it."""

    in_agent, link_ms = False, 0.0

    def __init__(self, device: Device, holding: bool = True) -> None:
        check_not_forked()
        place = device.platform, device.name, device.id.partition(":")[2]
        try:
            listed = devices_in(device.library)
        except OSError as error:
            raise Unopened(f"The driver of {device.label} no longer opens: {error}.") from error
        for found, api, handle in listed:
            if (found.platform, found.name, found.id.partition(":")[2]) == place:
                self._context, self._device, self._holding = Context(api, handle), found, holding
                break
        else:
            raise Absent(f"{device.label} is not available now. `layerscope doctor` says why.")
        self.programs = Programs(self._context, self._device)
        self._buffers = Buffers(self._context, in_host=self._device.kind == "cpu")
        self._lists: dict[str, CommandList] = {}

    def condition(self) -> Condition:
        return sensors.condition(self._device)

    def build(self, programs: Sequence[Program], progress: Progress = silent) -> list[Built]:
        return build_all(self.programs, self._device, programs, progress)

    def binary(self, program: str) -> bytes:
        return self.programs.binary(program)

    def allocate(self, sizes: Mapping[str, int]) -> None:
        for name, size in sizes.items():
            self._buffers.allocate(name, size)

    def store(self, contents: Mapping[str, Memory], progress: Progress = silent) -> None:
        for name, data in contents.items():
            self._buffers.store(name, data)

    def release(self, names: Sequence[str]) -> None:
        for name in names:
            self._lists.pop(name, None)
            self._buffers.named.pop(name, None)

    def write(self, buffer: str, data: Memory, offset: int = 0) -> None:
        self._buffers.copy("clEnqueueWriteBuffer", buffer, data, offset)

    def read(self, buffer: str, into: Memory, offset: int = 0) -> None:
        self._buffers.copy("clEnqueueReadBuffer", buffer, into, offset)

    def pinned(self, size: int, buffer: str = "") -> Memory:
        return self._buffers.pinned(size, buffer)

    def bind(self, name: str, commands: Commands) -> None:
        careful = self._device.platform not in _REPORT_FAULTS
        self._lists[name] = CommandList(
            self._context,
            commands,
            self.programs.named,
            self._buffers.named,
            self._holding,
            careful,
        )

    def launch(self, name: str, first: int, end: int) -> None:
        self._lists[name].launch(first, end)

    def run(self, name: str, inputs: Sequence[Memory], outputs: Sequence[Memory]) -> None:
        self._lists[name].run(inputs, outputs)

    def time(
        self,
        name: str,
        inputs: Sequence[Memory],
        outputs: Sequence[Memory],
        repeats: int,
        events: bool = False,
        gated: bool = False,
    ) -> list[Timing]:
        return [self._lists[name].time(inputs, outputs, events, gated) for _ in range(repeats)]

    def close(self) -> None:
        for name in "_lists", "_buffers", "programs", "_context":
            self.__dict__.pop(name, None)
