import numpy as np
import pytest

from engine.graph import ops
from engine.graph.ops.elementwise import BINARY, UNARY
from tests.engine.kernels.harness import Net, assert_matches_reference, poisoned

IMAGE = (2, 11, 7, 13)
GRID = (2, 5, 9, 2)
PADDED = ops.Window((3, 3), (2, 2), (1, 0, 1, 1))
OPERATORS = {
    "max pool": ops.Pool("max", PADDED),
    "dilated max pool": ops.Pool("max", ops.Window((2, 3), (2, 2), dilation=(2, 1)), ceil=True),
    "average": ops.Pool("avg", PADDED),
    "average with pads": ops.Pool("avg", PADDED, ceil=True, count_pads=True),
    "upsample": ops.Resize((14, 26)),
    "cubic resize": ops.Resize((5, 20), "cubic", "half_pixel", antialias=True),
    "grid sample": (ops.GridSample(), GRID),
    "nearest grid sample": (ops.GridSample("nearest", "border"), GRID),
    "cubic grid sample": (ops.GridSample("cubic", "reflection", align_corners=True), GRID),
    "global average": ops.Reduce("mean", (2, 3)),
    "channel maximum": ops.Reduce("max", (1,), keep=False),
    "scattered sum": ops.Reduce("sum", (0, 3)),
    "least of all": ops.Reduce("min", (0, 1, 2, 3), keep=False),
    "product": ops.Reduce("prod", (2,)),
    "softmax": ops.Softmax((1,)),
    "log softmax": ops.Softmax((2, 3), log=True),
    "instance norm": ops.Normalize((2, 3)),
    "lrn": ops.LRN(4, 0.3),
    "pad": ops.Pad(((0, 0), (0, 0), (1, 2), (3, 0)), value=2.0),
    "reflect": ops.Pad(((0, 0), (2, 1), (1, 2), (3, 0)), "reflect"),
    "gather": ops.Gather(1, np.array([3, 3, 0, 10])),
    "transpose": ops.Transpose((3, 0, 2, 1)),
    "slice": ops.Slice((range(1, 2), range(10, 0, -3), range(7), range(1, 12, 2))),
    "reshape": ops.Reshape((2, 13, 77)),
    "top three": ops.TopK(1, 3),
    "least two": ops.TopK(3, 2, largest=False),
    "gather elements": (ops.GatherElements(2), (2, 11, 4, 13)),
    "roi align": (ops.RoiAlign((2, 3), 4.0), (5, 4), (5,)),
    "roi align with fixed samples": (ops.RoiAlign((3, 2), 5.0, 2, half_pixel=False), (5, 4), (5,)),
    "matrix product": (ops.MatMul(), (11, 13, 5)),
}
"""Each takes an `IMAGE`. The shapes of any further inputs follow it in a tuple."""


def model_of(name, precision="fp32"):
    """The operator on channels last as a pool leaves it, and on the model's own floats."""
    op, *shapes = OPERATORS[name] if isinstance(OPERATORS[name], tuple) else [OPERATORS[name]]
    net = Net(*IMAGE)
    others = [net.input("other", shape) for shape in shapes]
    inputs = [net(ops.Pool("max", ops.Window((1, 1)))), *[net.x] * (precision == "fp32")]
    return net.model(*(y for x in inputs for y in net.layer(op.kind, op, [x, *others]).outputs))


@pytest.mark.rotating(28)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", OPERATORS)
def test_operator(target, exhaustive, name, precision):
    model, others = model_of(name, precision), None if exhaustive else 0
    # Halves from the start, so that rounding moves no tie and no coordinate.
    inputs = [
        Net().normal(*model.graph.shapes[x]).astype(np.float16).astype(np.float32)
        for x in model.graph.inputs
    ]
    assert_matches_reference(model, target, *inputs, others=others, precision=precision)


def recurrent_model(kind, hidden=11):
    """Two directions over five steps, for a batch of two."""
    gates = 4 if kind == "lstm" else 3
    net = Net(2, 5, 2, gates, hidden)
    weight, backward = net.normal(2, gates, hidden, hidden) / hidden**0.5, (False, True)
    op = ops.GRU(weight, backward, net.normal(2, hidden) if kind == "gru before reset" else None)
    if kind == "lstm":
        op = ops.LSTM(weight, backward, cell_clip=1.5)
    states = [net.input(f"state{n}", (2, 2, hidden)) for n in range(op.states)]
    return net.model(*net.layer(kind, op, [net.x, *states]).outputs)


RECURRENT = "lstm", "gru", "gru before reset"


@pytest.mark.rotating(4)
@pytest.mark.parametrize(("hidden", "precision"), [(11, "fp32"), (272, "fp16")])
@pytest.mark.parametrize("kind", RECURRENT)
def test_recurrent(target, kind, hidden, precision):
    assert_matches_reference(recurrent_model(kind, hidden), target, precision=precision)


def selecting_model(count=300):
    """NMS that runs out of boxes, NMS that runs out of room, and the indices of positive scores."""
    net = Net(2, count, 4)
    scores = net.unary("round", net.binary("mul", net.input("scores", (2, 1, count)), 4.0))  # Ties.
    outputs = []
    for room, most, lowest in (70, 70, 3.0), (9, 7, -np.inf):
        op = ops.NonMaxSuppression(room, most, 0.2, lowest)
        outputs += net.layer("nms", op, [net.x, scores]).outputs
    rows = net(ops.Reshape((2, count)), net.unary("relu", scores))
    return net.model(*outputs, *net.layer("indices", ops.NonZeroIndices(), [rows]).outputs)


@pytest.mark.rotating(2)
@pytest.mark.parametrize("count", [5, 300])
def test_selecting_boxes(target, count):
    assert_matches_reference(selecting_model(count), target)


@pytest.mark.parametrize("function", UNARY)
def test_unary(device, function):
    net = Net(3, 37)
    x = net.normal(3, 37, spread=2) * np.array([[1e-3], [1], [4]], np.float32)
    x = np.abs(x) if function in ("log", "sqrt") else x
    assert_matches_reference(net.model(net.unary(function, net.x, 0.3, 0.8)), device, x)


@pytest.mark.parametrize("function", BINARY)
def test_binary_broadcasts(device, function):
    net = Net(2, 1, 5, 19)
    other = net.input("other", (3, 5, 1))
    x, y = np.abs(net.normal(2, 1, 5, 19)), net.normal(3, 5, 1)
    x = x if function == "pow" else x - 1
    assert_matches_reference(net.model(net.binary(function, net.x, other)), device, x, y)


def test_matrix_product(target, others):
    net = Net(2, 3, 9, 5)
    other = net(ops.Transpose((0, 2, 1)), net.input("other", (3, 18, 5)))
    assert_matches_reference(net.model(net(ops.MatMul(), net.x, other)), target, others=others)


def test_scalars(target):
    net = Net()
    assert_matches_reference(net.model(net.binary("mul", net.x, 3.0)), target, np.array(2, "f"))


@pytest.mark.parametrize("fast_math", [False, True])
def test_extremes_stay_finite(device, fast_math):
    net, x = Net(1, 5), np.array([[-1e4, -100, 0, 100, 1e4]], np.float32)
    outputs = [net.unary(name, net.x) for name in ("softplus", "mish", "silu", "sigmoid", "tanh")]
    model = net.model(*outputs, net(ops.Softmax((1,))))
    assert_matches_reference(model, device, x, fast_math=fast_math)


def test_results_do_not_depend_on_earlier_runs(target):
    net = Net(1, 7)
    a, b = net.normal(2, 1, 7)
    with poisoned(net.model(net.dense(net.x, 5)), target) as (network, run):
        first, between, again = run(a)[0], network.run(b)[0], network.run(a)[0]
    assert np.isfinite(first).all() and np.array_equal(first, again)
    assert not np.array_equal(first, between)
