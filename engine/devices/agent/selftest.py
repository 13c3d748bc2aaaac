"""A listed device is not a working device: build and run something on it."""

from __future__ import annotations

from array import array
from contextlib import closing
from dataclasses import replace

from engine.devices.device import DRIVER_RAISED, Device
from engine.devices.interface import Call, Commands, Program, Transfer
from engine.devices.opencl.driver import OpenCLDriver
from engine.devices.status import CannotWrite, errors
from engine.errors import DeviceError

_SOURCE = """
// Reverses each work-group's vectors through local memory, then doubles them and adds one.
kernel void self_test(global const float4 *x, global float4 *y) {
    local float4 tile[16];
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)] * 2.0f + 1.0f;
}
"""


def tested(device: Device) -> Device:
    """The device with its problem filled in, if it has one."""
    try:
        if device.problem or _computes_rightly(device):
            return device
    except CannotWrite:
        raise
    except OSError as error:  # Windows reports an access violation so.
        return replace(device, problem=f"{DRIVER_RAISED} in the self-test: {error}.")
    except DeviceError as error:
        headline, _, log = str(error).partition("\n")
        return replace(device, problem=headline, log=log)
    return replace(device, problem="It ran the self-test and gave wrong numbers.")


def _computes_rightly(device: Device) -> bool:
    with errors("opening the device"):
        driver = OpenCLDriver(device, holding=False)
    with closing(driver), errors("running the self-test"):
        (built,) = driver.build([Program("test", _SOURCE, "-w", cache=False)])
        if built.failure:
            raise DeviceError(f"The self-test did not build: {built.failure}.\n{built.log}")
        group = min(16, built.kernels["self_test"].max_group, device.max_work_items[0])
        x, y, size = array("f", range(8 * group)), array("f", [0] * 8 * group), 32 * group
        driver.allocate({"x": size, "y": size})
        call = Call("test", "self_test", ("x", "y"), 2 * group, group)
        driver.bind("test", Commands((Transfer("x", size),), (call,), (Transfer("y", size),)))
        driver.run("test", [x], [y])
    items = [first + group - 1 - item for first in (0, group) for item in range(group)]
    return list(y) == [2 * (4 * item + lane) + 1 for item in items for lane in range(4)]
