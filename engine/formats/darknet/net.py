"""The network under construction, with the steps that Darknet's layers share."""

import math

from engine.formats.darknet.cfg import Section
from engine.formats.weights.slots import Slots
from engine.graph import GraphBuilder
from engine.graph.ops import Array, BatchNorm, Binary, Op, Reshape, Shape, Unary, show
from engine.model import Anchors, Cells

ACTIVATIONS = {
    "linear": None,
    "logistic": Unary("sigmoid"),
    "relu": Unary("relu"),
    "relu6": Unary("relu6"),
    "leaky": Unary("leakyrelu", 0.1),
    "revleaky": Unary("leakyrelu", 0.1),
    "relie": Unary("leakyrelu", 0.01),
    "elu": Unary("elu", 1.0),
    "selu": Unary("selu", 1.6732, 1.0507),
    "gelu": Unary("gelu_tanh"),
    "tanh": Unary("tanh"),
    "hardtan": Unary("clip", -1.0, 1.0),
    "swish": Unary("silu"),
    "mish": Unary("mish"),
}


class Net:
    """`section` is the layer being added. Its steps are named `conv_12`, `conv_12.bn` and so on."""

    section: Section

    def __init__(self, shape: Shape, slots: Slots) -> None:
        self.builder, self.slots = GraphBuilder(), slots
        self.input = self.builder.input("image", shape)
        self.tensors: list[str | None] = []
        """Each layer's output; None for a detection layer, whose decoding is host work."""
        self.outputs: list[str] = []
        self.anchors: list[Anchors] = []
        self.cells: Cells | None = None
        self.nms_beta: float | None = None
        """Set if the last detection section suppresses by DIoU."""

    @property
    def name(self) -> str:
        kind = self.section.kind.replace("convolutional", "conv")
        return f"{kind}_{len(self.tensors)}"

    @property
    def previous(self) -> str:
        return self.layer(-1) if self.tensors else self.input

    def layer(self, index: int) -> str:
        """The output of a layer, counted from the start or back from this one."""
        if not -len(self.tensors) <= index < len(self.tensors):
            raise self.section.error(f"it reads layer {index}, which does not come before it")
        if (tensor := self.tensors[index]) is None:
            raise self.section.error("it reads a detection layer's output, which is not supported")
        return tensor

    def layers(self, key: str) -> list[str]:
        if not (indices := self.section.integers(key)):
            raise self.section.error(f"{key} needs a value")
        return [self.layer(index) for index in indices]

    def shape(self, x: str) -> Shape:
        return self.builder.shapes[x]

    def image(self, x: str) -> Shape:
        """The channels, height and width of a tensor that must be an image."""
        if len(self.shape(x)) != 4:
            raise self.section.error(f"it needs an image, but its input is {show(self.shape(x))}")
        return self.shape(x)[1:]

    def add(self, op: Op, *inputs: str, step: str = "") -> str:
        return self.builder.add(f"{self.name}.{step}" if step else self.name, op, *inputs)

    def apply(self, function: str, x: str, value: Array | float, step: str) -> str:
        """Arithmetic between a tensor and a constant."""
        constant = self.builder.constant(f"{self.name}.{step}.value", value)
        return self.add(Binary(function), x, constant, step=step)

    def reshape(self, x: str, *shape: int, step: str = "reshape") -> str:
        return x if self.shape(x) == (1, *shape) else self.add(Reshape((1, *shape)), x, step=step)

    def flatten(self, x: str) -> str:
        return self.reshape(x, math.prod(self.shape(x)), step="flatten")

    def batch_norm(self, bias: Array) -> BatchNorm:
        """The three vectors that follow in the weight file, with the layer's bias as the shift."""
        scale = self.slots.take(self.name, "weight", bias.shape)
        mean = self.slots.take(self.name, "running_mean", bias.shape)
        return BatchNorm(scale, bias, mean, self.slots.take(self.name, "running_var", bias.shape))

    def activate(self, x: str, default: str) -> str:
        activation = self.section.text("activation", default)
        op = ACTIVATIONS[activation]
        return self.add(op, x, step=activation) if op else x
