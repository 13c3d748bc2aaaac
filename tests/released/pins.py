"""A network with a step for every kernel family, and the kinds of device that have their own."""

from dataclasses import replace

import numpy as np

from engine.devices import NVIDIA, POCL, Device
from engine.graph import ops
from tests.engine.kernels.harness import Net

_AVX2 = Device(
    "0:0", POCL, "CPU", "AMD", "cpu", "OpenCL 3.0", "1", 2, 8, 4096, (4096,) * 3, 2**19, 2**33,
    2**31, True, (),
)  # fmt: skip
_GPU = replace(_AVX2, platform="Any", kind="gpu", compute_units=16, local_memory=48 * 1024)
TARGETS = {
    "avx2": (_AVX2, "fp32"),
    "avx512": (replace(_AVX2, vector_width=16), "fp32"),
    "gpu": (_GPU, "fp32"),
    "nvidia": (
        replace(_GPU, platform=NVIDIA, extensions=("cl_nv_device_attribute_query",)),
        "fp16",
    ),
}


def model():
    net = Net(1, 3, 32, 32)
    x = net.conv(net.unary("relu", net.conv(net.x, 32, 3, 2)), 32, 3)
    block = net.conv(net.conv(net.conv(x, 64), 64, 3, groups=64), 32)
    alone = net.conv(x, 32, 5, groups=32)
    pooled = net(ops.Pool("avg", ops.Window((2, 2), (2, 2))), x)
    resized = net(ops.Resize((20, 20), "linear"), x)
    product = net(ops.Softmax((3,)), net(ops.MatMul(), pooled, pooled))
    picked = net(ops.Gather(1, np.array([7, 0, 3])), x)
    scores = net.dense(net(ops.Reduce("mean", (2, 3), keep=False), x), 10)
    return net.model(block, alone, resized, product, picked, scores)
