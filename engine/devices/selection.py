"""Choose a device: the one that was asked for, or else the best."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, TypeAlias, Union

from engine.devices.device import Device, is_board
from engine.devices.discovery.crashes import crashed
from engine.devices.discovery.inventory import rank
from engine.devices.doctor.checks import crash_notices, no_driver_fix
from engine.devices.hosts import host_name
from engine.devices.in_process.matching import is_pyopencl_device, matching_device
from engine.devices.surveys import discover, survey
from engine.errors import DeviceError, InputError

if TYPE_CHECKING:
    import pyopencl

log = logging.getLogger(__name__)

DeviceChoice: TypeAlias = Union[str, Device, "pyopencl.Device", "pyopencl.CommandQueue"]
"""A device as a caller may give it: named as for `--device`, as our object, or as pyopencl's."""


def select(
    wanted: DeviceChoice | None = None, host: str | None = None, *, needs_compiler: bool = True
) -> Device:
    """Return the device that is `wanted`, else the one that PYOPENCL_CTX names, else the best.

    With `needs_compiler` false, a named device that runs only precompiled kernels is accepted.
    """
    device = _resolve(wanted, host)
    if device.problem and (needs_compiler or device.has_compiler):
        hint = _doctor_hint(device.host)
        raise DeviceError(f"{device.label} cannot be used. {device.problem} {hint}")
    return device


def best(devices: Sequence[Device], host: str | None = None) -> Device:
    """Return the best device that works and has not crashed, and warn if a better one does not."""
    ranked = sorted(devices, key=rank)
    chosen = next((device for device in ranked if device.usable and not crashed(device)), None)
    better = ranked[: ranked.index(chosen)] if chosen else ranked
    reasons = [f"{each.label} cannot be used. {each.problem}" for each in better if each.problem]
    reasons += [f"{notice.message} {notice.fix}" for notice in crash_notices(devices)]
    if not chosen:
        why = " ".join(reasons) or _why_no_device(host)
        where = f" on {host}" if is_board(host) else ""
        raise DeviceError(f"No OpenCL device{where} is usable. {why} {_doctor_hint(host)}")
    if is_board(host) and chosen.kind != "gpu" and survey(host).obstacles:
        reasons.append(survey(host).obstacles)
    if reasons:
        _warn_once(" ".join([*reasons, f"Using {chosen.label}."]))
    return chosen


def named(text: str, host: str | None = None, source: str = "") -> Device:
    """Return the best of the devices that `text` describes, usable or not.

    `source` stands for the text in an error message.
    """
    devices = discover(host=host)
    wanted = text.strip().lower()
    matches = _matches(devices, wanted)
    if not matches:
        hint = _list_for_error(devices, host)
        raise DeviceError(f"No OpenCL device matches {source or repr(text)}. {hint}")

    def preference(device: Device) -> tuple[object, ...]:
        # On Intel's processors "intel" also describes PoCL's device, but means Intel's runtime.
        by_platform = wanted in _platform_text(device)
        return not device.usable, crashed(device), rank(device)[0], not by_platform, rank(device)

    device = min(matches, key=preference)
    if crashed(device):
        _warn_once(f"Layerscope crashed when it last used {device.label}. Trying it again.")
    return device


def _resolve(wanted: object, host: str | None) -> Device:
    if isinstance(wanted, Device):
        name = host_name(host)
        if host is not None and name != wanted.host:
            raise InputError(f"{wanted.label} is not a device of {name or 'this process'}.")
        return wanted
    if is_pyopencl_device(wanted):
        if is_board(host):
            raise InputError(f"A pyopencl device belongs to this machine, not to {host}.")
        return replace(matching_device(wanted), host=host_name(host))
    if wanted is not None and not isinstance(wanted, str):
        raise InputError(f"A device is given by its name or as a pyopencl.Device, not {wanted!r}.")
    if wanted:
        return named(wanted, host)
    context = os.environ.get("PYOPENCL_CTX")
    if context and not is_board(host):
        return named(context.partition(",")[0], host, f"PYOPENCL_CTX={context}")
    return best(discover(host=host), host)


def _list_for_error(devices: Sequence[Device], host: str | None) -> str:
    if not devices:
        return f"There is none. {_why_no_device(host)}"
    present = "; ".join(f"{device.id} {device.label}" for device in devices)
    obstacles = survey(host).obstacles if is_board(host) else ""
    return f"The devices are: {present}. {obstacles}".rstrip()


def _why_no_device(host: str | None) -> str:
    return survey(host).obstacles if is_board(host) else no_driver_fix()


def _doctor_hint(host: str | None) -> str:
    flag = f" --host {host}" if is_board(host) else ""
    return f"`layerscope doctor{flag}` tells more."


def _matches(devices: Sequence[Device], wanted: str) -> list[Device]:
    """Return the devices that lower-case text names by key, kind, words or `PLATFORM:DEVICE`."""
    by_key = [device for device in devices if device.key.lower() == wanted]
    if by_key:
        return by_key
    if wanted in ("gpu", "cpu"):
        return [device for device in devices if device.kind == wanted]
    if not re.fullmatch(r"\d|\d*:\d*", wanted):  # A longer number is part of a name: "4090".
        by_words = [
            device
            for device in devices
            if wanted in _platform_text(device) or wanted in _device_text(device)
        ]
        if by_words or ":" not in wanted:
            return by_words
    platform_part, _, device_part = wanted.partition(":")
    return [
        device
        for device in devices
        if _part_matches(platform_part, device.id.partition(":")[0], _platform_text(device))
        and _part_matches(device_part, device.id.partition(":")[2], _device_text(device))
    ]


def _part_matches(part: str, number: str, text: str) -> bool:
    """Return whether one side of `PLATFORM:DEVICE` equals that number, or occurs in that text."""
    return int(part) == int(number) if re.fullmatch(r"\d\d?", part) else part in text


def _platform_text(device: Device) -> str:
    return f"{device.platform}\n{device.platform_vendor}".lower()


def _device_text(device: Device) -> str:
    return f"{replace(device, host='').label}\n{device.vendor}".lower()


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
