"""Build and run a small kernel on a device, since a driver may list a device that does not work."""

from __future__ import annotations

from array import array
from contextlib import closing
from dataclasses import replace

from engine.devices.agent.ctypes_backend import open_driver
from engine.devices.device import DRIVER_RAISED, Device
from engine.devices.interface import Call, Commands, Program, Transfer
from engine.devices.status import CannotWrite, errors
from engine.errors import DeviceError

_MAX_GROUP = 16
_GROUPS = 2
_LANES = 4
_SOURCE = """
// Reverses each work-group's vectors through local memory, then doubles them and adds one.
kernel void self_test(global const float4 *x, global float4 *y) {
    local float4 tile[16];
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)] * 2.0f + 1.0f;
}
"""


def self_test(device: Device) -> Device:
    """Test a device, and return it with its `problem` filled in if it has one."""
    try:
        if device.problem or _computes_correctly(device):
            return device
    except CannotWrite:
        raise
    except OSError as error:  # On Windows an access violation is an OSError.
        return replace(device, problem=f"{DRIVER_RAISED} in the self-test: {error}.")
    except DeviceError as error:
        headline, _, log = str(error).partition("\n")
        return replace(device, problem=headline, log=log)
    return replace(device, problem="It ran the self-test and gave wrong numbers.")


def _computes_correctly(device: Device) -> bool:
    with errors("opening the device"):
        driver = open_driver(device)
    with closing(driver), errors("running the self-test"):
        (built,) = driver.build([Program("test", _SOURCE, "-w", cache=False)])
        if built.failure:
            raise DeviceError(f"The self-test did not build: {built.failure}.\n{built.log}")
        group = min(_MAX_GROUP, built.kernels["self_test"].max_group, device.max_work_items[0])
        items = _GROUPS * group
        x = array("f", range(items * _LANES))
        y = array("f", [0] * len(x))
        size = len(x) * x.itemsize
        driver.allocate({"x": size, "y": size})
        call = Call("test", "self_test", ("x", "y"), items, group)
        driver.bind("test", Commands((Transfer("x", size),), (call,), (Transfer("y", size),)))
        driver.run("test", [x], [y])
    expected = []
    for first in range(0, items, group):
        for item in reversed(range(first, first + group)):
            expected += [2 * x[item * _LANES + lane] + 1 for lane in range(_LANES)]
    return list(y) == expected
