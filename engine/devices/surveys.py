"""Ask a host, which is this machine or a board, for its devices and for its doctor's findings."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from engine.devices.device import Device, is_board
from engine.devices.discovery.inventory import inventory
from engine.devices.doctor import checks, diagnosis
from engine.devices.doctor.checks import Check, Survey
from engine.devices.doctor.diagnosis import Diagnosis
from engine.devices.hosts import Board, boards, host_name, remember
from engine.devices.remote.driver import checked
from engine.devices.remote.ssh import SshConnection
from engine.errors import DeviceError, OutputError
from engine.progress import Progress, silent

log = logging.getLogger(__name__)

T = TypeVar("T")

_BOARD_TIMEOUT_SECONDS = 600
"""How long a board may take to test its drivers. Its own probes time out sooner."""
_MAX_DEVICES = 256

_surveys: dict[str, Survey] = {}
"""What each board answered when it was last asked."""


def discover(
    progress: Progress = silent, host: str | None = None, afresh: bool = False
) -> tuple[Device, ...]:
    """Return every device that the host's drivers list, usable or not.

    A board is asked only once, unless `afresh` is set.
    """
    name = host_name(host)
    if not is_board(name):
        return tuple(replace(device, host=name) for device in inventory(progress).devices)
    if afresh or name not in _surveys:
        _surveys[name] = _survey_board(name, progress)
    return _surveys[name].devices


def survey(host: str | None = None) -> Survey:
    """Return the host's devices, with the notices about them."""
    devices = discover(host=host)
    return _surveys.get(host_name(host)) or Survey(devices, tuple(checks.notices()))


def notices(host: str | None = None) -> tuple[Check, ...]:
    """Return what the user should be told about the host at start-up, even if a device works."""
    return survey(host).notices


def diagnose(progress: Progress = silent, host: str | None = None) -> Diagnosis:
    """Run the doctor on the host."""
    name = host_name(host)
    if not is_board(name):
        return diagnosis.diagnose(progress)
    found = _ask_board(name, "diagnose", Diagnosis, progress)
    reached = Check("ok", "Host", f"{name} answers. All that follows is about it.")
    return replace(found, findings=(reached, *found.findings))


def _survey_board(host: str, progress: Progress) -> Survey:
    found = _ask_board(host, "survey", Survey, progress)
    if len(found.devices) > _MAX_DEVICES:
        raise DeviceError(f"{host} describes more devices than can exist.")
    devices = []
    findings = list(found.notices)
    for device in found.devices:
        if _is_plausible(device):
            devices.append(replace(device, host=host))
            continue
        message = (
            f"The OpenCL driver {device.library:.200} reports impossible limits for "
            f"{device.name:.200}, so that device is left out."
        )
        log.warning("%s", message)
        findings.append(Check("error", "Driver", message, "Update it, or use another device."))
    return replace(found, devices=tuple(devices), notices=tuple(findings))


def _ask_board(host: str, request: str, answer_type: type[T], progress: Progress) -> T:
    def report(message: str, fraction: float | None) -> None:
        progress(f"{host}: {message or 'Looking for OpenCL drivers'}", fraction)

    with SshConnection(host, progress) as agent:
        with suppress(OutputError):
            remember(host, boards().get(host, Board()))
        answer = agent.call(request, progress=report, timeout=_BOARD_TIMEOUT_SECONDS)
        return checked(answer_type, answer)


def _is_plausible(device: Device) -> bool:
    """Return whether the planner can safely compute with the device's limits."""
    counts = [device.compute_units, device.vector_width, device.max_work_group]
    sizes = [device.local_memory, device.global_memory, device.max_buffer, device.cache_size]
    return bool(
        re.fullmatch(r"[0-9]{1,3}:[0-9]{1,3}", device.id)
        and device.max_work_items
        and all(0 < count < 2**32 for count in (*counts, *device.max_work_items))
        and all(0 <= size < 2**60 for size in (*sizes, device.host_memory, device.timer_ns))
    )
