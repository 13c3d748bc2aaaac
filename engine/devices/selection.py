"""Choose a device: the one that was asked for, or the best."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from engine.devices.device import Device, is_board
from engine.devices.discovery.crashes import crashed
from engine.devices.discovery.inventory import rank
from engine.devices.doctor.checks import crash_notices, no_driver_fix
from engine.devices.hosts import host_name
from engine.devices.surveys import discover, survey
from engine.errors import DeviceError, InputError

log = logging.getLogger(__name__)


def select(
    wanted: str | Device | None = None, host: str | None = None, *, needs_compiler: bool = True
) -> Device:
    """The device that `--device` names, else the one that PYOPENCL_CTX names, else the best.

    With `needs_compiler` false, a named device that runs only precompiled kernels is accepted.
    """
    if isinstance(wanted, Device):
        device, name = wanted, host_name(host)
        if host is not None and name != device.host:
            raise InputError(f"{device.label} is no device of {name or 'this process'}.")
    elif wanted:
        device = named(wanted, host)
    elif (context := os.environ.get("PYOPENCL_CTX")) and not is_board(host):
        device = named(context.partition(",")[0], host, f"PYOPENCL_CTX={context}")
    else:
        device = best(discover(host=host), host)
    if device.problem and (needs_compiler or device.has_compiler):
        raise DeviceError(f"{device.label} cannot be used. {device.problem} {_doctor(device.host)}")
    return device


def best(devices: Sequence[Device], host: str | None = None) -> Device:
    """The first in rank that works and has not crashed. A better one passed over is mentioned."""
    ranked = sorted(devices, key=rank)
    chosen = next((device for device in ranked if device.usable and not crashed(device)), None)
    better = ranked[: ranked.index(chosen)] if chosen else ranked
    reasons = [f"{d.label} cannot be used. {d.problem}" for d in better if d.problem]
    reasons += [f"{notice.message} {notice.fix}" for notice in crash_notices(devices)]
    if not chosen:
        why, where = " ".join(reasons) or _why_none(host), f" on {host}" * is_board(host)
        raise DeviceError(f"No OpenCL device{where} is usable. {why} {_doctor(host)}")
    if is_board(host) and chosen.kind != "gpu":
        reasons += filter(None, [survey(host).obstacles])
    if reasons:
        _warn_once(" ".join([*reasons, f"Using {chosen.label}."]))
    return chosen


def named(text: str, host: str | None = None, source: str = "") -> Device:
    """The best of the devices that `text` describes, usable or not."""
    devices, wanted = discover(host=host), text.strip().lower()
    matches = _matches(devices, wanted)
    if not matches:
        present = "; ".join(f"{device.id} {device.label}" for device in devices)
        hint = f"The devices are: {present}." if devices else f"There is none. {_why_none(host)}"
        hint += f" {survey(host).obstacles}".rstrip() if devices and is_board(host) else ""
        raise DeviceError(f"No OpenCL device matches {source or repr(text)}. {hint}")

    def order(device: Device) -> tuple[object, ...]:
        # On Intel's processors "intel" also describes PoCL's device, but means Intel's runtime.
        by_platform = wanted in _platform_text(device)
        return not device.usable, crashed(device), rank(device)[0], not by_platform, rank(device)

    device = min(matches, key=order)
    if crashed(device):
        _warn_once(f"Layerscope crashed when it last used {device.label}. Trying it again.")
    return device


def _why_none(host: str | None) -> str:
    return survey(host).obstacles if is_board(host) else no_driver_fix()


def _doctor(host: str | None) -> str:
    return f"`layerscope doctor{f' --host {host}' * is_board(host)}` tells more."


def _matches(devices: Sequence[Device], wanted: str) -> list[Device]:
    if exact := [device for device in devices if device.key.lower() == wanted]:
        return exact
    if wanted in ("gpu", "cpu"):
        return [device for device in devices if device.kind == wanted]
    if not re.fullmatch(r"\d|\d*:\d*", wanted):  # A longer number is part of a name: "4090".
        found = [d for d in devices if wanted in f"{_platform_text(d)}\n{_device_text(d)}"]
        if found or ":" not in wanted:
            return found
    platform, _, index = wanted.partition(":")
    return [
        device
        for device in devices
        if _fits(platform, device.id.partition(":")[0], _platform_text(device))
        and _fits(index, device.id.partition(":")[2], _device_text(device))
    ]


def _fits(part: str, number: str, text: str) -> bool:
    return int(part) == int(number) if re.fullmatch(r"\d\d?", part) else part in text


def _platform_text(device: Device) -> str:
    return f"{device.platform}\n{device.platform_vendor}".lower()


def _device_text(device: Device) -> str:
    return f"{replace(device, host='').label}\n{device.vendor}".lower()


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
