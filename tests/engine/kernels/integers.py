"""Small quantised networks, each with its exact answer worked out in whole numbers."""

from dataclasses import dataclass, replace

import numpy as np

from engine.graph import GraphBuilder, ops
from engine.graph.passes.quantised import simplified
from engine.graph.types import TensorType
from engine.model import Model
from tests.engine.kernels.harness import check_candidates, poisoned


@dataclass
class Held:
    """A tensor's name, and its real values in float64."""

    name: str
    real: np.ndarray
    kind: TensorType | None = None

    @property
    def centred(self):
        return np.rint(self.real / self.scale).astype(np.int64)

    @property
    def scale(self):
        return np.reshape(self.kind.scale, (-1, 1, 1) if self.kind.per_channel else ())


class Integers(GraphBuilder):
    def __init__(self, seed=0):
        super().__init__()
        self.random, self.given = np.random.default_rng(seed), []

    def codes(self, *shape, dtype="uint8"):
        limits = np.iinfo(dtype)
        kind = TensorType(dtype, (0.03125,), (int(self.random.integers(limits.min, limits.max)),))
        self.given.append(self.random.integers(limits.min, limits.max + 1, shape, dtype))
        real = (self.given[-1].astype(float) - kind.zero[0]) * kind.scale[0]
        return Held(self.input("x", shape, kind), real, kind)

    def floats(self, *shape):
        self.given.append(self.random.standard_normal(shape, np.float32))
        return Held(self.input("x", shape), self.given[-1].astype(float))

    def rounded(self, x, per_channel=False, dtype="uint8"):
        """To a grid that is a little too narrow, so that some values saturate."""
        axes, limits = (0, 2, 3) if per_channel else None, np.iinfo(dtype)
        low, high = (0.8 * np.ravel(end(x.real, axes, initial=0)) for end in (np.min, np.max))
        scale = ((high - low) / 255 + 1e-4).astype(np.float32)
        zero = np.rint(-low / scale).astype(int) + limits.min
        kind = TensorType(dtype, tuple(scale.tolist()), tuple(zero.tolist()))
        along = (-1, 1, 1) if per_channel else ()
        scale, zero = scale.astype(float).reshape(along), zero.reshape(along)
        real = ((np.rint(x.real / scale) + zero).clip(limits.min, limits.max) - zero) * scale
        return Held(self.add("round", ops.Quantize.to(kind), x.name), real, kind)

    def _weights(self, shape, offset):
        whole = self.random.integers(-128, 128, shape) + offset
        steps = (self.random.uniform(1, 2, shape[0]) / 1024).astype(np.float32)
        return whole, steps, (whole.T * steps).T.astype(np.float32)

    def _entering(self, x, dynamic):
        if not dynamic:
            return x.centred, x.scale
        axes = tuple(range(1, x.real.ndim))
        low, high = (end(x.real, axes, initial=0, keepdims=True) for end in (np.min, np.max))
        scale = (high - low) / 255
        zero = np.rint(-low / scale)
        return ((np.rint(x.real / scale) + zero).clip(0, 255) - zero).astype(np.int64), scale

    def conv(self, x, filters, size=1, stride=1, dilation=1, groups=1, offset=0, dynamic=False):
        (centred, scale), pad = self._entering(x, dynamic), dilation * (size // 2)
        whole, steps, weight = self._weights(
            (filters, centred.shape[1] // groups, size, size), offset
        )
        padded = np.pad(centred, ((0, 0), (0, 0), (pad, pad), (pad, pad)))
        reach = (dilation * (size - 1) + 1,) * 2
        windows = np.lib.stride_tricks.sliding_window_view(padded, reach, (2, 3))
        windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
        sums = np.concatenate([
            np.einsum("nchwyx,fcyx->nfhw", *pair)
            for pair in zip(np.split(windows, groups, 1), np.split(whole, groups), strict=True)
        ], 1)  # fmt: skip
        bias = self.random.standard_normal(filters, np.float32)
        window = ops.Window((size, size), (stride, stride), (pad,) * 4, (dilation, dilation))
        op = ops.Conv(weight, bias, window, groups, scales=steps, dynamic=int(dynamic))
        real = sums * scale * steps[:, None, None].astype(float) + bias[:, None, None]
        return Held(self.add("conv", op, x.name), real)

    def transposed(self, x, filters):
        whole, steps, weight = self._weights((filters, x.real.shape[1], 2, 2), 0)
        sums = np.einsum("nchw,fcyx->nfhywx", x.centred, whole)
        sums = sums.reshape(len(sums), filters, 2 * x.real.shape[2], -1)
        op = ops.ConvTranspose(
            weight.swapaxes(0, 1), None, ops.Window((2, 2), (2, 2)), scales=steps
        )
        return Held(self.add("transposed", op, x.name), sums * x.scale * steps[:, None, None])

    def dense(self, x, units, offset=0, dynamic=False):
        centred, scale = self._entering(x, dynamic)
        whole, steps, weight = self._weights((units, centred.shape[-1]), offset)
        op = ops.Dense(weight, None, scales=steps, dynamic=int(dynamic))
        return Held(self.add("dense", op, x.name), centred @ whole.T * scale * steps.astype(float))

    def matmul(self, a, b):
        real = a.centred @ b.centred * a.scale * b.scale
        return Held(self.add("matmul", ops.MatMul(), a.name, b.name), real)

    def plain(self, op, *inputs):
        """A layer without weights, whose reference the float tests hold to ONNX."""
        name = self.add(op.kind, op, *(x.name for x in inputs))
        return Held(name, op.reference(*(x.real for x in inputs)), self.types[name])

    def case(self, y):
        """A last layer moves the result, so that it is written as bytes."""
        end = (
            self.plain(ops.Slice(tuple(range(n)[::-1] for n in y.real.shape)), y)
            if y.kind and y.kind.per_tensor
            else y
        )
        return Case(
            Model("test", simplified(self.build([end.name]))),
            self.given,
            end.real,
            y.kind and y.scale,
        )


@dataclass
class Case:
    model: Model
    inputs: list
    expected: np.ndarray
    step: np.ndarray | None

    def check(self, actual, what):
        if self.step is None:
            assert np.abs(actual - self.expected).max() < 2e-3 * np.abs(self.expected).max(), what
        else:
            off = np.abs(actual - self.expected) / self.step
            assert off.max() < 1.001 and np.mean(off > 0.5) < 0.02, what

    def assert_exact(self, device, others=0, **options):
        """Each candidate runs over two fillings of the buffers, since no byte is a NaN."""
        with poisoned(self.model, device, **options) as (network, run):

            def check(what):
                first, second = (run(*self.inputs, filling=byte)[0] for byte in (0xFF, 0x35))
                assert np.array_equal(first, second), what
                self.check(first, what)

            return check_candidates(network, check, others)

    def pinned(self, **pins):
        return replace(self, model=replace(self.model, pins=pins))


def convolution(shape, filters, *settings, dtype="uint8", **more):
    net = Integers()
    return net.case(
        net.rounded(net.conv(net.codes(*shape, dtype=dtype), filters, *settings, **more))
    )


def first_layer(channels_last):
    net = Integers()
    x = net.codes(2, 11, 13, 3, dtype="int8") if channels_last else net.codes(2, 3, 11, 13)
    x = net.plain(ops.Transpose((0, 3, 1, 2)), x) if channels_last else x
    return net.case(net.rounded(net.plain(ops.Unary("relu6"), net.conv(x, 10, 3, 2))))


def depthwise_by_channel():
    net = Integers()
    x = net.rounded(net.floats(1, 19, 7, 9), per_channel=True)
    return net.case(net.rounded(net.conv(x, 19, 3, groups=19), dtype="int8"))


def residual():
    net = Integers()
    x = net.codes(1, 32, 5, 7)
    y = net.plain(ops.Binary("add"), net.conv(x, 32, 3), x)
    return net.case(net.rounded(net.plain(ops.Unary("relu"), y)))


def swish(residual=False):
    """As TFLite has it, with every layer rounded."""
    net = Integers()
    x = net.rounded(net.conv(net.codes(1, 8, 5, 7), 16), dtype="int8")
    gate = net.rounded(net.plain(ops.Unary("sigmoid"), x), dtype="int8")
    y = net.rounded(net.plain(ops.Binary("mul"), x, gate), dtype="int8")
    if residual:
        y = net.rounded(net.plain(ops.Binary("add"), y, net.codes(1, 16, 5, 7)))
    return net.case(y)


def product(kind, *shapes, **settings):
    net = Integers()
    inputs = [(net.floats if settings.get("dynamic") else net.codes)(*shape) for shape in shapes]
    y = getattr(net, kind)(*inputs, **settings)
    return net.case(y if settings.get("dynamic") else net.rounded(y))


def layer(op, *shapes, rounds=True):
    net = Integers()
    y = net.plain(op, *(net.codes(*shape) for shape in shapes))
    return net.case(net.rounded(y) if rounds else y)


WINDOW = ops.Window((3, 3), (2, 2), (1, 1, 1, 1))
CASES = {
    "pointwise": lambda: convolution((2, 24, 5, 7), 40),
    "odd": lambda: convolution((1, 17, 9, 7), 13, 3, dtype="int8"),
    "strided": lambda: convolution((2, 32, 9, 8), 48, 3, 2),
    "dilated": lambda: convolution((1, 16, 9, 11), 16, 3, 1, 4),
    "deep": lambda: convolution((1, 300, 3, 3), 70, 3),
    "grouped": lambda: convolution((1, 32, 6, 5), 64, 3, groups=2),
    "multiplier": lambda: convolution((1, 6, 6, 5), 12, 3, groups=6, offset=-90),
    "zero points": lambda: convolution((1, 21, 6, 5), 24, 3, offset=100),
    "wide zero points": lambda: convolution((1, 30, 6, 5), 32, 3, offset=-127),
    "planes": lambda: first_layer(False),
    "interleaved": lambda: first_layer(True),
    "depthwise": lambda: convolution((2, 20, 9, 17), 20, 3, 2, groups=20, offset=60),
    "depthwise by channel": depthwise_by_channel,
    "residual": residual,
    "swish": swish,
    "swish and residual": lambda: swish(residual=True),
    "dense": lambda: product("dense", (1, 130), units=37),
    "dense rows": lambda: product("dense", (2, 9, 48), units=32, offset=50),
    "matmul": lambda: product("matmul", (2, 9, 21), (2, 21, 13)),
    "transposed": lambda: product("transposed", (1, 12, 4, 5), filters=10),
    "dynamic": lambda: product("conv", (2, 19, 6, 7), filters=16, size=3, dynamic=True),
    "dynamic dense": lambda: product("dense", (3, 40), units=9, dynamic=True, offset=30),
    "dynamic depthwise": lambda: product(
        "conv", (1, 9, 6, 7), filters=9, size=3, groups=9, dynamic=True
    ),
    "add": lambda: layer(ops.Binary("add"), (2, 5, 3, 7), (1, 5, 1, 7)),
    "max pool": lambda: layer(ops.Pool("max", WINDOW), (1, 13, 7, 9), rounds=False),
    "average pool": lambda: layer(ops.Pool("avg", WINDOW, count_pads=True), (1, 13, 7, 9)),
    "mean": lambda: layer(ops.Reduce("mean", (2, 3)), (2, 70, 5, 5)),
    "concat": lambda: layer(ops.Concat(1), (1, 5, 3, 4), (1, 18, 3, 4)),
    "pad": lambda: layer(ops.Pad(((0, 0), (1, 2), (0, 1), (2, 0))), (1, 5, 3, 4), rounds=False),
    "resize": lambda: layer(ops.Resize((7, 9), "linear", "half_pixel"), (1, 5, 3, 4)),
}
