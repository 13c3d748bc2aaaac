"""Runs every kernel family on Oclgrind's small device. test_oclgrind.py starts it.

oclgrind --data-races python -m tests.engine.kernels.simulated FAMILIES
"""

import sys
from dataclasses import replace
from unittest import mock

import numpy as np

from engine.devices import select
from engine.graph import ops
from engine.planning.planner import make_plan
from engine.runtime.findings import instruction_checks, stored
from tests import rotation
from tests.engine.kernels import blocks, frames, mobile, narrow
from tests.engine.kernels.emulation import emulated, patched, persistent_gpu_device
from tests.engine.kernels.harness import (
    Net,
    as_nvidia,
    assert_matches_reference,
    assert_persistent_matches_reference,
)
from tests.engine.kernels.integers import CASES
from tests.engine.kernels.test_operators import (
    OPERATORS,
    RECURRENT,
    model_of,
    recurrent_model,
    selecting_model,
)


def convolutions():
    net = Net(1, 3, 9, 7)
    x = net.unary("relu", net.conv(net.x, 9, 3, 2))
    y = net.binary("add", net.conv(net.conv(x, 10, 3), 9), x)
    return net, y


def everything():
    net, x = convolutions()
    x = net.conv(net.conv(net.unary("relu6", net.conv(x, 18)), 18, 3, groups=18), 8)
    x = net.conv(net.conv(net(ops.Pool("max", ops.Window((1, 1))), x), 8, 3, groups=8), 8)
    x = net(
        ops.Concat(1), x, net.conv(x, 8, 3, groups=8), net(ops.Pool("avg", ops.Window((1, 1))), x)
    )
    x = net(ops.Resize((3, 3), "linear"), net(ops.Pool("max", ops.Window((2, 2), (2, 2))), x))
    x = net(ops.ConvTranspose(net.normal(24, 3, 2, 2), None, ops.Window((2, 2), (2, 2))), x)
    x = net(ops.LocalConv(net.normal(2, 2, 5, 3, 3, 3), None, ops.Window((3, 3), (3, 3))), x)
    x = net(ops.LRN(3), net(ops.Pad(((0, 0), (1, 0), (1, 0), (0, 1)), "edge"), x))
    x = net(ops.Normalize((2, 3)), net(ops.Concat(1), x, net(ops.MatMul(), x, x)))
    x = net(ops.Gather(1, np.array([7, 0, 3])), net(ops.Reduce("max", (2,), keep=False), x))
    return net.model(net(ops.Softmax((1,)), net.dense(net(ops.Reshape((1, 9)), x), 5)))


def fronts():
    net = Net(2, 3, 3, 24)
    x = net.conv(net.x, 13, (1, 12), (1, 4), (0, 0, 0, 0))
    y = net.conv(net.unary("relu", net.batchnorm(x)), 13)
    y = net.conv(blocks.layer_norm(net, net.binary("add", y, x), 1), 9)
    return net.model(net(ops.Reduce("max", (2, 3)), y))


def shuffled_groups():
    net = Net(1, 3, 7, 5)
    x = blocks.channel_shuffle(net, net(ops.Concat(1), net.conv(net.x, 3), net.conv(net.x, 3)))
    return net.model(net.binary("add", blocks.group_norm(net, x, 2), net.conv(x, 6)))


def on_tensor_cores(model):
    small = "tensor pixels=16 filters=16 down=1 across=1 split=4 stages=4"
    pins = {node.name: small for node in model.graph.nodes if isinstance(node.op, ops.Conv)}
    return replace(model, pins=pins)


def kernels_of(plan):
    return {launch.kernel for step in plan.steps for launch in step.launches}


def main(families):
    device = replace(select(), kind="cpu" if families == "cpu" else "gpu", compute_units=2)
    device = replace(device, architecture="nvidia")
    if families == "tensor":
        nvidia, attention = as_nvidia(device), blocks.attention(19, bias=True, batch=1, heads=1)
        net, y = convolutions()
        with (
            emulated("ptx"),
            mock.patch.object(instruction_checks, "tensor_cores_work", lambda device: True),
        ):
            for model, precision in (
                (net.model(y), "fp16"),
                (net.model(y), "tf32"),
                (on_tensor_cores(fronts()), "fp16"),
                (on_tensor_cores(fronts()), "tf32"),
                (attention, "fp16"),
                (replace(attention, pins={"mul": "tensor tiles=2 steps=1 split=1"}), "fp16"),
            ):
                plan = assert_matches_reference(model, nvidia, precision=precision)
                assert any(step.tensor_cores for step in plan.steps)
            with (
                mock.patch.object(stored, "stored_dot_instructions", lambda device: "mma"),
                mock.patch.object(
                    instruction_checks, "stored_dot_instructions", lambda device: "mma"
                ),
            ):
                for name, split in ("wide zero points", 4), ("interleaved", 1), ("pointwise", 1):
                    tile = f"pixels=16 filters=32 down={4 // split} across=1 split={split}"
                    pin = f"int8 tensor {tile} stages={4 if split > 1 else 1}"
                    CASES[name]().pinned(conv=pin).assert_exact(nvidia)
    elif families == "mobile":
        mobile.check_small_cases(device)
    elif families == "persistent":
        with persistent_gpu_device(device) as gpu:
            assert_persistent_matches_reference(blocks.short_steps(), gpu)
    elif families == "two-workers":  # Both work-groups take part, on a thread each.
        with (
            patched("persistent_gpu", "#define START_SPINS ", "#define START_SPINS 99"),
            persistent_gpu_device(device) as gpu,
        ):
            assert_persistent_matches_reference(blocks.short_steps(), gpu)
    else:
        frames.check_preprocessing(device, 3, largest=30, cases=2)
        frames.check_gathering(device)
        checked = kernels_of(assert_matches_reference(everything(), device, others=1))
        for model in map(model_of, OPERATORS):  # A new operator's kernel needs no place above.
            if kernels_of(make_plan(model, device)) - checked:
                assert_matches_reference(model, device, others=1)
        assert_matches_reference(selecting_model(40), device)
        for kind in RECURRENT:
            assert_matches_reference(recurrent_model(kind), device)
        small = blocks.attention(9, 5, 6, bias=True, addend=True, batch=1, heads=2)
        for model in small, fronts(), blocks.shifted_windows(), blocks.squeeze_and_excite(5):
            assert_matches_reference(model, device)
        assert_matches_reference(shuffled_groups(), device)
        with narrow.merging_small_blocks():
            for block in rotation.seeded(families).sample(list(narrow.BLOCKS), 3):
                assert_matches_reference(block(), device)
        for name in "zero points", "interleaved", "swish", "dynamic depthwise", "dense", "matmul":
            CASES[name]().assert_exact(device)
        net, y = convolutions()
        assert_matches_reference(
            net.model(y), device, others=1, family="winograd", precision="fp16"
        )
    if families == "cpu":
        net = Net(2, 35, 5, 6)
        model = replace(net.model(net.conv(net.x, 6, 3)), pins={"conv2d": "winograd depth=32"})
        neon = replace(device, vector_width=4, vendor="ARM")
        assert "winograd_few" in kernels_of(assert_matches_reference(model, neon))
    print("matched")


if __name__ == "__main__":
    main(sys.argv[1])
