"""First layers, shortcuts, resizes and heads that have few channels."""

from dataclasses import replace

import pytest

import engine
from engine.planning.planner import make_plan
from tests.engine.kernels import narrow
from tests.engine.kernels.harness import assert_matches_reference
from tests.engine.planning.devices import CPU


@pytest.fixture(autouse=True)
def _merging():
    with narrow.merging_small_blocks():
        yield


@pytest.mark.rotating(4)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("block", narrow.BLOCKS)
def test_a_block(target, block, precision):
    assert_matches_reference(block(), replace(target, compute_units=2), precision=precision)


@pytest.mark.parametrize("width", [8, 16])
@pytest.mark.parametrize(("block", "kernel"), narrow.BLOCKS.items())
def test_a_block_gets_its_kernel(block, kernel, width):
    steps = make_plan(block(), replace(CPU, vector_width=width)).steps
    assert kernel in {launch.kernel for step in steps for launch in step.launches}
    assert "pad" not in {step.kind for step in steps}


def test_windows_take_one_copy_and_a_constant_none():
    kinds = [step.kind for step in make_plan(narrow.image_windows(), CPU).steps]
    assert kinds == ["layout", "pwconv2d", "reshape", "dense"]


def test_a_ghost_module_copies_only_its_second_part():
    (concat,) = (x for x in make_plan(narrow.ghost_module(), CPU).steps if x.kind == "concat")
    assert len(concat.launches) == 1


def test_ragged_groups_leave_out_most_zeros():
    model = narrow.ragged_groups()
    (step,) = (step for step in make_plan(model, CPU).steps if step.nodes)
    assert step.launches[0].sizes["channels"] <= 15


@pytest.mark.rotating(1)
@pytest.mark.parametrize("block", [narrow.padded_shortcut, narrow.focus, narrow.unprojected_block])
def test_verification_sees_the_layers_that_were_merged(device, block):
    model = block()
    with engine.compile(model, replace(device, compute_units=2)) as network:
        assert engine.verify(network).passed
        layers = {layer for step in network.steps for layer in step.layers}
    assert layers == {node.name for node in model.graph.nodes}
