"""Each of TFLite's operators means what LiteRT takes it to."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import engine
from engine.formats.tflite.operators import IMPORTERS
from engine.graph.reference import evaluate
from tests.engine.formats.tflite_files import SHAPE, written

SAME, VALID = 0, 1
POOL = {"options": "Pool2D", "filterHeight": 3, "filterWidth": 2, "strideH": 2, "strideW": 1}
UNARY = """ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1
    RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH ZEROS_LIKE"""
BINARY = "MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE FLOOR_MOD FLOOR_DIV"
COMPARISONS = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"


def whole(f, dtype="int32"):
    return f.tensor(dtype=dtype)


def mask(f, x, kind="GREATER"):
    return f(kind, x, f.normal(4), to=whole(f, "bool"))


def transposed(f, x, padding):
    size = [1, 12, 16, 5] if padding == SAME else [1, 13, 17, 5]
    options = {"options": "TransposeConv", "strideH": 2, "strideW": 2, "padding": padding}
    return f("TRANSPOSE_CONV", size, f.normal(5, 3, 3, 4), x, f.normal(5), **options)


def dilated_by_batches(f, x):
    y = f.conv(f("SPACE_TO_BATCH_ND", x, [2, 2], [[2, 2], [2, 2]]), 4, 3, 3, padding=VALID)
    return f("BATCH_TO_SPACE_ND", y, [2, 2], [[0, 1], [1, 0]])


def by_its_shape(f, x):
    shape = f("SHAPE", x, to=whole(f), options="Shape", outType=2)
    height = f(
        "STRIDED_SLICE", shape, [1], [2], [1], to=whole(f), options="StridedSlice", shrinkAxisMask=1
    )
    target = f("PACK", height, np.array(-1, "int32"), to=whole(f), options="Pack", valuesCount=2)
    rank = f("CAST", f("RANK", x, to=whole(f)))
    steps = f("CAST", f("RANGE", *(np.array(n, "int32") for n in (0, 64, 2)), to=whole(f)))
    both = f("BROADCAST_ARGS", [6, 1], [1, 32], to=whole(f))
    return f(
        "ADD_N", f("RESHAPE", x, target), f("FILL", both, rank), f("BROADCAST_TO", steps, both)
    )


def suppressed(f, x, version):
    rows = f("RESHAPE", x, [48, 4])
    boxes = f("ADD", f("LOGISTIC", rows), np.array([0, 0, 1, 1], "f4"), options="Add")
    scores = f("MEAN", rows, [1], options="Reducer")
    limits = np.array(20, "int32"), *(np.array(n, "f4") for n in (0.4, 0.1, 0)[: version - 2])
    ends = [whole(f), *[f.tensor() for _ in range(version - 4)], whole(f)]
    ends = f(f"NON_MAX_SUPPRESSION_V{version}", boxes, scores, *limits, to=ends)
    return [f("GATHER", boxes, ends[0], options="Gather"), *ends[1:]]


def sparse(f, x):
    """Rows of blocks of two, as the converter stores pruned weights."""
    values, levels = f.normal(3 * 2), [schema.DimensionMetadataT() for _ in range(3)]
    weights = f.tensor((3, 4), data=values)
    f.graph.tensors[weights].sparsity = sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap, sparsity.dimMetadata = [0, 1, 2], [1], levels
    levels[0].denseSize, levels[1].format, levels[2].denseSize = 3, 1, 2
    for field, numbers in ("arraySegments", [0, 2, 2, 3]), ("arrayIndices", [0, 1, 1]):
        vector = schema.Uint8VectorT()
        vector.values = numbers
        vars(levels[1]).update({field: vector, f"{field}Type": 3})
    return f("FULLY_CONNECTED", x, f("DENSIFY", weights), -1, options="FullyConnected")


LAYERS = {
    **{kind: lambda f, x, kind=kind: f(kind, x) for kind in UNARY.split()},
    **{kind: lambda f, x, kind=kind: f(kind, f("EXP", x)) for kind in ("LOG", "SQRT", "RSQRT")},
    **{kind: lambda f, x, kind=kind: f(kind, x, f.normal(8, 4)) for kind in BINARY.split()},
    **{kind: lambda f, x, kind=kind: mask(f, x, kind) for kind in COMPARISONS.split()},
    **{
        kind: lambda f, x, kind=kind: f(
            kind, x, f.normal(4), options=kind.title(), fusedActivationFunction=3
        )
        for kind in ("ADD", "SUB", "MUL", "DIV")
    },
    **{
        f"{kind} {axes}": lambda f, x, kind=kind, axes=axes: f(
            kind, x, axes, options="Reducer", keepDims=len(axes) == 1
        )
        for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
        for axes in ([1, 2], [-1], [1, 3])
    },
    **{
        kind: lambda f, x, kind=kind: f(
            kind, mask(f, x), [3], to=whole(f, "bool"), options="Reducer"
        )
        for kind in ("REDUCE_ALL", "REDUCE_ANY")
    },
    **{
        kind: lambda f, x, kind=kind: f(
            kind, mask(f, x), f("LOGICAL_NOT", mask(f, x), to=whole(f, "bool")), to=whole(f, "bool")
        )
        for kind in ("LOGICAL_AND", "LOGICAL_OR")
    },
    **{
        f"{kind} {axis}": lambda f, x, kind=kind, axis=axis: f(
            kind, x, [axis], to=whole(f), options=kind.title().replace("_", ""), outputType=2
        )
        for kind in ("ARG_MAX", "ARG_MIN")
        for axis in (1, -1)
    },
    **{
        f"{kind} {padding}": lambda f, x, kind=kind, padding=padding: f(
            kind, x, padding=padding, **POOL
        )
        for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
        for padding in (SAME, VALID)
    },
    **{
        f"{kind} {flag}": lambda f, x, kind=kind, flag=flag: f(
            kind, x, [9, 5], options=kind.title().replace("_", ""), **dict.fromkeys(flag, True)
        )
        for kind in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
        for flag in ((), ("alignCorners",), ("halfPixelCenters",))
    },
    "CONV_2D": lambda f, x: f.conv(x, 4, 5, 3, 2, fusedActivationFunction=1),
    "CONV_3D": lambda f, x: f(
        "CONV_3D",
        f("RESHAPE", x, [1, 3, 4, 4, 4]),
        f.normal(2, 3, 2, 4, 5),
        f.normal(5),
        options="Conv3D",
        strideD=2,
        strideH=1,
        strideW=2,
        fusedActivationFunction=1,
    ),
    "CONV_2D grouped": lambda f, x: f.conv(x, 2, 6, 2, padding=VALID, dilationHFactor=2),
    "DEPTHWISE_CONV_2D": lambda f, x: f(
        "DEPTHWISE_CONV_2D",
        x,
        f.normal(1, 3, 2, 8),
        f.normal(8),
        options="DepthwiseConv2D",
        strideH=2,
        strideW=1,
        depthMultiplier=2,
    ),
    "TRANSPOSE_CONV same": lambda f, x: transposed(f, x, SAME),
    "TRANSPOSE_CONV valid": lambda f, x: transposed(f, x, VALID),
    "FULLY_CONNECTED": lambda f, x: f(
        "FULLY_CONNECTED", x, f.normal(5, 32), f.normal(5), options="FullyConnected"
    ),
    "FULLY_CONNECTED kept": lambda f, x: f(
        "FULLY_CONNECTED", x, f.normal(5, 4), -1, options="FullyConnected", keepNumDims=True
    ),
    "BATCH_MATMUL": lambda f, x: f("BATCH_MATMUL", x, x, options="BatchMatMul", adjY=True),
    "BATCH_MATMUL broadcast": lambda f, x: f(
        "BATCH_MATMUL", x, f("RESHAPE", x, [8, 6, 4, 1]), options="BatchMatMul"
    ),
    "SOFTMAX": lambda f, x: f("SOFTMAX", x, options="Softmax", beta=0.5),
    "GELU": lambda f, x: f("GELU", x, options="Gelu", approximate=True),
    "LEAKY_RELU": lambda f, x: f("LEAKY_RELU", x, options="LeakyRelu", alpha=0.2),
    "POW": lambda f, x: f("POW", f("EXP", x), f.normal(4)),
    "L2_NORMALIZATION": lambda f, x: f("L2_NORMALIZATION", x, options="L2Norm"),
    "LRN": lambda f, x: f(
        "LOCAL_RESPONSE_NORMALIZATION",
        x,
        options="LocalResponseNormalization",
        radius=1,
        bias=2,
        alpha=0.3,
        beta=0.7,
    ),
    "FAKE_QUANT": lambda f, x: f("FAKE_QUANT", x, options="FakeQuant", min=-1.1, max=2, numBits=8),
    "SELECT": lambda f, x: f("SELECT", mask(f, x), x, f("NEG", x)),
    "SELECT_V2": lambda f, x: f("SELECT_V2", mask(f, x), x, f.normal(4)),
    "CAST": lambda f, x: f(
        "DIV",
        f("CAST", f("MUL", x, np.array(9, "f4"), options="Mul"), to=whole(f)),
        [3],
        to=whole(f),
        options="Div",
    ),
    "CONCATENATION": lambda f, x: f(
        "CONCATENATION", x, f.normal(1, 6, 2, 4), options="Concatenation", axis=-2
    ),
    "SPLIT": lambda f, x: f(
        "SPLIT", np.array(3, "int32"), x, to=[f.tensor(), f.tensor()], options="Split", numSplits=2
    ),
    "SPLIT_V": lambda f, x: f(
        "SPLIT_V", x, [-1, 3], [2], to=[f.tensor(), f.tensor()], options="SplitV", numSplits=2
    ),
    "UNPACK": lambda f, x: f(
        "UNPACK", x, to=[f.tensor() for _ in range(4)], options="Unpack", num=4, axis=3
    ),
    "PACK": lambda f, x: f("PACK", x, x, options="Pack", valuesCount=2, axis=-1),
    "SLICE": lambda f, x: f("SLICE", x, [0, 1, 2, 1], [1, -1, 3, 2]),
    "STRIDED_SLICE": lambda f, x: f(
        "STRIDED_SLICE",
        x,
        [0, 5, 1, 2],
        [1, 0, 7, 0],
        [1, -2, 3, 1],
        options="StridedSlice",
        endMask=8,
        beginMask=4,
    ),
    "STRIDED_SLICE masks": lambda f, x: f(
        "STRIDED_SLICE",
        x,
        [0, 0, -1],
        [0, 0, 0],
        [1, 1, 1],
        options="StridedSlice",
        ellipsisMask=1,
        newAxisMask=2,
        shrinkAxisMask=4,
    ),
    "PAD": lambda f, x: f("PAD", x, [[0, 0], [1, 2], [0, 1], [0, 3]]),
    "PADV2": lambda f, x: f("PADV2", x, [[0, 0], [1, 2], [0, 1], [0, 0]], np.array(2, "f4")),
    **{
        f"MIRROR_PAD {mode}": lambda f, x, mode=mode: f(
            "MIRROR_PAD", x, [[0, 0], [1, 2], [3, 1], [0, 0]], options="MirrorPad", mode=mode
        )
        for mode in (0, 1)
    },
    "TRANSPOSE": lambda f, x: f("TRANSPOSE", x, [0, 3, 2, 1]),
    "SQUEEZE": lambda f, x: f(
        "SQUEEZE", f("EXPAND_DIMS", x, [-2]), options="Squeeze", squeezeDims=[0]
    ),
    "TILE": lambda f, x: f("TILE", x, [1, 2, 1, 3]),
    "REVERSE_V2": lambda f, x: f("REVERSE_V2", x, [3]),
    "GATHER": lambda f, x: f("GATHER", x, [2, 0, 3], options="Gather", axis=-1),
    "TOPK_V2": lambda f, x: f("TOPK_V2", x, np.array(2, "int32"), to=[f.tensor(), whole(f)]),
    "GATHER_ND": lambda f, x: f("GATHER_ND", x, [[0, 2], [0, 5]]),
    "DEPTH_TO_SPACE": lambda f, x: f(
        "DEPTH_TO_SPACE", f.conv(x, 4, 8), options="DepthToSpace", blockSize=2
    ),
    "SPACE_TO_DEPTH": lambda f, x: f("SPACE_TO_DEPTH", x, options="SpaceToDepth", blockSize=2),
    "SPACE_TO_BATCH_ND": dilated_by_batches,
    "SHAPE": by_its_shape,
    "DENSIFY": sparse,
    "DEQUANTIZE": lambda f, x: f(
        "MUL", x, f("DEQUANTIZE", f.normal(4).astype("f2")), options="Mul"
    ),
    "QUANTIZE": lambda f, x: f("QUANTIZE", x, to=f.tensor(SHAPE, "int16", scale=1e-3)),
    "NMS 4": lambda f, x: suppressed(f, x, 4),
    "NMS 5": lambda f, x: suppressed(f, x, 5),
}


@pytest.mark.parametrize("planes", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_an_operator_means_what_litert_takes_it_to(name, planes, tmp_path):
    file, path = written(LAYERS[name], tmp_path, planes)
    ours = evaluate(engine.load(path, head="raw").graph, *file.given)
    # The reference kernel of LRN ends its window one channel early.
    for actual, expected in zip(ours, file.run_by_litert(path, name != "LRN"), strict=True):
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5)


def test_every_operator_has_a_case(tmp_path):
    names = {
        number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()
    }
    files = (written(build, tmp_path)[0] for build in LAYERS.values())
    tried = {names[code.builtinCode] for file in files for code in file.model.operatorCodes}
    assert IMPORTERS.keys() - tried == {
        "Convolution2DTransposeBias",
        "TFLite_Detection_PostProcess",
        "UNIDIRECTIONAL_SEQUENCE_LSTM",  # test_recurrent.py has it.
    }
