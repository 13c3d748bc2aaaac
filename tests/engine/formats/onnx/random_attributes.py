"""ONNX models of one operator with random attributes, for comparison with ONNX Runtime.

Each function in `GENERATORS` takes a `Builder` and a `random.Random`, and returns the output.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

AUTO_PADS = ("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
COORDINATES = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
INTEGER_TYPES = ("int8", "uint8", "int16", "int32", "int64")


class Builder:
    """Collects a graph, with the values that its inputs are given."""

    def __init__(self, seed=0):
        self.random, self.opset = np.random.default_rng(seed), 19
        self.graph, self.given = helper.make_graph([], "net", [], []), []

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def input_of(self, array):
        name, kind = f"x{len(self.given)}", helper.np_dtype_to_tensor_dtype(array.dtype)
        self.given.append(array)
        self.graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
        return name

    def input(self, *shape):
        return self.input_of(self.normal(*shape))

    def quantised_input(self, *shape):
        """Return a uint8 tensor with its scale and zero point, as QLinear operators take them."""
        parameters = np.float32(0.02), np.uint8(120)
        return self("QuantizeLinear", self.input(*shape), *parameters), *parameters

    def __call__(self, operator, *inputs, **attributes):
        """Add a node. Arrays, lists and numbers among its inputs are constants."""
        output, names = f"y{len(self.graph.node)}", []
        for index, x in enumerate(inputs):
            names.append(x if isinstance(x, str) else f"{output}/{index}")
            if not isinstance(x, str):
                self.graph.initializer.append(numpy_helper.from_array(np.asarray(x), names[-1]))
        domain, _, operator = operator.rpartition(".")
        self.graph.node.append(helper.make_node(operator, names, [output], None, None, domain))
        self.graph.node[-1].attribute.extend(
            helper.make_attribute(name, value) for name, value in attributes.items()
        )
        return output

    def save(self, path, output):
        """Write the model, with the shapes that ONNX infers for it."""
        self.graph.output.append(helper.make_empty_tensor_value_info(output))
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(self.graph, opset_imports=opsets, ir_version=10)
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path


def flag(rng):
    return rng.randint(0, 1)


def numbers(rng, low, high, count=2):
    return [rng.randint(low, high) for _ in range(count)]


def window(rng, rank=2):
    attributes = {"strides": numbers(rng, 1, 3, rank), "auto_pad": rng.choice(AUTO_PADS)}
    if attributes["auto_pad"] == "NOTSET":
        attributes["pads"] = numbers(rng, 0, 2, 2 * rank)
    return attributes


def convolution(build, rng):
    rank, groups = rng.randint(1, 2), rng.randint(1, 2)
    kernel = numbers(rng, 1, 3, rank)
    inputs = build.input(1, 4, *numbers(rng, 5, 9, rank)), build.normal(2, 4 // groups, *kernel)
    attributes = {"dilations": numbers(rng, 1, 2, rank), "group": groups, "kernel_shape": kernel}
    return build("Conv", *inputs, **attributes, **window(rng, rank))


def transposed_convolution(build, rng):
    size, attributes = numbers(rng, 3, 6), window(rng)
    strides = attributes["strides"]
    if flag(rng):
        attributes["output_shape"] = [
            length * stride + rng.randint(-2, 2)
            for length, stride in zip(size, strides, strict=True)
        ]
    attributes["output_padding"] = [rng.randrange(stride) for stride in strides]
    inputs = build.input(1, 4, *size), build.normal(4, 3, *numbers(rng, 1, 4))
    return build("ConvTranspose", *inputs, dilations=numbers(rng, 1, 2), **attributes)


def pool(build, rng):
    operator, rank = rng.choice(["MaxPool", "AveragePool", "LpPool"]), rng.choice([1, 2, 2, 3])
    build.opset = rng.choice([11, 19, 22])
    attributes = window(rng, rank) | {"kernel_shape": numbers(rng, 2, 4, rank)}
    if operator != "LpPool" or build.opset > 11:
        attributes["ceil_mode"] = flag(rng)
    if operator == "AveragePool":
        attributes["count_include_pad"] = flag(rng)
    if build.opset > 11 and attributes["auto_pad"] == "NOTSET" and flag(rng):
        attributes["dilations"] = numbers(rng, 1, 2, rank)
    return build(operator, build.input(1, 2, *numbers(rng, 5, 9, rank)), **attributes)


def resize(build, rng):
    attributes = {
        "mode": rng.choice(["nearest", "nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": rng.choice(COORDINATES),
        "nearest_mode": rng.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "cubic_coeff_a": rng.choice([-0.5, -0.75]),
    }
    if attributes["mode"] == "cubic":
        attributes["exclude_outside"] = flag(rng)
    if attributes["mode"] != "nearest":
        attributes["antialias"] = int(rng.random() < 0.3)
    x = build.input(1, 2, *numbers(rng, 2, 14))
    if flag(rng):
        return build("Resize", x, "", "", [1, 2, *numbers(rng, 1, 46)], **attributes)
    scales = [rng.choice([0.5, 0.7, 1, 1.1, 1.3, 1.5, 2, 3]) for _ in range(2)]
    return build("Resize", x, "", np.float32([1, 1, *scales]), **attributes)


def quantised_pool(build, rng):
    attributes = window(rng) | {"kernel_shape": numbers(rng, 3, 4), "channels_last": flag(rng)}
    attributes |= {"ceil_mode": flag(rng), "count_include_pad": flag(rng)}
    x, result = build.quantised_input(1, *numbers(rng, 5, 9, 3)), (np.float32(0.01), np.uint8(128))
    y = build("com.microsoft.QLinearAveragePool", *x, *result, **attributes)
    return build("DequantizeLinear", y, *result)


def quantised_softmax(build, rng):
    attributes = {"opset": rng.choice([11, 13])}
    if flag(rng):
        attributes["axis"] = rng.randint(-2, 2)
    x, result = build.quantised_input(2, 3, 4), (np.float32(1 / 256), np.uint8(0))
    y = build("com.microsoft.QLinearSoftmax", *x, *result, **attributes)
    return build("DequantizeLinear", y, *result)


def quantised_gemm(build, rng):
    attributes = {"transA": flag(rng), "transB": flag(rng), "alpha": rng.choice([1.0, 0.5])}
    weights = build.random.integers(-60, 60, (4, 4), np.int8), np.float32(0.01), np.int8(0)
    bias = build.random.integers(-900, 900, 4, np.int32)
    return build("com.microsoft.QGemm", *build.quantised_input(4, 4), *weights, bias, **attributes)


def quantise(build, rng):
    build.opset = 21
    shape, attributes = rng.choice(
        [((), {}), ((4,), {"axis": rng.choice([0, 1, -1])}), ((4, 2), {"axis": 1, "block_size": 2})]
    )
    scale = build.random.uniform(0.01, 0.05, shape).astype(np.float32)
    dtype = rng.choice(["int8", "uint8", "int16"])
    if flag(rng):
        zero, output = [np.full(shape, 3, dtype)], {}
    else:
        zero, output = [], {"output_dtype": helper.np_dtype_to_tensor_dtype(np.dtype(dtype))}
    y = build("QuantizeLinear", build.input(4, 4), scale, *zero, **attributes, **output)
    return build("DequantizeLinear", y, scale, *zero, **attributes)


def integer_arithmetic(build, rng):
    """The result is the model's output, or the input of a product, which needs the device."""
    dtype = rng.choice(INTEGER_TYPES)
    low = max(np.iinfo(dtype).min, -120)
    x = build.input_of(build.random.integers(low, 120, (3, 8)).astype(dtype))
    others = np.array([rng.choice([-7, -3, -2, 1, 2, 5]) for _ in range(8)]).astype(dtype)
    narrow = helper.np_dtype_to_tensor_dtype(np.dtype(rng.choice(INTEGER_TYPES)))
    y = rng.choice(
        [
            lambda: build(rng.choice(["Add", "Sub", "Mul", "Div", "Max"]), x, others),
            lambda: build("Mod", x, others, fmod=flag(rng)),
            lambda: build("Pow", x, np.array(rng.randint(0, 3), dtype)),
            lambda: build(rng.choice(["ReduceMean", "ReduceSum", "ReduceL2"]), x, [1]),
            lambda: build(rng.choice(["Neg", "Abs", "Sign"]), x),
            lambda: build("Cast", build("Mul", x, others), to=narrow),
            lambda: build("Cast", build.input_of(build.normal(3, 8) * 300), to=narrow),
        ]
    )()
    if flag(rng):
        return y
    return build("MatMul", np.eye(3, dtype=np.float32), build("Cast", y, to=onnx.TensorProto.FLOAT))


def pad(build, rng):
    mode = rng.choice(["constant", "edge", "reflect", "wrap"])
    return build("Pad", build.input(5, 6), numbers(rng, -1, 2, 4), np.float32(1.5), mode=mode)


def selection(build, rng):
    x = build.input_of(np.round(build.normal(4, 5) * 2))
    attributes = {"axis": rng.randint(-2, 1), "keepdims": flag(rng), "select_last_index": flag(rng)}
    return build(rng.choice(["ArgMax", "ArgMin"]), x, **attributes)


def scatter(build, rng):
    reduction = rng.choice(["none", "add", "mul", "max", "min"])
    indices = [[0], [2], [-1 if reduction == "none" else 0]]
    return build("ScatterND", build.input(4, 3), indices, build.input(3, 3), reduction=reduction)


def reduction(build, rng):
    operator = rng.choice(["L1", "L2", "LogSumExp", "Max", "Mean", "SumSquare"])
    axes = np.array(rng.sample([0, -1], rng.randint(0, 2)), np.int64)
    attributes = {"keepdims": flag(rng), "noop_with_empty_axes": flag(rng)}
    return build(f"Reduce{operator}", build.input(3, 8), axes, **attributes)


GENERATORS = {
    function.__name__: function
    for function in (
        convolution, transposed_convolution, pool, resize, quantised_pool, quantised_softmax,
        quantised_gemm, quantise, integer_arithmetic, pad, selection, scatter, reduction,
    )
}  # fmt: skip
