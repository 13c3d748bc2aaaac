"""A Darknet network under construction, with the operations that its layers share."""

import math

from engine.formats.darknet.cfg import Section
from engine.formats.weights.slots import Slots
from engine.graph import GraphBuilder
from engine.graph.ops import Array, BatchNorm, Binary, Op, Reshape, Shape, Unary, show
from engine.output_settings import Anchors, Cells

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
    """Builds the graph. `section` is the layer that is being added.

    Its nodes are named after Darknet's layer numbers: `conv_12`, `conv_12.bn` and so on.
    """

    section: Section

    def __init__(self, shape: Shape, slots: Slots) -> None:
        self.builder = GraphBuilder()
        self.slots = slots
        self.input = self.builder.input("image", shape)
        self.tensors: list[str | None] = []
        """The output of each layer. A detection layer has None, since the head decodes it."""
        self.outputs: list[str] = []
        self.anchors: list[Anchors] = []
        self.cells: Cells | None = None
        self.nms_beta: float | None = None
        """The exponent of DIoU, if the last detection section asks for that kind of NMS."""

    @property
    def name(self) -> str:
        kind = self.section.kind.replace("convolutional", "conv")
        return f"{kind}_{len(self.tensors)}"

    @property
    def previous(self) -> str:
        return self.layer(-1) if self.tensors else self.input

    def layer(self, index: int) -> str:
        """Return the output of a layer. A negative index counts back from the current one."""
        if not -len(self.tensors) <= index < len(self.tensors):
            raise self.section.error(f"it reads layer {index}, which does not come before it")
        tensor = self.tensors[index]
        if tensor is None:
            raise self.section.error("it reads a detection layer's output, which is not supported")
        return tensor

    def layers(self, key: str) -> list[str]:
        indices = self.section.integers(key)
        if not indices:
            raise self.section.error(f"{key} needs a value")
        return [self.layer(index) for index in indices]

    def shape(self, x: str) -> Shape:
        return self.builder.shapes[x]

    def image(self, x: str) -> Shape:
        """Return the channels, height and width of a tensor that has to be an image."""
        if len(self.shape(x)) != 4:
            raise self.section.error(f"it needs an image, but its input is {show(self.shape(x))}")
        return self.shape(x)[1:]

    def add(self, op: Op, *inputs: str, step: str = "") -> str:
        return self.builder.add(f"{self.name}.{step}" if step else self.name, op, *inputs)

    def apply(self, function: str, x: str, value: Array | float, step: str) -> str:
        """Add arithmetic between a tensor and a constant."""
        constant = self.builder.constant(f"{self.name}.{step}.value", value)
        return self.add(Binary(function), x, constant, step=step)

    def reshape(self, x: str, *shape: int, step: str = "reshape") -> str:
        return x if self.shape(x) == (1, *shape) else self.add(Reshape((1, *shape)), x, step=step)

    def flatten(self, x: str) -> str:
        return self.reshape(x, math.prod(self.shape(x)), step="flatten")

    def batch_norm(self, bias: Array) -> BatchNorm:
        """Take the three vectors that follow in the weight file. The layer's bias is the shift."""
        scale = self.slots.take(self.name, "weight", bias.shape)
        mean = self.slots.take(self.name, "running_mean", bias.shape)
        return BatchNorm(scale, bias, mean, self.slots.take(self.name, "running_var", bias.shape))

    def activate(self, x: str, default: str) -> str:
        activation = self.section.text("activation", default)
        op = ACTIVATIONS[activation]
        return self.add(op, x, step=activation) if op else x
