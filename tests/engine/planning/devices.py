"""Descriptions of devices that are not here. The planner needs no more than these."""

from dataclasses import replace

from engine.devices import NVIDIA, POCL, Device

CPU = Device(
    id="0:0",
    platform=POCL,
    name="CPU",
    vendor="AMD",
    kind="cpu",
    version="OpenCL 3.0",
    driver="1",
    compute_units=2,
    vector_width=8,
    max_work_group=4096,
    max_work_items=(4096, 4096, 4096),
    local_memory=2**19,
    global_memory=2**33,
    max_buffer=2**31,
    shares_host_memory=True,
    extensions=(),
)
GPU = replace(
    CPU,
    platform="Any",
    name="GPU",
    architecture="nvidia",
    kind="gpu",
    compute_units=16,
    max_work_group=256,
    local_memory=48 * 1024,
    shares_host_memory=False,
)
NVIDIA_GPU = replace(
    GPU,
    platform=NVIDIA,
    compute_units=132,
    max_work_group=1024,
    extensions=("cl_nv_device_attribute_query",),
    capability=9,
)
