"""What a host has, and what its doctor says."""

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
_PATIENCE_SECONDS = 600
"""The agent's own probes end sooner."""
_MOST_DEVICES = 256
_surveys: dict[str, Survey] = {}


def discover(
    progress: Progress = silent, host: str | None = None, afresh: bool = False
) -> tuple[Device, ...]:
    """Every device that the host's drivers list, usable or not. A board is asked once."""
    if not is_board(name := host_name(host)):
        return tuple(replace(device, host=name) for device in inventory(progress).devices)
    if afresh or name not in _surveys:
        found = _ask(name, "survey", Survey, progress)
        if len(found.devices) > _MOST_DEVICES:
            raise DeviceError(f"{name} describes more devices than can exist.")
        devices = tuple(replace(each, host=name) for each in found.devices if _is_plausible(each))
        left_out = [_implausible(each) for each in found.devices if not _is_plausible(each)]
        for check in left_out:
            log.warning("%s", check.message)
        _surveys[name] = replace(found, devices=devices, notices=(*found.notices, *left_out))
    return _surveys[name].devices


def survey(host: str | None = None) -> Survey:
    devices = discover(host=host)
    return _surveys.get(host_name(host)) or Survey(devices, tuple(checks.notices()))


def notices(host: str | None = None) -> tuple[Check, ...]:
    return survey(host).notices


def diagnose(progress: Progress = silent, host: str | None = None) -> Diagnosis:
    if not is_board(name := host_name(host)):
        return diagnosis.diagnose(progress)
    found = _ask(name, "diagnose", Diagnosis, progress)
    reached = Check("ok", "Host", f"{name} answers. All that follows is about it.")
    return replace(found, findings=(reached, *found.findings))


def _ask(host: str, question: str, kind: type[T], progress: Progress) -> T:
    def relay(message: str, share: float | None) -> None:
        progress(f"{host}: {message or 'Looking for OpenCL drivers'}", share)

    with SshConnection(host, progress) as link:
        with suppress(OutputError):
            remember(host, boards().get(host, Board()))
        return checked(kind, link.call(question, progress=relay, timeout=_PATIENCE_SECONDS))


def _implausible(device: Device) -> Check:
    message = (
        f"The OpenCL driver {device.library:.200} reports impossible limits for "
        f"{device.name:.200}, so that device is left out."
    )
    return Check("error", "Driver", message, "Update the driver, or use another device.")


def _is_plausible(device: Device) -> bool:
    counts = device.compute_units, device.vector_width, device.max_work_group
    sizes = device.local_memory, device.global_memory, device.max_buffer, device.cache_size
    return bool(
        re.fullmatch(r"[0-9]{1,3}:[0-9]{1,3}", device.id)
        and device.max_work_items
        and all(0 < n < 2**32 for n in (*counts, *device.max_work_items))
        and all(0 <= n < 2**60 for n in (*sizes, device.host_memory, device.timer_ns))
    )
