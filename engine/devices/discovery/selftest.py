"""A listed device is not a working device: build and run something on it."""

from dataclasses import replace
from typing import Any

from engine.devices.device import Device
from engine.devices.opencl.status import build, errors
from engine.errors import DeviceError

_SOURCE = """
// Reverses each work-group's vectors through local memory, then doubles them and adds one.
kernel void self_test(global const float4 *x, global float4 *y) {
    local float4 tile[16];
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = fma(tile[get_local_size(0) - 1 - get_local_id(0)], 2.0f, 1.0f);
}
"""


def tested(device: Device, handle: Any) -> Device:
    """The device with its problem filled in, if it has one."""
    try:
        if device.problem or _computes_rightly(device, handle):
            return device
    except DeviceError as error:
        headline, _, log = str(error).partition("\n")
        return replace(device, problem=headline, log=log)
    return replace(device, problem="It ran the self-test and gave wrong numbers.")


def _computes_rightly(device: Device, handle: Any) -> bool:
    import numpy as np
    import pyopencl as cl

    with errors("opening the device"):
        context = cl.Context([handle])
    with errors("building the self-test"):
        kernel = cl.Kernel(build(context, _SOURCE), "self_test")
    with errors("running the self-test"):
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, handle)
        group = min(16, limit, device.max_work_items[0])
        x = np.arange(2 * group * 4, dtype=np.float32).reshape(2, group, 4)
        y = np.zeros_like(x)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        buffers = [cl.Buffer(context, flags, hostbuf=array) for array in (x, y)]
        queue = cl.CommandQueue(context)
        kernel(queue, (2 * group,), (group,), *buffers)
        cl.enqueue_copy(queue, y, buffers[1])
    return np.array_equal(y, 2 * x[:, ::-1] + 1)
