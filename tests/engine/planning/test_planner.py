from dataclasses import replace

import numpy as np
import pytest

import engine
from engine.errors import DeviceError, InputError
from engine.graph import ops
from engine.kernels.tensor import Tensor
from engine.planning.plan import Options
from engine.planning.planner import make_plan
from tests.engine.kernels.harness import Net, as_gpu, assert_matches_reference


def split_and_join(net):
    """Ultralytics' C2f block, inside a second concat."""
    x = net.conv(net.x, 32)
    a, b = (net(ops.Slice.along(net.shapes[x], 1, range(n, n + 16)), x) for n in (0, 16))
    joined = net(ops.Concat(1), a, b, net.conv(b, 16))
    return net.model(net.conv(net(ops.Concat(1), joined, net.conv(joined, 5)), 7))


def test_slices_and_concats_are_views(device):
    plan = assert_matches_reference(split_and_join(Net(2, 9, 5, 6)), device)
    assert {step.kind for step in plan.steps} == {"layout", "pwconv2d"}
    in_steps = {layer for step in plan.steps for layer in step.layers}
    assert sorted({node.name for node in plan.graph.nodes} - in_steps) == [
        "concat",
        "concat#2",
        "slice",
        "slice#2",
    ]


def test_parts_that_cannot_be_views_are_copied(device):
    net = Net(1, 9, 5, 6)
    odd, even = net.conv(net.x, 5), net.conv(net.x, 16)
    model = net.model(net.conv(net(ops.Concat(1), even, odd, even, net.x), 7))
    (concat,) = (s for s in assert_matches_reference(model, device).steps if s.kind == "concat")
    assert len(concat.launches) == (2 if concat.task.target.cpu else 3)


def test_a_copy_of_few_channels_walks_along_the_rows(device):
    net = Net(1, 2, 140, 140)
    halved = net(ops.Slice((range(1), range(2), range(0, 140, 2), range(0, 140, 2))))
    model = net.model(net.conv(net(ops.Concat(1), halved, halved, halved), 7))
    (concat,) = (s for s in assert_matches_reference(model, device).steps if s.kind == "concat")
    assert [launch.sizes["x_stride"] for launch in concat.launches] == [2, 2, 2]


def test_without_fusion_every_layer_has_a_step(device):
    model = split_and_join(Net(2, 9, 5, 6))
    plan = assert_matches_reference(model, device, fuse=False)
    assert [step.nodes for step in plan.steps if step.nodes] == [(n,) for n in model.graph.nodes]


def test_buffers_are_reused(device):
    net = Net(1, 16, 32, 32)
    x = net.x
    for _ in range(20):
        x = net.conv(x, 16)
    assert make_plan(net.model(x), device).memory.activations == 4 * 16 * 32 * 32 * 4


def test_reshaped_views_hold_the_right_elements():
    random, views = np.random.default_rng(0), 0
    shapes = [(48,), (12, 4), (2, 24), (2, 2, 3, 4), (2, 6, 2, 1, 2), (4, 12)]
    for _ in range(300):
        tensor = Tensor.packed("b", "float", (2, 1, 6, 4), random.permutation(4).tolist(), 4)
        raw, shape = np.arange(tensor.buffer_bytes // 4, dtype="f"), shapes[random.integers(6)]
        if view := tensor.reshape(shape):
            views += 1
            assert np.array_equal(view.view(raw), tensor.view(raw).reshape(shape))
    assert views > 50


@pytest.mark.parametrize("limits", [dict(max_work_group=224), dict(max_work_items=(64, 1, 1))])
def test_plans_keep_to_a_small_gpu(device, limits):
    small = replace(as_gpu(device), local_memory=16384, compute_units=1, **limits)
    for name in ("parking-mobilenet", "shapes"):
        plan = make_plan(engine.load(name), small)
        launches = [launch for step in plan.steps for launch in step.launches]
        assert max(launch.group for launch in launches) <= plan.target.max_group
        assert max(launch.local_bytes for launch in launches) <= 16384


def test_a_model_that_cannot_fit_is_refused_with_both_sizes(device):
    net = Net(1, 16, 1000, 1000)
    model = net.model(net.conv(net.x, 16))
    with pytest.raises(DeviceError, match=r"needs 256 MB of memory on .* which has 100 MB"):
        engine.compile(model, replace(device, global_memory=10**8))
    with pytest.raises(DeviceError, match=r"64,000,000 bytes, and the limit is 1,000,000"):
        engine.compile(model, replace(device, max_buffer=10**6))


def test_wrong_options_are_named(device):
    model = split_and_join(Net(1, 9, 5, 6))
    with pytest.raises(InputError, match="no precision 'int8'"):
        make_plan(model, device, Options("int8"))
    with pytest.raises(InputError, match="at least 1"):
        make_plan(model, device, Options(batch=0))
    with pytest.raises(InputError, match="Did you mean 'concat'"):
        make_plan(model, device, Options(keep=("concta",)))
