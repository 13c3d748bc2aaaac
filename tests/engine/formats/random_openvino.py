"""OpenVINO models of one layer with random attributes, for comparison with OpenVINO.

Each function in `GENERATORS` takes a `Builder` and a `random.Random`, and returns the last node.
"""

import sys

import numpy as np
import pytest

sys.modules.setdefault("openvino_telemetry", None)  # It would report the import to Intel.
ov = pytest.importorskip("openvino")
opset = pytest.importorskip("openvino.opset15")
NodeFactory = pytest.importorskip("openvino.utils.node_factory").NodeFactory

AUTO_PADS = ("explicit", "explicit", "valid", "same_upper", "same_lower")
COORDINATES = (
    "half_pixel",
    "pytorch_half_pixel",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "align_corners",
)
ARITHMETIC = "Add Subtract Multiply Divide Divide FloorMod Mod Power BitwiseAnd BitwiseOr"
INTEGER_TYPES = ("int8", "uint8", "int32", "int64")


class Builder:
    """Collects the inputs of a model, with the values that they are given."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.parameters, self.given = [], []

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def input_of(self, array):
        self.given.append(array)
        self.parameters.append(opset.parameter(array.shape, array.dtype))
        return self.parameters[-1]

    def input(self, *shape):
        return self.input_of(self.normal(*shape))

    def integers(self, dtype="int32", low=-20, high=20):
        values = self.random.integers(max(low, np.iinfo(dtype).min), high, (3, 8))
        return self.input_of(values.astype(dtype))

    def __call__(self, kind, version, *inputs, **attributes):
        """Add a layer of that opset. Arrays, lists and numbers among its inputs are constants."""
        nodes = [
            x if isinstance(x, ov.Node | ov.Output) else opset.constant(np.asarray(x))
            for x in inputs
        ]
        return NodeFactory(f"opset{version}").create(kind, nodes, attributes)

    def save(self, path, last):
        outputs = last.outputs() if isinstance(last, ov.Node) else [last]
        ov.save_model(ov.Model(outputs, self.parameters), path, compress_to_fp16=False)
        return path

    def run_by_openvino(self, path):
        settings = {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": "NO"}
        return ov.Core().compile_model(path, "CPU", settings)(self.given).to_tuple()


def flag(rng):
    return rng.random() < 0.5


def numbers(rng, low, high, count=2):
    return [rng.randint(low, high) for _ in range(count)]


def window(rng, rank=2):
    return {
        "strides": numbers(rng, 1, 3, rank),
        "pads_begin": numbers(rng, 0, 2, rank),
        "pads_end": numbers(rng, 0, 2, rank),
        "auto_pad": rng.choice(AUTO_PADS),
    }


def convolution(build, rng):
    rank, groups = rng.randint(1, 2), rng.choice([(), (2,)])
    weights = build.normal(*groups, 3, 2 if groups else 4, *numbers(rng, 1, 3, rank))
    kind = "GroupConvolution" if groups else "Convolution"
    x = build.input(1, 4, *numbers(rng, 5, 9, rank))
    return build(kind, 1, x, weights, dilations=numbers(rng, 1, 2, rank), **window(rng, rank))


def transposed_convolution(build, rng):
    groups, size, attributes = rng.choice([(), (2,)]), numbers(rng, 3, 6), window(rng)
    weights = build.normal(*groups, 2 if groups else 4, 3, *numbers(rng, 1, 4))
    inputs = [build.input(1, 4, *size), weights]
    strides = attributes["strides"]
    if flag(rng):
        inputs.append([n * s + rng.randint(-2, 2) for n, s in zip(size, strides, strict=True)])
    attributes["output_padding"] = [rng.randrange(stride) for stride in strides]
    kind = "GroupConvolutionBackpropData" if groups else "ConvolutionBackpropData"
    return build(kind, 1, *inputs, dilations=numbers(rng, 1, 2), **attributes)


def pool(build, rng):
    kind, version = rng.choice(
        [("MaxPool", 1), ("MaxPool", 8), ("MaxPool", 14), ("AvgPool", 1), ("AvgPool", 14)]
    )
    rank = rng.choice([1, 2, 2, 3])
    attributes = window(rng, rank) | {"kernel": numbers(rng, 2, 4, rank)}
    for name in "pads_begin", "pads_end":
        attributes[name] = list(map(min, attributes[name], (k - 1 for k in attributes["kernel"])))
    roundings = ["floor", "ceil", "ceil_torch"] if version == 14 else ["floor", "ceil"]
    attributes["rounding_type"] = rng.choice(roundings)
    if kind == "AvgPool":
        attributes["exclude-pad"] = flag(rng)
    elif version > 1:
        attributes["dilations"] = numbers(rng, 1, 2, rank)
    x = build.input(1, 2, *numbers(rng, 5, 9, rank))
    return build(kind, version, x, **attributes).output(0)


def interpolate(build, rng):
    version, x = rng.choice([4, 11]), build.input(1, 2, *numbers(rng, 2, 14))
    modes = ["nearest", "nearest", "linear", "linear_onnx", "cubic"]
    if version == 11:
        modes += ["bilinear_pillow", "bicubic_pillow"]
    attributes = {
        "mode": rng.choice(modes),
        "shape_calculation_mode": rng.choice(["sizes", "scales"]),
        "coordinate_transformation_mode": rng.choice(COORDINATES),
        "nearest_mode": rng.choice(
            ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"]
        ),
        "antialias": rng.random() < 0.3,
        "cube_coeff": rng.choice([-0.5, -0.75]),
        "pads_begin": [0, 0, 0, int(rng.random() < 0.1)],
        "pads_end": [0, 0, 0, 0],
    }
    sizes = numbers(rng, 1, 24)
    scales = np.float32([rng.choice([0.5, 0.7, 1, 1.3, 1.5, 2, 3]) for _ in range(2)])
    chosen = [sizes if attributes["shape_calculation_mode"] == "sizes" else scales]
    inputs = [sizes, scales] if version == 4 else chosen
    return build("Interpolate", version, x, *inputs, [2, 3], **attributes)


def first_interpolate(build, rng):
    attributes = {"mode": rng.choice(["nearest", "linear", "cubic"]), "axes": [2, 3]}
    attributes |= {"align_corners": flag(rng), "antialias": rng.random() < 0.3}
    x = build.input(1, 2, *numbers(rng, 2, 14))
    return build("Interpolate", 1, x, numbers(rng, 1, 24), **attributes)


def strided_slice(build, rng):
    count = rng.randint(1, 4)
    steps = [rng.choice([1, 1, 1, 2, -1]) for _ in range(count)]
    masks = {f"{name}_mask": numbers(rng, 0, 1, count) for name in ("begin", "end")}
    special = rng.choice(["new_axis", "shrink_axis"])  # With both, OpenVINO reads past its input.
    for name in "ellipsis", "new_axis", "shrink_axis":
        chosen = rng.randrange(count) if name in ("ellipsis", special) and flag(rng) else None
        masks[f"{name}_mask"] = [int(index == chosen) for index in range(count)]
    bounds = numbers(rng, -5, 5, count), numbers(rng, -5, 5, count)
    x = build.input(5, 6, 7, 5) if flag(rng) else build.normal(5, 6, 7, 5)
    return opset.add(build("StridedSlice", 1, x, *bounds, steps, **masks), build.input(1))


def plain_slice(build, rng):
    steps = [rng.choice([1, 2, -1, -2]) for _ in range(2)]
    pairs = [(rng.choice([-9, -5, 0, 1]), rng.choice([-1, 3, 9]))[:: np.sign(s)] for s in steps]
    bounds = map(list, zip(*pairs, strict=True))
    return build("Slice", 8, build.input(5, 6, 7), *bounds, steps, rng.sample([0, -2, 2], 2))


def convert(build, rng):
    x = rng.choice(
        [
            lambda: build.input_of(build.normal(3, 8) * 300),
            lambda: build.integers("int32", -70000, 70000),
            lambda: build.integers(rng.choice(["int8", "uint8"]), -128, 128),
        ]
    )()
    dtype = np.dtype(rng.choice([*INTEGER_TYPES, "bool", "float32"]))
    if flag(rng):
        return opset.convert(x, dtype)
    return build("ConvertLike", 1, x, build.input_of(np.zeros(1, dtype)))


def integer_arithmetic(build, rng):
    kind = rng.choice(ARITHMETIC.split())
    dtype = rng.choice(["int32", "int32", "int64", "int8"])
    others = np.array([rng.choice([-7, -3, -2, -1, 1, 2, 3]) for _ in range(8)], dtype)
    others = np.abs(others) % 3 if kind == "Power" else others
    attributes = {"m_pythondiv": flag(rng)} if kind == "Divide" else {}
    if flag(rng):
        return build(kind, 13, build.integers(dtype), others, **attributes)
    folded = build(kind, 13, np.arange(-12, 12, dtype=dtype).reshape(3, 8), others, **attributes)
    return opset.add(build.input(3, 8), opset.convert(folded, "f32"))


def clamp(build, rng):
    x = build.integers() if flag(rng) else build.input(3, 8)
    return build("Clamp", 1, x, min=rng.uniform(-9, 2), max=rng.uniform(3, 9))


def reduction(build, rng):
    kind = rng.choice(["Mean", "Sum", "Max", "Min", "L1", "L2"])
    x = build.integers() if flag(rng) else build.input(3, 8)
    axes = np.array(rng.sample([0, -1], rng.randint(0, 2)), np.int64)
    return build(f"Reduce{kind}", 4, x, axes, keep_dims=flag(rng))


def broadcasting(build, rng):
    shape = rng.choice([(3, 3, 3), (3, 3), (3,), (3, 1)])
    mode = rng.choice(["numpy", "none", "pdpd"])
    return build("Add", 1, build.input(3, 3, 3), build.normal(*shape), auto_broadcast=mode)


def broadcast(build, rng):
    mode = rng.choice(["numpy", "bidirectional", "explicit"])
    mapping = [sorted(rng.sample(range(3), 2))] if mode == "explicit" else []
    return build("Broadcast", 3, build.input(3, 1), [3, rng.choice([1, 3]), 3], *mapping, mode=mode)


def gather(build, rng):
    indices = build.random.integers(-2, 2, (2, 3, 4)[: rng.randint(0, 3)])
    if rng.random() < 0.15:
        indices = indices * 7
    inputs = build.input(2, 3, 4, 5), indices, rng.randint(-2, 3)
    return build("Gather", 8, *inputs, batch_dims=rng.randint(-1, 2))


def gather_nd(build, rng):
    indices = build.random.integers(0, 2, (*(2, 3, 4)[: rng.randint(1, 3)], rng.randint(1, 2)))
    x = build.input(2, 3, 4, 5)
    return build("GatherND", rng.choice([5, 8]), x, indices, batch_dims=rng.randint(0, 2))


def scatter(build, rng):
    indices = np.array([[0], [2], [0 if flag(rng) else -3]])
    x = build.input(4, 3) if flag(rng) else build.normal(4, 3)
    if flag(rng):
        reduction = rng.choice(["none", "sum", "sub", "prod", "min", "max"])
        y = build("ScatterNDUpdate", 15, x, indices, build.normal(3, 3), reduction=reduction)
    else:
        reduction = rng.choice(["none", "sum", "prod", "min", "max", "mean"])
        attributes = {"reduction": reduction, "use_init_val": flag(rng)}
        y = build("ScatterElementsUpdate", 12, x, indices, build.normal(3, 1), 0, **attributes)
    return opset.add(y, build.input(1))


def pad(build, rng):
    mode = rng.choice(["constant", "edge", "reflect", "symmetric"])
    pads = numbers(rng, -1, 3, 3), numbers(rng, -1, 3, 3)
    value = [np.float32(1.5)] if flag(rng) else []
    return build("Pad", 12, build.input(4, 5, 6), *pads, *value, pad_mode=mode)


def top_k(build, rng):
    attributes = {"axis": rng.randint(-2, 1), "mode": rng.choice(["max", "min"])}
    attributes |= {"sort": rng.choice(["value", "index"]), "stable": flag(rng)}
    return build("TopK", 11, build.input(5, 8), rng.randint(1, 6), **attributes)


def normalisation(build, rng):
    x, axes = build.input(2, 4, 5, 6), rng.choice([[1], [1], [2, 3], [1, 2, 3]])
    axes = np.array(axes, np.int64)
    variance = {"normalize_variance": flag(rng), "eps": 0.1}
    mode = rng.choice(["inside_sqrt", "outside_sqrt"])
    return rng.choice(
        [
            lambda: build("MVN", 6, x, axes, eps_mode=mode, **variance),
            lambda: build("MVN", 2, x, across_channels=flag(rng), **variance),
            lambda: build("MVN", 2, x, reduction_axes=[1, 2, 3], **variance),
            lambda: build("NormalizeL2", 1, x, axes, eps=2.0, eps_mode=rng.choice(["add", "max"])),
            lambda: build("LRN", 1, x, axes, alpha=0.3, beta=0.7, bias=2.0, size=rng.randint(2, 5)),
        ]
    )()


def attention(build, rng):
    inputs = [build.input(1, 2, 5, 4), build.input(1, 2, 6, 4), build.input(1, 2, 6, 4)]
    kept = build.normal(5, 6) > -0.5
    kept[:, 0] = True
    masks = [kept, build.normal(5, 6)]
    if flag(rng):
        mask = rng.choice(masks)
        inputs.append(build.input_of(mask) if flag(rng) else mask)
        if flag(rng):
            inputs.append(np.float32(0.3))
    return build("ScaledDotProductAttention", 13, *inputs, causal=rng.random() < 0.3)


def fake_quantize(build, rng):
    shape = rng.choice([(), (1, 4, 1, 1)])
    levels, scale = rng.choice([2, 16, 255, 256]), np.abs(build.normal(*shape)) + 1
    zero = rng.randrange(levels) + rng.choice([0, 0, 0.3])
    low, high = (np.float32((end - zero) * scale / levels) for end in (0, levels - 1))
    outputs = rng.choice([(low, high), (high, low), (np.float32(0), np.float32(9))])
    x = build.input(1, 4, 3, 3) if flag(rng) else build.normal(1, 4, 3, 3)
    y = build("FakeQuantize", 1, x, low, high, *outputs, levels=levels)
    return opset.add(y, build.input(1))


def rearrangement(build, rng):
    mode = {"mode": rng.choice(["blocks_first", "depth_first"]), "block_size": 2}
    patches = {"sizes": [2, 2], "strides": [2, 2], "rates": [1, 1]}
    x = build.input(1, 8, rng.choice([4, 5]), 6)
    return rng.choice(
        [
            lambda: build("DepthToSpace", 1, x, **mode),
            lambda: build("SpaceToDepth", 1, x, **mode),
            lambda: build("ShuffleChannels", 3, x, axis=rng.choice([1, -1]), group=2),
            lambda: build("ExtractImagePatches", 3, x, auto_pad=rng.choice(AUTO_PADS), **patches),
            lambda: build("Squeeze", 1, x, rng.choice([[0], [1], [0, -1]])),
            lambda: build("Squeeze", 15, x, rng.choice([[0], [1]]), allow_axis_skip=flag(rng)),
            lambda: build("Roll", 7, x, numbers(rng, -9, 9), numbers(rng, -4, 3)),
        ]
    )()


def grid_sample(build, rng):
    attributes = {
        "mode": rng.choice(["bilinear", "bicubic", "nearest"]),
        "align_corners": flag(rng),
    }
    attributes["padding_mode"] = rng.choice(["zeros", "border", "reflection"])
    return build("GridSample", 9, build.input(1, 2, 5, 6), build.input(1, 3, 4, 2), **attributes)


def prior_boxes(build, rng):
    attributes = {
        "clip": flag(rng),
        "offset": rng.choice([0.5, 0.3]),
        "step": rng.choice([0.0, 7.0]),
    }
    attributes["variance"] = rng.choice([[0.2], [0.1, 0.1, 0.2, 0.2]])
    if flag(rng):
        kind, version = "PriorBoxClustered", 1
        attributes |= {"width": [9.0, 20.0], "height": [14.0, 11.0]}
        attributes |= {"step_w": rng.choice([0.0, 5.0]), "step_h": rng.choice([0.0, 6.0])}
    else:
        kind, version = "PriorBox", 8
        attributes |= {"min_size": [8.0, 12.0], "max_size": rng.choice([[], [14.0, 20.0]])}
        attributes |= {"aspect_ratio": rng.choice([[2.0], [1.0, 2.0, 0.5], [3.0, 2.0]])}
        attributes |= {"flip": flag(rng), "min_max_aspect_ratios_order": flag(rng)}
    return opset.add(build(kind, version, [3, 4], [30, 48], **attributes), build.input(1))


def detection_output(build, rng):
    count, classes, normalised = 20, rng.randint(2, 4), rng.random() < 0.7
    corners = build.random.uniform(-0.1, 0.5, (count, 2))
    priors = np.hstack([corners, corners + build.random.uniform(0.3, 0.7, (count, 2))])
    variances = np.tile([0.1, 0.1, 0.2, 0.2], count)
    attributes = {
        "background_label_id": rng.randint(-1, 1),
        "top_k": rng.choice([-1, 5, 50]),
        "keep_top_k": [rng.choice([-1, 6, 30])],
        "code_type": "caffe.PriorBoxParameter." + rng.choice(["CORNER", "CENTER_SIZE"]),
        "nms_threshold": rng.uniform(0.2, 0.7),
        "confidence_threshold": rng.uniform(0.1, 0.8),
        "clip_before_nms": flag(rng),
        "clip_after_nms": flag(rng),
        "decrease_label_id": rng.random() < 0.1,
        "variance_encoded_in_target": flag(rng) or not normalised,
        "normalized": normalised,
        "input_height": 30,
        "input_width": 40,
    }
    if not normalised:
        priors = np.hstack([np.zeros((count, 1)), priors * [40, 30, 40, 30]])
    rows = (
        [priors.ravel()]
        if attributes["variance_encoded_in_target"]
        else [priors.ravel(), variances]
    )
    offsets = build.input_of(build.normal(1, count * 4) / 20)
    scores = build.input_of(build.random.random((1, count * classes), np.float32))
    return build("DetectionOutput", 8, offsets, scores, np.float32([rows]), **attributes)


GENERATORS = {
    function.__name__: function
    for function in (
        convolution, transposed_convolution, pool, interpolate, first_interpolate, strided_slice,
        plain_slice, convert, integer_arithmetic, clamp, reduction, broadcasting, broadcast, gather,
        gather_nd, scatter, pad, top_k, normalisation, attention, fake_quantize, rearrangement,
        grid_sample, prior_boxes, detection_output,
    )
}  # fmt: skip
