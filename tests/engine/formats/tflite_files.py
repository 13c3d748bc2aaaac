"""Writes TFLite files with LiteRT's own schema, and runs them with LiteRT."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

SHAPE = 1, 6, 8, 4


class File:
    """One subgraph. Tensors go by number, and an array among a layer's inputs is a constant."""

    def __init__(self, seed=0):
        self.random, self.given = np.random.default_rng(seed), []
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []

    def tensor(self, shape=(), dtype="float32", data=None, scale=None, zero=0, axis=0):
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(shape)
        tensor.type = getattr(schema.TensorType, str(dtype).upper())
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(buffer := schema.BufferT())
            buffer.data = np.frombuffer(np.asarray(data, dtype).tobytes(), np.uint8)
        if scale is not None:
            tensor.quantization = grid = schema.QuantizationParametersT()
            grid.scale, grid.quantizedDimension = np.ravel(scale).tolist(), axis
            grid.zeroPoint = [zero] * len(grid.scale)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, array, **grid):
        return self.tensor(array.shape, array.dtype, array, **grid)

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def codes(self, *shape, dtype="int8"):
        return self.random.integers(
            max(np.iinfo(dtype).min, -127), np.iinfo(dtype).max, shape, dtype
        )

    def input(self, *shape, dtype="float32", **grid):
        self.given.append(self.codes(*shape, dtype=dtype) if grid else self.normal(*shape))
        self.graph.inputs.append(self.tensor(shape, dtype, **grid))
        return self.graph.inputs[-1]

    def input_of(self, array):
        """Add an input that is given these values."""
        self.given.append(array)
        self.graph.inputs.append(self.tensor(array.shape, array.dtype))
        return self.graph.inputs[-1]

    def __call__(self, kind, *inputs, to=None, options=None, custom=b"", **values):
        """`to` are its outputs, or one float tensor. `options` is a table, less "Options"."""
        code, layer = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code.version = 2 if kind == "BROADCAST_TO" else 1
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = None if hasattr(schema.BuiltinOperator, kind) else kind
        layer.opcodeIndex, layer.customOptions = len(self.model.operatorCodes), list(custom) or None
        layer.inputs = [self._operand(x) for x in inputs]
        layer.outputs = np.ravel(self.tensor() if to is None else to).tolist()
        if options:
            layer.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            layer.builtinOptions = getattr(schema, f"{options}OptionsT")()
            assert vars(layer.builtinOptions).keys() >= values.keys()
            vars(layer.builtinOptions).update(values)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(layer)
        return layer.outputs if isinstance(to, list) else layer.outputs[0]

    def _operand(self, x):
        if isinstance(x, int):
            return x
        return self.constant(x if isinstance(x, np.ndarray) else np.array(x, np.int32))

    def conv(self, x, channels, filters, size=1, stride=1, **more):
        weight = self.normal(filters, size, size, channels) / (size * channels**0.5)
        return self(
            "CONV_2D",
            x,
            weight,
            self.normal(filters),
            options="Conv2D",
            strideH=stride,
            strideW=stride,
            **more,
        )

    def image(self, *shape):
        """One that the reader holds as planes."""
        return self.conv(self.input(*shape), shape[3], shape[3])

    def save(self, path, outputs):
        self.graph.outputs = np.ravel(outputs).tolist()
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path

    def run_by_litert(self, path, reference=True):
        """The outputs' real values."""
        kind = OpResolverType.BUILTIN_REF if reference else OpResolverType.AUTO
        interpreter = Interpreter(str(path), experimental_op_resolver_type=kind)
        interpreter.allocate_tensors()
        for place, array in zip(self.graph.inputs, self.given, strict=True):
            interpreter.set_tensor(place, array)
        interpreter.invoke()
        return [
            (interpreter.get_tensor(y["index"]).astype("f4") - y["quantization"][1])
            * (y["quantization"][0] or 1)
            for y in interpreter.get_output_details()
        ]


def small_detector(file, regular=False, dtype="int8"):
    """Quantised layers of several kinds, and TFLite's last layer of an SSD."""
    from flatbuffers import flexbuffers

    def grid(shape, scale, zero=0):
        return file.tensor(shape, dtype, scale=scale, zero=zero + 128 * (dtype == "uint8"))

    def conv(x, filters, scale):
        each = (
            {"scale": file.random.uniform(1, 2, filters) / 2000}
            if dtype == "int8"
            else {"scale": 1e-3, "zero": 120}
        )
        weight = file.constant(file.codes(filters, 3, 3, 3, dtype=dtype), **each)
        bias = file.constant(file.codes(filters).astype("int32"), scale=each["scale"] / 64)
        return file(
            "CONV_2D",
            x,
            weight,
            bias,
            to=grid((1, 4, 4, filters), scale),
            options="Conv2D",
            strideH=2,
            strideW=2,
        )

    x = file.input(1, 8, 8, 3, dtype=dtype, scale=1 / 64, zero=128 * (dtype == "uint8"))
    offsets = file("RESHAPE", conv(x, 8, 0.03), [1, 32, 4], to=grid((1, 32, 4), 0.03))
    logits = file("RESHAPE", conv(x, 8, 0.03), [1, 32, 4], to=grid((1, 32, 4), 0.03))
    scores = file(
        "LOGISTIC",
        file("DEQUANTIZE", logits, to=file.tensor((1, 32, 4))),
        to=file.tensor((1, 32, 4)),
    )
    anchors = file.random.uniform(0.2, 0.6, (32, 4)).astype("f4")
    options = {
        "max_detections": 12,
        "max_classes_per_detection": 1,
        "num_classes": 3,
        "use_regular_nms": regular,
    }
    options |= {"nms_score_threshold": 0.6, "nms_iou_threshold": 0.3, "detections_per_class": 3}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    return file(
        "TFLite_Detection_PostProcess", file("DEQUANTIZE", offsets, to=file.tensor((1, 32, 4))),
        scores, anchors,
        to=[file.tensor() for _ in range(4)], custom=flexbuffers.Dumps(options),
    )  # fmt: skip


def written(build, path, planes=True):
    file = File()
    return file, file.save(
        path / "m.tflite", build(file, (file.image if planes else file.input)(*SHAPE))
    )


def lstm(file, kind, time_major):
    shape, hidden = (7, 2, 5) if time_major else (2, 7, 5), 6
    is_int8 = kind == "int8"

    def weights(inputs):
        if kind == "float":
            return [file.normal(hidden, inputs) / 2 for _ in range(4)]
        return [file.constant(file.codes(hidden, inputs), scale=0.004 + n / 1e3) for n in range(4)]

    x = file.input(*shape, **({"dtype": "int8", "scale": 0.02, "zero": 3} if is_int8 else {}))
    biases = [file.normal(hidden) for _ in range(4)]
    output = {}
    cell = {}
    if is_int8:
        scales = 0.02 * (0.004 + np.arange(4) / 1e3)
        biases = [
            file.constant(np.int32(b / s), scale=s) for b, s in zip(biases, scales, strict=True)
        ]
        output = {"dtype": "int8", "scale": 1 / 128}
        cell = {"dtype": "int16", "scale": 2**-11}
    states = [file.tensor((2, hidden), **output), file.tensor((2, hidden), **cell)]
    for state in states:
        file.graph.tensors[state].isVariable = True
    y = file(
        "UNIDIRECTIONAL_SEQUENCE_LSTM", x, *weights(5), *weights(hidden), -1, -1, -1, *biases,
        -1, -1, *states, -1, -1, -1, -1, to=file.tensor((*shape[:2], hidden), **output),
        options="UnidirectionalSequenceLSTM", fusedActivationFunction=4, cellClip=1.0,
        timeMajor=time_major,
    )  # fmt: skip
    if is_int8:
        scales = *[2**-12] * 4, 1 / 128
        file.graph.operators[-1].intermediates = [
            file.tensor((1,), "int8" if scale == 1 / 128 else "int16", scale=scale)
            for scale in scales
        ]
    return y
