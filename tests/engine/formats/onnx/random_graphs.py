"""Seeded random ONNX graphs: branches of awkward sizes, in old and new opsets."""

import math
import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

ACTIVATIONS = ["Relu", "LeakyRelu", "Sigmoid", "Tanh", "Elu", "Selu", "HardSigmoid", "Softplus"]
ACTIVATIONS += ["Softsign", "Abs", "Neg", "Erf"]


class RandomGraph:
    """Each `_layer` method adds one kind of layer after an image tensor, and returns another."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.pick, self.between = self.random.choice, self.random.randint
        self.opset = self.pick([9, 10, 11, 12, 13, 17, 18, 19, 21])
        shape = (self.pick([1, 1, 2]), self.pick([1, 3, 4, 16, 17]), *self.pair(5, 14))
        given = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        self.proto = helper.make_model(
            helper.make_graph([], "random", [given], []),
            opset_imports=[helper.make_opsetid("", self.opset)],
            ir_version=10,
        )
        self.shapes = {"x": shape}
        layers = [getattr(self, name) for name in dir(self) if name.endswith("_layer")]
        images = ["x"]
        for _ in range(self.between(3, 8)):
            x = self.pick(images[-2:])
            layer = self.pick([*layers, self.conv_layer, self.conv_layer])
            images.append(layer(x, self.shapes[x]))
        for name in dict.fromkeys([self.ending(images[-1]), images[-2]]):
            output = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, self.shapes[name])
            self.proto.graph.output.append(output)

    def add(self, operator, *inputs, outputs=1, **attributes):
        graph, names = self.proto.graph, []
        for value in inputs:
            if not isinstance(value, str):
                name = f"w{len(graph.initializer)}"
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
            names.append(value if isinstance(value, str) else name)
        made = [f"t{len(graph.node)}_{index}" for index in range(outputs)]
        graph.node.append(helper.make_node(operator, names, made, **attributes))
        for value in onnx.shape_inference.infer_shapes(
            self.proto, strict_mode=True
        ).graph.value_info:
            self.shapes[value.name] = tuple(d.dim_value for d in value.type.tensor_type.shape.dim)
        return self.pick(made)

    def add_with(self, operator, x, since, name, values, **attributes):
        """With `values` as an attribute, or from opset `since` as an input."""
        if self.opset >= since:
            return self.add(operator, x, values, **attributes)
        return self.add(operator, x, **{name: values}, **attributes)

    def pair(self, low, high):
        return [self.between(low, high), self.between(low, high)]

    def weights(self, *shape):
        return self.numbers.normal(0, math.prod(shape[1:]) ** -0.5, shape).astype(np.float32)

    def window(self, shape):
        kernel = [self.between(1, min(size, 4)) for size in shape[2:]]
        pads = [self.between(0, size - 1) for size in kernel * 2]
        return {"kernel_shape": kernel, "strides": self.pair(1, 2), "pads": pads}

    def conv_layer(self, x, shape):
        window, groups = self.window(shape), self.pick([1, 1, shape[1], math.gcd(shape[1], 2)])
        if self.random.random() < 0.3:
            window |= {"pads": None, "auto_pad": self.pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
        elif min(shape[2:]) > 6:
            window["dilations"] = self.pair(1, 2)
        filters = groups * self.pick([1, 2] if groups > 2 else [1, 5, 8, 17])
        weights = [self.weights(filters, shape[1] // groups, *window["kernel_shape"])]
        weights += [self.weights(filters)] * self.between(0, 1)
        return self.add("Conv", x, *weights, group=groups, **window)

    def conv_transpose_layer(self, x, shape):
        kernel, strides, groups = (
            self.pair(2, 4),
            self.pair(1, 2),
            math.gcd(shape[1], self.pick([1, 2])),
        )
        weight, bias = self.weights(shape[1], 3, *kernel), self.weights(3 * groups)
        pads = [self.between(0, (size - 1) // 2) for size in kernel * 2]
        extra = [self.between(0, stride - 1) for stride in strides]
        settings = {"strides": strides, "pads": pads, "output_padding": extra, "group": groups}
        return self.add("ConvTranspose", x, weight, bias, **settings)

    def pool_layer(self, x, shape):
        window = self.window(shape)
        if self.opset >= 10 and self.between(0, 1):
            window |= {"ceil_mode": 1, "kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}
        if self.between(0, 1):
            return self.add("MaxPool", x, **window)
        return self.add("AveragePool", x, count_include_pad=self.between(0, 1), **window)

    def activation_layer(self, x, shape):
        return self.add(self.pick(ACTIVATIONS), x)

    def clip_layer(self, x, shape):
        low, high = self.pick([(0.0, 6.0), (-0.5, 0.7)])
        if self.opset < 11:
            return self.add("Clip", x, min=low, max=high)
        return self.add("Clip", x, np.float32(low), np.float32(high))

    def prelu_layer(self, x, shape):
        return self.add("PRelu", x, self.weights(shape[1], 1, 1))

    def arithmetic_layer(self, x, shape):
        twin = self.pick([name for name, other in self.shapes.items() if other == shape])
        constant = self.weights(*(self.pick([1, n]) for n in shape[self.between(0, 4) :]))
        other = self.pick([self.add("Tanh", twin), constant, self.add("GlobalAveragePool", x)])
        return self.add(self.pick(["Add", "Mul", "Max", "Min"]), *self.random.sample([x, other], 2))

    def norm_layer(self, x, shape):
        scale, shift, mean = (self.weights(shape[1]) for _ in range(3))
        if math.prod(shape[2:]) > 8 and self.between(0, 1):
            return self.add("InstanceNormalization", x, scale, shift, epsilon=0.01)
        return self.add("BatchNormalization", x, scale, shift, mean, abs(mean) + 0.5)

    def lrn_layer(self, x, shape):
        return self.add("LRN", x, size=self.pick([3, 5]), alpha=0.5)

    def concat_layer(self, x, shape):
        return self.add("Concat", x, self.add("Sigmoid", x), axis=self.pick([1, 1, 2, 3]))

    def split_layer(self, x, shape):
        axis = self.between(1, 3)
        if shape[axis] == 1:
            return self.add("Identity", x)
        first = self.between(1, shape[axis] - 1)
        return self.add_with(
            "Split", x, 13, "split", [first, shape[axis] - first], outputs=2, axis=axis
        )

    def slice_layer(self, x, shape):
        axis = self.between(1, 3)
        start = self.between(-shape[axis], shape[axis] - 1)
        if self.opset < 10:
            return self.add("Slice", x, starts=[start], ends=[999], axes=[axis])
        step = self.pick([1, 2, -1, -2])
        return self.add("Slice", x, [start], [999 * step], [axis - 4], [step])

    def gather_layer(self, x, shape):
        axis = self.between(1, 3)
        return self.add("Gather", x, self.numbers.integers(shape[axis], size=5), axis=axis)

    def pad_layer(self, x, shape):
        top, left, bottom, right = (self.between(0, min(2, n - 1)) for n in shape[2:] * 2)
        mode = self.pick(["constant", "edge", "reflect"])
        return self.add_with(
            "Pad", x, 11, "pads", [0, 0, top, left, 0, 0, bottom, right], mode=mode
        )

    def resize_layer(self, x, shape):
        mode = self.pick(["nearest", "linear"])
        if self.opset < 11:
            scales = np.array([1, 1, self.pick([1, 2, 3]), self.pick([1.5, 2])], np.float32)
            return self.add("Upsample" if self.opset < 10 else "Resize", x, scales, mode=mode)
        shrinks = [0.5, 0.6, 0.75] if min(shape[2:]) > 3 else []
        scales = np.array([1, 1, *self.random.choices([*shrinks, 1.5, 2, 3], k=2)], np.float32)
        empty = np.zeros(0, np.float32)
        goal = self.pick(
            [[scales], [empty if self.opset < 13 else "", [*shape[:2], *self.pair(2, 15)]]]
        )
        coordinates = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
        return self.add(
            "Resize", x, empty, *goal, mode=self.pick([mode, mode, "cubic"]),
            coordinate_transformation_mode=self.pick(coordinates),
            nearest_mode=self.pick(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
        )  # fmt: skip

    def shuffle_layer(self, x, shape):
        y = self.add("Reshape", x, [0, math.gcd(shape[1], 4), -1, *shape[2:]])
        return self.add("Reshape", self.add("Transpose", y, perm=[0, 2, 1, 3, 4]), list(shape))

    def transpose_layer(self, x, shape):
        return self.add("Transpose", x, perm=[0, *self.random.sample([1, 2, 3], 3)])

    def depth_layer(self, x, shape):
        if shape[1] % 4 == 0:
            mode = self.pick(["DCR", "CRD"]) if self.opset >= 11 else None
            return self.add("DepthToSpace", x, blocksize=2, mode=mode)
        return self.add("SpaceToDepth", x, blocksize=math.gcd(*shape[2:], 6))

    def softmax_layer(self, x, shape):
        return self.add("Softmax", x, axis=self.between(1, 3))

    def reduce_layer(self, x, shape):
        operator = self.pick(["ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceSum"])
        axes = self.random.sample([1, 2, 3], self.between(1, 2))
        reduced = self.add_with(operator, x, 13 if operator == "ReduceSum" else 18, "axes", axes)
        return self.add("Mul", x, self.add("Sigmoid", reduced))

    def product_layer(self, x, shape):
        flipped = self.add("Transpose", self.add("Tanh", x), perm=[0, 1, 3, 2])
        return self.add("MatMul", x, self.pick([flipped, self.weights(shape[3], 5)]))

    def ending(self, x):
        if self.between(0, 1):
            return x
        weight = self.weights(7, math.prod(self.shapes[x][1:]))
        return self.add("Gemm", self.add("Flatten", x), weight, self.weights(7), transB=1)


def save_random_graph(folder, seed):
    onnx.save(RandomGraph(seed).proto, folder / f"random{seed}.onnx")
    return folder / f"random{seed}.onnx"
