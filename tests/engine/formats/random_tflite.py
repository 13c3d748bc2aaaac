"""TFLite models of one operator with random options, for comparison with LiteRT.

Each function in `GENERATORS` takes a `File` and a `random.Random`, and returns the outputs.
"""

import numpy as np
from flatbuffers import flexbuffers

INTEGER_TYPES = ("int8", "uint8", "int16", "int32", "int64")


def flag(rng):
    return rng.random() < 0.5


def image_shape(rng):
    return rng.randint(1, 2), rng.randint(2, 15), rng.randint(2, 15), rng.choice([1, 2, 4, 6])


def window(rng):
    return {
        "padding": rng.randint(0, 1),
        "strideH": rng.randint(1, 3),
        "strideW": rng.randint(1, 3),
        "fusedActivationFunction": rng.randint(0, 4),
    }


def dilations(rng):
    return {"dilationHFactor": rng.randint(1, 3), "dilationWFactor": rng.randint(1, 3)}


def quantisation(rng, dtype):
    zero = {"int8": 0, "uint8": 128}[dtype] + rng.randint(-20, 20)
    return {"dtype": dtype, "scale": rng.uniform(0.01, 0.05), "zero": zero}


def integers(file, dtype, low=-20, high=20):
    """Add an integer input that is not quantised."""
    values = file.random.integers(max(low, np.iinfo(dtype).min), high, (3, 8))
    return file.input_of(values.astype(dtype))


def convolution(file, rng):
    shape = image_shape(rng)
    groups = rng.choice([1, shape[3]])
    weights = file.normal(2 * groups, rng.randint(1, 4), rng.randint(1, 4), shape[3] // groups)
    options = window(rng) | dilations(rng)
    bias = file.normal(2 * groups)
    return file("CONV_2D", file.input(*shape), weights, bias, options="Conv2D", **options)


def depthwise(file, rng):
    shape = image_shape(rng)
    filters = shape[3] * rng.randint(1, 3)
    weights = file.normal(1, rng.randint(1, 4), rng.randint(1, 4), filters)
    options = window(rng) | dilations(rng) | {"depthMultiplier": rng.randint(0, 3)}
    inputs = file.input(*shape), weights, file.normal(filters)
    return file("DEPTHWISE_CONV_2D", *inputs, options="DepthwiseConv2D", **options)


def transposed_convolution(file, rng):
    batch, height, width, channels = shape = image_shape(rng)
    options, kernel = window(rng), (rng.randint(1, 4), rng.randint(1, 4))
    size = []
    for length, taps, stride in zip((height, width), kernel, ("strideH", "strideW"), strict=True):
        smallest = (length - 1) * options[stride] + (taps if options["padding"] else 1)
        size.append(smallest + rng.randrange(options[stride]))
    inputs = [batch, *size, 3], file.normal(3, *kernel, channels), file.input(*shape)
    return file("TRANSPOSE_CONV", *inputs, file.normal(3), options="TransposeConv", **options)


def quantised_convolution(file, rng):
    """The bias may have the right scale, another one, or none."""
    source, scales = quantisation(rng, "int8"), file.random.uniform(1, 2, 3) / 2000
    weights = file.constant(file.codes(3, 2, 2, 4), scale=scales)
    bias_scale = rng.choice([scales * source["scale"], scales, None])
    bias = file.constant(file.codes(3).astype("int32") * 50, scale=bias_scale)
    x, y = file.input(1, 5, 5, 4, **source), file.tensor(**quantisation(rng, "int8"))
    return file("CONV_2D", x, weights, bias, to=y, options="Conv2D", **window(rng))


def pool(file, rng):
    kind = rng.choice(["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"])
    size = {"filterHeight": rng.randint(1, 5), "filterWidth": rng.randint(1, 5)}
    return file(kind, file.input(*image_shape(rng)), options="Pool2D", **size, **window(rng))


def resize(file, rng):
    kind = rng.choice(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "RESIZE_NEAREST_NEIGHBOR"])
    x = file.input(1, rng.randint(1, 40), rng.randint(1, 40), 2)
    options = {"alignCorners": flag(rng), "halfPixelCenters": flag(rng)}
    size = [rng.randint(1, 90), rng.randint(1, 90)]
    return file(kind, x, size, options=kind.title().replace("_", ""), **options)


def strided_slice(file, rng):
    count = rng.randint(1, 4)
    starts, stops = ([rng.randint(-5, 5) for _ in range(count)] for _ in range(2))
    steps = [rng.choice([1, 1, 1, 2, -1]) for _ in range(count)]
    options = {"beginMask": rng.randrange(1 << count), "endMask": rng.randrange(1 << count)}
    for name in "ellipsisMask", "newAxisMask", "shrinkAxisMask":
        options[name] = 1 << rng.randrange(count) if rng.random() < 0.3 else 0
    if count == 4 and flag(rng):  # LiteRT misreads an offset for fewer axes, or with masks.
        options, steps = {"offset": True}, [1] * count
        starts, stops = [abs(n) % 3 for n in starts], [abs(n) % 3 + 1 for n in stops]
    x = file.input(5, 6, 7, 5)
    return file("STRIDED_SLICE", x, starts, stops, steps, options="StridedSlice", **options)


def cast(file, rng):
    x = rng.choice(
        [
            lambda: file.input_of(file.normal(3, 8) * 300),
            lambda: integers(file, "int32", -70000, 70000),
            lambda: integers(file, rng.choice(["int8", "uint8"]), -128, 128),
            lambda: file.input(3, 8, **quantisation(rng, rng.choice(["int8", "uint8"]))),
        ]
    )()
    if rng.random() < 0.2:
        return file("CAST", x, to=file.tensor(**quantisation(rng, "uint8")))
    return file("CAST", x, to=file.tensor(dtype=rng.choice([*INTEGER_TYPES, "bool", "float32"])))


def integer_arithmetic(file, rng):
    kind = rng.choice(["ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD"])
    # LiteRT aborts on some operators of small integers that are not quantised.
    dtype = "int32" if kind in ("ADD", "SUB") else rng.choice(["int32", "int32", "int16", "int8"])
    others = np.array([rng.choice([-7, -3, -2, -1, 1, 2, 5]) for _ in range(8)], dtype)
    x = integers(file, dtype) if flag(rng) else np.arange(-12, 12, dtype=dtype).reshape(3, 8)
    y = file.input_of(others) if isinstance(x, np.ndarray) else others
    options = {}
    if "FLOOR" not in kind:
        options = {"options": kind.title(), "fusedActivationFunction": rng.randint(0, 3)}
    return file(kind, x, y, to=file.tensor(dtype=dtype), **options)


def reduction(file, rng):
    kind = rng.choice(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"])
    axes = np.array([rng.randint(-2, 1) for _ in range(rng.randint(0, 2))], "int32")
    dtype = rng.choice(["float32", "int32"])
    x = file.input(3, 8) if dtype == "float32" else integers(file, dtype)
    return file(kind, x, axes, to=file.tensor(dtype=dtype), options="Reducer", keepDims=flag(rng))


def quantised_operator(file, rng):
    """The output may be quantised differently from the input, even if values are only moved."""
    dtype = rng.choice(["int8", "uint8"])
    source = quantisation(rng, dtype)
    x = file.input(1, 4, 6, 4, **source)
    y = file.tensor(**(source if flag(rng) else quantisation(rng, dtype)))
    pool = {"options": "Pool2D", "filterHeight": 2, "filterWidth": 2, "strideH": 1, "strideW": 2}
    pads = [[0, 0], [1, 0], [0, 2], [0, 0]]
    kind, inputs, options = rng.choice(
        [
            ("RESHAPE", [[4, 24]], {}),
            ("TRANSPOSE", [[0, 2, 1, 3]], {}),
            ("SLICE", [[0, 1, 1, 0], [1, 2, 3, 4]], {}),
            ("STRIDED_SLICE", [[0, 1], [1, 3], [1, 1]], {"options": "StridedSlice"}),
            ("GATHER", [[1, 0]], {"options": "Gather", "axis": 2}),
            ("GATHER_ND", [[[0, 1]]], {}),
            ("TILE", [[1, 2, 1, 1]], {}),
            ("SQUEEZE", [], {"options": "Squeeze"}),
            ("EXPAND_DIMS", [[0]], {}),
            ("REVERSE_V2", [[1]], {}),
            ("BROADCAST_TO", [[2, 4, 6, 4]], {}),
            ("PAD", [pads], {}),
            ("MIRROR_PAD", [pads], {"options": "MirrorPad"}),
            ("SPACE_TO_DEPTH", [], {"options": "SpaceToDepth", "blockSize": 2}),
            ("DEPTH_TO_SPACE", [], {"options": "DepthToSpace", "blockSize": 2}),
            ("SPACE_TO_BATCH_ND", [[2, 2], [[1, 1], [0, 0]]], {}),
            ("CONCATENATION", [x], {"options": "Concatenation", "axis": 3}),
            ("PACK", [x], {"options": "Pack", "valuesCount": 2}),
            ("MAX_POOL_2D", [], pool),
            ("AVERAGE_POOL_2D", [], pool),
            ("RESIZE_NEAREST_NEIGHBOR", [[8, 12]], {"options": "ResizeNearestNeighbor"}),
            ("RESIZE_BILINEAR", [[8, 12]], {"options": "ResizeBilinear"}),
            ("MAXIMUM", [x], {}),
            ("MINIMUM", [file.constant(file.codes(4, dtype=dtype), **scale_of(rng, dtype))], {}),
            ("REDUCE_MAX", [[1]], {"options": "Reducer"}),
            ("MEAN", [[1, 2]], {"options": "Reducer"}),
            ("SUM", [[1]], {"options": "Reducer"}),
            ("ADD", [x], {"options": "Add", "fusedActivationFunction": rng.randint(0, 3)}),
            ("MUL", [x], {"options": "Mul", "fusedActivationFunction": rng.randint(0, 3)}),
            ("LEAKY_RELU", [], {"options": "LeakyRelu", "alpha": 0.3}),
            *((kind, [], {}) for kind in ("RELU", "RELU6", "ABS", "HARD_SWISH", "QUANTIZE")),
            *((kind, [], {}) for kind in ("ZEROS_LIKE", "NEG")),
        ]
    )
    return file(kind, x, *inputs, to=y, **options)


def scale_of(rng, dtype):
    return {key: value for key, value in quantisation(rng, dtype).items() if key != "dtype"}


def fixed_range_activation(file, rng):
    """LiteRT's kernels for these have a fixed output range, whatever the file states."""
    dtype = rng.choice(["int8", "uint8"])
    kind, scale, zero = rng.choice(
        [("LOGISTIC", 1 / 256, -128), ("SOFTMAX", 1 / 256, -128), ("TANH", 1 / 128, 0)]
    )
    usual = {"dtype": dtype, "scale": scale, "zero": zero + (128 if dtype == "uint8" else 0)}
    y = file.tensor(**(usual if flag(rng) else quantisation(rng, dtype)))
    options = {"options": "Softmax", "beta": rng.choice([0.5, 1])} if kind == "SOFTMAX" else {}
    return file(kind, file.input(3, 8, **quantisation(rng, dtype)), to=y, **options)


def gather(file, rng):
    batch_axes = rng.randint(-1, 2)
    indices = file.random.integers(0, 2, (2, 3, 4)[: rng.randint(1, 3)]).astype("int32")
    options = {"axis": rng.randint(-2, 3), "batchDims": batch_axes}
    return file("GATHER", file.input(2, 3, 4, 5), indices, options="Gather", **options)


def fully_connected(file, rng):
    options = {"keepNumDims": flag(rng), "fusedActivationFunction": rng.randint(0, 4)}
    inputs = file.input(2, 3, 4), file.normal(5, rng.choice([4, 12]))
    bias = file.normal(5) if flag(rng) else -1
    return file("FULLY_CONNECTED", *inputs, bias, options="FullyConnected", **options)


def batch_matmul(file, rng):
    left, right = ([rng.choice([1, 2]) for _ in range(rng.randint(0, 2))] for _ in range(2))
    other = file.input(*right, 3, 3) if flag(rng) else file.normal(*right, 3, 3)
    options = {"adjX": flag(rng), "adjY": flag(rng)}
    return file("BATCH_MATMUL", file.input(*left, 3, 3), other, options="BatchMatMul", **options)


def fake_quant(file, rng):
    options = {"min": rng.uniform(-2, 0.5), "max": rng.uniform(0.6, 2)}
    options["numBits"] = rng.randint(2, 9)
    return file("FAKE_QUANT", file.input(1, 4, 4, 4), options="FakeQuant", **options)


def post_process(file, rng):
    classes = rng.randint(1, 4)  # With more classes a box than this, LiteRT leaves rows unwritten.
    options = {
        "max_detections": rng.randint(1, 12),
        "max_classes_per_detection": rng.randint(1, classes),
        "num_classes": classes,
        "use_regular_nms": flag(rng),
        "detections_per_class": rng.randint(1, 5),
        "nms_score_threshold": rng.uniform(-1, 1.5),
        "nms_iou_threshold": rng.uniform(0.1, 0.9),
        **{f"{axis}_scale": rng.uniform(3, 10) for axis in "yxhw"},
    }
    offsets = file.input(1, 20, rng.choice([4, 4, 6]))
    scores = file.input(1, 20, classes + rng.randint(0, 1))
    anchors = file.random.uniform(0.2, 0.6, (20, 4)).astype("f4")
    return file(
        "TFLite_Detection_PostProcess",
        offsets,
        scores,
        anchors,
        to=[file.tensor() for _ in range(4)],
        custom=flexbuffers.Dumps(options),
    )


GENERATORS = {
    function.__name__: function
    for function in (
        convolution, depthwise, transposed_convolution, quantised_convolution, pool, resize,
        strided_slice, cast, integer_arithmetic, reduction, quantised_operator,
        fixed_range_activation, gather, fully_connected, batch_matmul, fake_quant, post_process,
    )
}  # fmt: skip
