"""The tensors of a TFLite file: their types, quantisation parameters and stored values."""

import math
import struct
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tflite

from engine.formats.importing.source import Result
from engine.formats.importing.stated_shapes import PartialShape
from engine.formats.importing.values import QuantisedWeights, unpack_nibbles
from engine.formats.tflite.flatbuffer import buffer, field_offset, numbers
from engine.formats.tflite.sparsity import densified
from engine.graph import ops
from engine.graph.graph import MAX_ELEMENTS, MAX_RANK
from engine.graph.ops import Array, Shape, show
from engine.graph.ops.base import require

_TYPES = {
    number: name.lower() for name, number in vars(tflite.TensorType).items() if name.isupper()
}
_RANGES = {"uint8": (0, 255), "int8": (-128, 127), "int16": (-32768, 32767)}
"""The types in which a computed tensor can be quantised."""

_ACCUMULATORS = ("int32", "int64")
"""LiteRT ignores the scale of these types. A bias has that of the sum that it is added to."""

_COMPUTED = (*_RANGES, *_ACCUMULATORS)

_BLOCKWISE = 2
"""The number of BlockwiseQuantization among the kinds of a tensor's quantisation details."""


@dataclass(frozen=True)
class Blocks:
    """Blockwise quantisation: a scale for every `size` values along the last axis."""

    size: int
    scales: "Tensor"


@dataclass(frozen=True)
class Tensor:
    """The file's description of a tensor."""

    name: str
    shape: Shape
    signature: PartialShape
    """Its shape with None for each dynamic size. It is empty if the file does not give it."""
    dtype: str
    scale: Array
    """Its scales. There are none unless it is quantised."""
    zero: Array
    axis: int
    """The axis along which it has a scale for each index, if it has several."""
    source: Any
    """Its table in the flatbuffer."""
    data: memoryview
    """Its stored bytes. There are none unless it is a constant."""
    blocks: Blocks | None = None
    problem: str = ""
    """The reason why a layer that uses it is refused, if there is one."""

    @classmethod
    def read(cls, model: Any, source: Any, file: bytes, name: str) -> "Tensor":
        shape = numbers(source, "Shape", MAX_RANK)
        quantisation = source.Quantization()
        if min(shape, default=0) < 0 or math.prod(shape.tolist()) > MAX_ELEMENTS:
            raise ValueError(f"tensor '{name:.60}' is {show(tuple(shape))}")
        sizes = numbers(source, "ShapeSignature", MAX_RANK).tolist()
        signature = tuple(None if size < 0 else size for size in sizes)
        scale, zero = (
            numbers(quantisation, key) if quantisation else np.empty(0)
            for key in ("Scale", "ZeroPoint")
        )
        dtype = _TYPES.get(source.Type(), f"type {source.Type()}")
        if "int" not in dtype or not scale.any():
            scale = np.empty(0)
        zero = np.broadcast_to(zero if zero.size and scale.size else 0, scale.shape)
        axis = quantisation.QuantizedDimension() if quantisation and len(shape) > 1 else 0
        data = buffer(model, source.Buffer(), file)
        return cls(name, tuple(shape.tolist()), signature, dtype, scale, zero, axis, source, data)

    def with_details(self, tensors: "list[Tensor]") -> "Tensor":
        """Add the quantisation details, which may refer to the model's other tensors."""
        quantisation = self.source.Quantization()
        if not quantisation or not quantisation.DetailsType():
            if self.scale.size and not self.is_constant and self.dtype not in _COMPUTED:
                return replace(self, problem=f"quantising to {self.dtype} is not supported")
            return self
        unsupported = replace(
            self, problem=f"the quantisation details of '{self.name:.60}' are not supported"
        )
        details = quantisation.Details()
        if quantisation.DetailsType() != _BLOCKWISE or not details or not self.is_constant:
            return unsupported
        # The `tflite` package's schema is older than this table.
        offsets = [field_offset(details, index) for index in range(4)]
        scales, zeros, size = (
            struct.unpack_from("<i", details.Bytes, details.Pos + offset)[0] if offset else 0
            for offset in offsets[:3]
        )
        has_zeros = zeros >= 0 and zeros != scales and tensors[zeros].shape == tensors[scales].shape
        if offsets[3] or size < 1 or (has_zeros and any(tensors[zeros].data)):
            return unsupported
        return replace(self, scale=np.empty(0), blocks=Blocks(size, tensors[scales]))

    @property
    def is_constant(self) -> bool:
        return len(self.data) > 0

    @property
    def is_quantised(self) -> bool:
        return bool(self.scale.size) and self.dtype not in _ACCUMULATORS

    @property
    def holds_integers(self) -> bool:
        return "int" in self.dtype and not self.is_quantised and not self.blocks

    @property
    def quantiser(self) -> ops.Quantize | None:
        """The operator that quantises real values as this tensor is, if it is quantised."""
        if not self.scale.size or self.dtype not in _RANGES:
            return None
        return ops.Quantize(self.scale, self.zero, *_RANGES[self.dtype], self.axis)

    def value(self) -> Result:
        """Return a constant's real values."""
        stored = self.stored_values()
        if self.blocks:
            scales = self.blocks.scales.stored_values().astype(np.float32)
            blocks = stored.reshape(scales.size, self.blocks.size)
            return (blocks * scales.reshape(-1, 1)).reshape(self.shape)
        if not self.is_quantised:
            return stored.astype(np.float32) if stored.dtype.kind == "f" else stored
        along = (-1, *[1] * (stored.ndim - 1 - self.axis)) if self.scale.size > 1 else ()
        centred = stored.astype(np.float32) - self.zero.reshape(along).astype(np.float32)
        return QuantisedWeights(np.asarray(centred * self.scale.reshape(along)), self.scale)

    def stored_values(self) -> Array:
        """Return a constant's numbers as the file has them."""
        require(
            self.dtype == "int4" or self.dtype in np.sctypeDict,
            f"it has a constant of {self.dtype}",
        )
        if self.dtype == "int4":
            stored = unpack_nibbles(np.frombuffer(self.data, np.int8), math.prod(self.shape))
        else:
            stored = np.frombuffer(self.data, self.dtype)
        sparsity = self.source.Sparsity()
        if sparsity:
            stored = densified(stored, self.shape, sparsity)
        problem = f"'{self.name:.60}' holds {stored.size:,} numbers, not {show(self.shape)}"
        require(stored.size == math.prod(self.shape), f"the file is damaged: {problem}")
        return stored.reshape(self.shape)
