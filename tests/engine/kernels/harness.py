"""Holds every kernel to its operator's NumPy reference."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np

import engine
from engine.devices.opencl.driver import OpenCLDriver
from engine.graph import GraphBuilder, ops
from engine.graph.reference import evaluate, relative_error
from engine.kernels.persistent import COUNTERS
from engine.model import Model
from engine.planning.limits import obstacle
from tests import rotation

TOLERANCE = {"fp32": 1e-4, "fp16": 3e-3, "fp16-fast": 3e-3, "tf32": 3e-3}
GUARD = 256
POISON = np.uint8(0xFF)  # NaN as a float and as a half


class Net(GraphBuilder):
    """A graph under construction, with seeded weights."""

    def __init__(self, *shape, seed=0):
        super().__init__()
        self.random = np.random.default_rng(seed)
        self.x = self.input("x", shape)

    def __call__(self, op, *inputs):
        return self.add(op.kind, op, *(inputs or [self.x]))

    def normal(self, *shape, spread=1.0):
        return (spread * self.random.standard_normal(shape)).astype(np.float32)

    def conv(self, x, filters, size=1, stride=1, pads=None, dilation=1, groups=1):
        size, stride, dilation = (np.broadcast_to(v, 2).tolist() for v in (size, stride, dilation))
        pads = pads or (size[0] // 2, size[1] // 2) * 2
        shape = (filters, self.shapes[x][1] // groups, *size)
        weight = self.normal(*shape, spread=np.prod(shape[1:]) ** -0.5)
        window = ops.Window(tuple(size), tuple(stride), pads, tuple(dilation))
        return self(ops.Conv(weight, self.normal(filters), window, groups), x)

    def dense(self, x, units):
        inputs = self.shapes[x][-1]
        return self(
            ops.Dense(self.normal(units, inputs, spread=inputs**-0.5), self.normal(units)), x
        )

    def batchnorm(self, x):
        gamma, beta, mean, root = self.normal(4, self.shapes[x][1])
        return self(ops.BatchNorm(gamma, beta, mean, root**2 + 0.5), x)

    def unary(self, function, x, *attributes):
        return self(ops.Unary(function, *attributes), x)

    def binary(self, function, a, b):
        b = b if isinstance(b, str) else self.constant("constant", b)
        return self(ops.Binary(function), a, b)

    def model(self, *outputs):
        return Model("test", self.build(outputs))


def as_gpu(device, architecture="nvidia"):
    """The same device, planned for as if it were a GPU. It gets none of NVIDIA's instructions.

    Its driver has another name, so that it gets no peaks or tuning that another test stored.
    """
    return replace(
        device,
        kind="gpu",
        driver=f"{device.driver} as a GPU",
        architecture=architecture,
        local_memory=min(device.local_memory, 48 * 1024),
    )


def merges_neighbours(plan):
    """The kernels for GPUs with few registers take in no layer before them, and no pool."""
    return plan.target.cpu or not plan.target.architecture.has_few_registers


def as_nvidia(device):
    return replace(device, extensions=("cl_nv_device_attribute_query",), shares_host_memory=False)


def before_compiling(model, device, options):
    """Do nothing. With --each-kernel-once, conftest.py puts a check here."""


@contextmanager
def poisoned(model, device, **options):
    """A network, and a run that first fills its buffers with NaN and then checks their guards."""
    before_compiling(model, device, options)
    allocate = OpenCLDriver.allocate

    def with_guards(self, sizes):
        allocate(self, {name: size + GUARD for name, size in sizes.items()})

    def run(*inputs, filling=POISON):
        (part,) = network.parts
        sizes = part.buffers.sizes
        for name, size in sizes.items():
            poison = np.full(size + GUARD, filling, np.uint8)
            poison[: size * (name == COUNTERS)] = 0
            part.driver.write(name, poison)
        part.buffers.take_overflow_flag(part.plan)
        outputs = network.run(*inputs)
        for name, size in sizes.items():
            part.driver.read(name, guard := np.empty(GUARD, np.uint8), size)
            assert (guard == filling).all(), "a kernel wrote past the end of its buffer"
        return outputs

    with (
        mock.patch.object(OpenCLDriver, "allocate", with_guards),
        engine.compile(model, device, **options) as network,
    ):
        yield network, run


def assert_matches_reference(model, device, *inputs, others=0, family=None, **options):
    """Check the planned kernels, then `others` more candidates of each step (None: all).

    Returns the plan.
    """
    graph, seeded = model.graph, np.random.default_rng(1)
    inputs = inputs or [seeded.standard_normal(graph.shapes[n], np.float32) for n in graph.inputs]
    expected = evaluate(graph, *(x.astype(np.float64) for x in inputs))
    tolerance = TOLERANCE[options.get("precision", "fp32")]

    def check(what):
        for actual, right in zip(run(*inputs), expected, strict=True):
            assert actual.shape == right.shape
            assert relative_error(actual, right) < tolerance, what
            assert np.abs(actual - right).max() <= 5 * tolerance * np.abs(right).max(), what

    with poisoned(model, device, **options) as (network, run):
        return check_candidates(network, check, others, family)


def assert_persistent_matches_reference(model, device, runs=2, **options):
    """Check the persistent kernels, on changing inputs so that no stale result can pass."""
    seeded, shape = np.random.default_rng(1), model.graph.shapes[model.graph.inputs[0]]
    inputs = seeded.standard_normal((2, *shape), np.float32)
    expected = [evaluate(model.graph, x.astype(np.float64))[0] for x in inputs]
    with poisoned(model, device, **options) as (network, run):
        (part,) = network.parts
        assert part.persistent and len(part.persistent.calls) < len(part.bound.commands.calls) - 2
        for turn in range(runs):
            (y,) = (network.run if turn else run)(inputs[turn % 2])
            error = relative_error(y, expected[turn % 2])
            assert error < TOLERANCE[options.get("precision", "fp32")]


def check_candidates(network, check, others=0, family=None):
    """Call `check` on the planned kernels, and then on rivals of each step. Returns the plan."""
    plan = network.parts[0].plan
    check([step.candidate.label for step in plan.steps])
    for index, step in enumerate(plan.steps):
        rivals = [c for c in step.candidates if c is not step.candidate and not obstacle(c)]
        rivals = [c for c in rivals if family in (None, c.family)]
        rotation.seeded(step.task.signature).shuffle(rivals)
        for candidate in rivals[:others]:
            try:
                network.use(index, candidate.label)
            except engine.Error as error:
                assert "the limit for this kernel" in str(error)
            else:
                check(candidate.label)
    return plan
