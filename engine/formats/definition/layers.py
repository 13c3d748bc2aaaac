"""The types of layer that a definition can list, with their keys and the operators they add.

To add a type, write a subclass of `Layer` and list it in `LAYERS`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from engine.errors import ModelError
from engine.formats.definition.values import Count, Extents, Names, Pads, Table, Text
from engine.formats.weights.slots import Role, Slots
from engine.graph import GraphBuilder, ops
from engine.graph.ops import Array, Op, Shape, Window, show

INPUT = "input"
"""The name by which `from` reads the model's input."""


@dataclass(frozen=True)
class Site:
    """Everything that a layer needs in order to add itself to the graph that is being built."""

    name: str
    inputs: Sequence[str]
    """The tensors that the layer reads."""
    builder: GraphBuilder
    slots: Slots
    """The model's weight arrays so far, in the order of the weight file."""
    folder: Path
    """The folder to which the definition's paths are relative."""

    @property
    def shape(self) -> Shape:
        """The shape of the layer's first input."""
        return self.builder.shapes[self.inputs[0]]

    def error(self, problem: str) -> ModelError:
        return ModelError(f"Layer '{self.name}': {problem}.")

    def image_shape(self) -> Shape:
        """Return the input's channels, height and width. Any other kind of input is refused."""
        if len(self.shape) != 4:
            raise self.error(f"it needs an image, but its input is {show(self.shape)}")
        return self.shape[1:]

    def take(self, role: Role, *shape: int) -> Array:
        """Reserve the next array of the weight file. It is filled after the graph is built."""
        fan_in = math.prod(shape[1:]) if shape[1:] else 0
        return self.slots.take(self.name, role, shape, fan_in)

    def bias(self, length: int, wanted: bool) -> Array | None:
        """Reserve a bias, or note its absence, which helps to explain a file of the wrong size."""
        if wanted:
            return self.take("bias", length)
        self.slots.unbiased[self.name] = length
        return None

    def add(self, op: Op) -> str:
        """Add an operator that reads the layer's inputs, and return its output tensor."""
        return self.builder.add(self.name, op, *self.inputs)


class Layer(Table):
    """One entry of `layers`. The fields of a subclass are the keys that its type accepts."""

    joins: ClassVar[bool] = False
    """Whether the layer reads at least two tensors."""
    reads_many: ClassVar[bool] = False
    """Whether the layer reads any number of tensors, from one up."""

    type: str
    name: Text | None = None
    sources: Names = Field((), alias="from")

    def reads(self, previous: str) -> tuple[str, ...]:
        """Return the layers that this one reads. `previous` is added if `from` names too few."""
        enough = len(self.sources) >= (2 if self.joins else 1)
        return self.sources if enough else (previous, *self.sources)

    def build(self, site: Site) -> str:
        """Add the layer, taking its weights in PyTorch's order, and return its output tensor."""
        raise NotImplementedError


class _Convolution(Layer):
    stride: Extents = (1, 1)
    padding: Pads = (0, 0, 0, 0)
    dilation: Extents = (1, 1)
    bias: bool = True

    def convolve(self, site: Site, filters: int, kernel: tuple[int, int], groups: int) -> str:
        channels = site.image_shape()[0]
        if channels % groups or filters % groups:
            raise site.error(f"'groups' must divide its {channels} inputs and {filters} filters")
        weight = site.take("weight", filters, channels // groups, *kernel)
        bias = site.bias(filters, self.bias)
        window = Window(kernel, self.stride, self.padding, self.dilation)
        return site.add(ops.Conv(weight, bias, window, groups))


class Conv(_Convolution):
    filters: Count
    kernel: Extents
    groups: Count = 1

    def build(self, site: Site) -> str:
        return self.convolve(site, self.filters, self.kernel, self.groups)


class Pointwise(_Convolution):
    filters: Count
    groups: Count = 1

    def build(self, site: Site) -> str:
        return self.convolve(site, self.filters, (1, 1), self.groups)


class Depthwise(_Convolution):
    kernel: Extents
    multiplier: Count = 1

    def build(self, site: Site) -> str:
        channels = site.image_shape()[0]
        return self.convolve(site, channels * self.multiplier, self.kernel, channels)


class Dense(Layer):
    units: Count
    bias: bool = True

    def build(self, site: Site) -> str:
        (x,) = site.inputs
        length = math.prod(site.shape)
        if len(site.shape) > 2:
            x = site.builder.add(f"{site.name}.flatten", ops.Reshape((1, length)), x)
        weight = site.take("weight", self.units, length)
        bias = site.bias(self.units, self.bias)
        return site.builder.add(site.name, ops.Dense(weight, bias), x)


class BatchNorm(Layer):
    eps: float = Field(1e-5, ge=0)

    def build(self, site: Site) -> str:
        roles: tuple[Role, ...] = ("weight", "bias", "running_mean", "running_var")
        gamma, beta, mean, variance = (site.take(role, site.shape[1]) for role in roles)
        return site.add(ops.BatchNorm(gamma, beta, mean, variance, self.eps))


class Activation(Layer):
    def build(self, site: Site) -> str:
        if self.type == "hardsigmoid":  # PyTorch's slope is 1/6, whereas ONNX's default is 0.2.
            return site.add(ops.Unary(self.type, 1 / 6, 0.5))
        return site.add(ops.Unary(self.type))


class LeakyRelu(Layer):
    slope: float = 0.01

    def build(self, site: Site) -> str:
        return site.add(ops.Unary("leakyrelu", self.slope))


class Pool(Layer):
    kernel: Extents
    stride: Extents | None = None
    padding: Pads = (0, 0, 0, 0)
    ceil: bool = False

    def build(self, site: Site) -> str:
        if any(pad >= size for pad, size in zip(self.padding, self.kernel * 2, strict=True)):
            raise site.error("'padding' must be smaller than 'kernel'")
        window = Window(self.kernel, self.stride or self.kernel, self.padding)
        if self.type == "maxpool2d":
            return site.add(ops.Pool("max", window, self.ceil))
        return site.add(ops.Pool("avg", window, self.ceil, count_pads=True))


class GlobalAverage(Layer):
    def build(self, site: Site) -> str:
        site.image_shape()
        return site.add(ops.Reduce("mean", (2, 3)))


class Softmax(Layer):
    def build(self, site: Site) -> str:
        return site.add(ops.Softmax((1,)))


class Upsample(Layer):
    scale: Extents = (2, 2)
    mode: Literal["nearest", "bilinear"] = "nearest"

    def build(self, site: Site) -> str:
        _, height, width = site.image_shape()
        size = (height * self.scale[0], width * self.scale[1])
        nearest = self.mode == "nearest"
        return site.add(ops.Resize(size) if nearest else ops.Resize(size, "linear", "half_pixel"))


class Flatten(Layer):
    def build(self, site: Site) -> str:
        return site.add(ops.Reshape((1, math.prod(site.shape))))


class Permute(Layer):
    order: tuple[int, ...]

    def build(self, site: Site) -> str:
        if self.order[:1] != (0,):
            raise site.error("'order' must start with 0, the batch axis")
        return site.add(ops.Transpose(self.order))


class Arithmetic(Layer):
    joins = True

    def build(self, site: Site) -> str:
        total, *others, last = site.inputs
        for other in others:
            total = site.builder.add(f"{site.name}.part", ops.Binary(self.type), total, other)
        return site.builder.add(site.name, ops.Binary(self.type), total, last)


class Concat(Layer):
    joins = True

    def build(self, site: Site) -> str:
        return site.add(ops.Concat(1))


_ACTIVATIONS = (
    "relu",
    "relu6",
    "sigmoid",
    "tanh",
    "silu",
    "gelu",
    "mish",
    "hardswish",
    "hardsigmoid",
)
LAYERS: dict[str, type[Layer]] = {
    "conv2d": Conv,
    "dwconv2d": Depthwise,
    "pwconv2d": Pointwise,
    "dense": Dense,
    "batchnorm": BatchNorm,
    **dict.fromkeys(_ACTIVATIONS, Activation),
    "leakyrelu": LeakyRelu,
    "maxpool2d": Pool,
    "avgpool2d": Pool,
    "globalavg": GlobalAverage,
    "softmax": Softmax,
    "upsample": Upsample,
    "flatten": Flatten,
    "permute": Permute,
    "add": Arithmetic,
    "mul": Arithmetic,
    "concat": Concat,
}
