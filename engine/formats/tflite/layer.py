"""What a TFLite importer is given: one operator, with its inputs, options and tensors."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from engine.errors import ModelError
from engine.formats.importing.consumption import Attributes
from engine.formats.importing.layer import Layer
from engine.formats.importing.operators.elementwise import clip
from engine.formats.importing.operators.movement import channels_first_source
from engine.formats.importing.values import Symbol, Value, apply, binary, unary
from engine.formats.tflite.layout import to_nhwc
from engine.formats.tflite.tensors import Tensor
from engine.graph.ops import Array
from engine.graph.ops.base import require

_ACTIVATION_BOUNDS = {1: (0.0, np.inf), 2: (-1.0, 1.0), 3: (0.0, 6.0)}
"""The bounds of the fused activations RELU, RELU_N1_TO_1 and RELU6. LiteRT applies no other."""


class TfliteLayer(Layer):
    """An operator. Its inputs are real values, whether or not the file quantises them."""

    def __init__(
        self,
        inputs: Sequence[Value | None],
        options: Attributes,
        weight_scales: Array | None,
        input_tensors: Sequence[Tensor | None],
        output_tensors: Sequence[Tensor],
    ) -> None:
        super().__init__(inputs, options, weight_scales)
        self.input_tensors = input_tensors
        self.output_tensors = output_tensors
        self._taken: set[str] = set()

    def tensor(self, index: int) -> Tensor:
        """Return the file's description of an input."""
        tensor = self.input_tensors[index] if index < len(self.input_tensors) else None
        if tensor is None:
            raise ModelError(f"its input {index + 1} is missing")
        return tensor

    @property
    def output(self) -> Tensor:
        """The file's description of its first output."""
        return self.output_tensors[0]

    @property
    def takes_integers(self) -> bool:
        return self.tensor(0).holds_integers

    def option(self, name: str, default: Any = 0) -> Any:
        """Read an option. `default` must be the schema's, since a file omits that value."""
        return default if name in self._taken else self.attributes.get(name, default)

    def take_option(self, name: str) -> Any:
        """Read an option that has a special meaning for this operator, and hide it from now on."""
        value = self.option(name)
        self._taken.add(name)
        return value

    def finished(self, y: Value, tensor: Tensor) -> Value:
        """Apply the fused activation to a result, and quantise it as its tensor is."""
        image = channels_first_source(y)
        if image is None:
            return self._finished(y, tensor)
        finished = self._finished(image, tensor)
        return y if finished is image else to_nhwc(finished)

    def _finished(self, y: Value, tensor: Tensor) -> Value:
        activation = self.option("fused_activation_function")
        is_known = not activation or activation in _ACTIVATION_BOUNDS
        require(is_known, f"its fused activation {activation} is not supported")
        quantiser = tensor.quantiser
        if not quantiser:
            return clip(y, *_ACTIVATION_BOUNDS[activation]) if activation else y
        if activation:  # It only narrows the quantised range.
            bounds = quantiser.unsaturated(np.array(_ACTIVATION_BOUNDS[activation]))
            low, high = bounds.clip(quantiser.low, quantiser.high)
            quantiser = replace(quantiser, low=int(low), high=int(high))
        elif isinstance(y, Symbol) and y.type.quantised and y.type == quantiser.type:
            return y
        require(quantiser.scale.size == 1, "its output has a scale for each channel")
        return apply(quantiser, y)


Importer = Callable[[TfliteLayer], Value | list[Value]]


def stored_values(x: Value, tensor: Tensor) -> Value:
    """Return the integers that a quantised tensor is stored as."""
    if not tensor.is_quantised:
        return x
    require(tensor.scale.size == 1, "its input has a scale for each channel")
    return binary("add", unary("round", binary("div", x, tensor.scale.item())), tensor.zero.item())


def real_values(stored: Value, tensor: Tensor) -> Value:
    """Return what integers mean in a tensor that may be quantised."""
    if not tensor.is_quantised:
        return stored
    require(tensor.scale.size == 1, "its output has a scale for each channel")
    return binary("mul", binary("sub", stored, tensor.zero.item()), tensor.scale.item())
