"""Pins, and what else decides a step's kernel. No test here runs anything on a device."""

import random
from dataclasses import replace

import pytest

from engine.devices import Peaks
from engine.errors import ModelError
from engine.graph import ops
from engine.planning.findings import DeviceFindings
from engine.planning.limits import obstacle
from engine.planning.pins import Pin
from engine.planning.plan import Options
from engine.planning.planner import make_plan, make_plans, pins_for_tuned
from engine.runtime import stored_findings
from engine.runtime.findings.tuning_store import Timings, add_timings
from tests.engine.kernels import blocks, integers
from tests.engine.kernels.harness import Net
from tests.engine.planning.devices import CPU, GPU, NVIDIA_GPU

NET = Net(1, 16, 8, 8)
MODEL = NET.model(NET.conv(NET.x, 16))


def convolution(plan):
    return next(step for step in plan.steps if step.name == "pwconv2d")


def kernels(plans):
    return [(s.name, s.layers, s.candidate.label) for plan in plans for s in plan.steps]


@pytest.mark.parametrize(
    ("label", "pin"),
    [
        ("pool", Pin("pool")),
        (" resize \t planar  group=64 ", Pin("resize planar", (), 64)),
        ("int8 tensor pixels=16 split=4", Pin("int8 tensor", ("pixels=16", "split=4"))),
        ("norm team=8 group=-1", Pin("norm", ("team=8",), -1)),
        ("pool group=many", Pin("pool", ("group=many",))),
        ("group=4", Pin("", ("group=4",))),
        ("", Pin("")),
    ],
)
def test_a_label_is_parsed(label, pin):
    assert Pin.parse(label) == pin


@pytest.mark.parametrize("device", [CPU, NVIDIA_GPU])
def test_every_candidate_is_found_by_its_label(device):
    for step in make_plan(blocks.convnext(), device, Options("fp16")).steps:
        for candidate in step.candidates:
            assert Pin.parse(candidate.label).find(step.candidates) is candidate


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("quick", "pinned for 'pwconv2d'.*no kernel 'quick'"),
        ("", "no kernel ''"),
        ("{} group=0", "at least 1 work-item"),
        ("{} group=7", "is built for work-groups of 1"),
    ],
)
def test_a_wrong_pin_is_refused(label, message):
    label = label.format(convolution(make_plan(MODEL, CPU)).candidate.label)
    with pytest.raises(ModelError, match=message):
        make_plan(replace(MODEL, pins={"pwconv2d": label}), CPU)


@pytest.mark.parametrize("split", [None, ("pwconv2d#2", GPU.key)])
def test_only_a_pin_for_no_step_is_reported(split, caplog):
    net = Net(1, 16, 8, 8)
    model = net.model(net.conv(net.conv(net.x, 16), 16))
    pins = {"missing": "pool", "pwconv2d": convolution(make_plan(model, CPU)).candidate.label}
    make_plans(replace(model, pins=pins), [CPU, GPU], Options(split=split), [DeviceFindings()] * 2)
    assert caplog.messages == [
        "The kernel pinned for 'missing' is not used: no step has that name."
    ]


def test_a_pin_beats_tuning_and_tuning_beats_the_prediction():
    step = convolution(make_plan(MODEL, CPU))
    predicted, tuned, pinned = (candidate.label for candidate in step.candidates[:3])

    def choice(model, tuned_label):
        findings = DeviceFindings(tuned_labels={step.task.signature: tuned_label})
        chosen = convolution(make_plan(model, CPU, findings=findings))
        return chosen.candidate.label, chosen.tuned

    assert choice(MODEL, predicted) == choice(MODEL, "a kernel that is gone") == (predicted, False)
    assert choice(MODEL, tuned) == (tuned, True)
    assert choice(replace(MODEL, pins={"pwconv2d": pinned}), tuned) == (pinned, False)


def test_the_planner_sees_the_cache_only_through_its_findings(own_cache):
    step = convolution(make_plan(MODEL, CPU))
    add_timings(CPU, Timings(choices={step.task.signature: step.candidates[1].label}))
    assert not convolution(make_plan(MODEL, CPU)).tuned
    assert convolution(make_plan(MODEL, CPU, findings=stored_findings(CPU))).tuned


def test_findings_decide_the_rates_and_the_instructions():
    def step(model, **findings):
        plan = make_plan(model, NVIDIA_GPU, Options("fp16"), DeviceFindings(**findings))
        return max(plan.steps, key=lambda step: step.flops)

    net = Net(1, 64, 56, 56)
    model = net.model(net.conv(net.x, 64, 3))
    assert step(model).tensor_cores and not step(model, allows_tensor_cores=False).tensor_cores
    assert (
        step(model, peaks=Peaks(1, 1, 1, 1, 100, 100)).candidate.predicted_us
        > step(model).candidate.predicted_us
    )
    quantised = integers.CASES["deep"]().model
    assert step(quantised, dot_instructions="mma").tensor_cores
    assert not step(quantised).tensor_cores


@pytest.mark.parametrize("device", [CPU, GPU, NVIDIA_GPU], ids=["cpu", "gpu", "nvidia"])
@pytest.mark.parametrize(
    "make_model", [blocks.convnext, blocks.dense_block, blocks.squeeze_and_excite, blocks.attention]
)
def test_pins_reproduce_any_tuned_plan(make_model, device):
    model, options = make_model(), Options("fp16")
    seeded = random.Random(0)
    labels = {
        step.task.signature: seeded.choice([c for c in step.candidates if not obstacle(c)]).label
        for step in make_plan(model, device, options).steps
    }
    tuned = make_plan(model, device, options, DeviceFindings(tuned_labels=labels))
    pins = pins_for_tuned(model, options, [tuned])
    assert pins
    assert kernels([make_plan(replace(model, pins=pins), device, options)]) == kernels([tuned])


def test_pins_keep_a_tuned_kernel_from_absorbing_its_neighbour():
    """A convolution can apply the layers before it, but for so many filters that is slower."""
    net = Net(1, 512, 28, 28)
    pooled = net(ops.Pool("max", ops.Window((1, 1))))
    activated = net.unary("mish", net.unary("neg", pooled))
    model = net.model(net.conv(activated, 2048), net.conv(pooled, 8))
    options = Options("fp16")
    step = convolution(make_plan(model, NVIDIA_GPU, options))
    assert step.layers == ("pwconv2d",)
    findings = DeviceFindings(tuned_labels={step.task.signature: step.candidates[1].label})
    tuned = make_plan(model, NVIDIA_GPU, options, findings)
    pins = pins_for_tuned(model, options, [tuned])
    assert set(pins) == {"pwconv2d", "neg"}
    assert kernels([make_plan(replace(model, pins=pins), NVIDIA_GPU, options)]) == kernels([tuned])
