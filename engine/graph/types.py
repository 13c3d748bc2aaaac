"""The element types of tensors."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from engine.errors import InputError


@dataclass(frozen=True)
class TensorType:
    """The type of a tensor's elements, with its quantisation parameters if it has any.

    `int32` marks indices and other integers, which float16 holds exactly only up to 2,048.
    Arithmetic on them is done in float32, which is exact up to 2^24.

    An 8-bit tensor stores quantised values q, which stand for the real values (q - zero) x scale.
    Operators and their references work on the real values. A tensor has one scale and zero point,
    or, if it is an image, one of each for every channel.
    """

    dtype: Literal["float32", "int32", "uint8", "int8"]
    scale: tuple[float, ...] = ()
    zero: tuple[int, ...] = ()

    @property
    def quantised(self) -> bool:
        return bool(self.scale)

    @property
    def per_tensor(self) -> bool:
        return len(self.scale) == 1

    @property
    def per_channel(self) -> bool:
        return len(self.scale) > 1

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest quantised value."""
        return (-128, 127) if self.dtype == "int8" else (0, 255)

    @property
    def unsigned(self) -> "TensorType":
        """The uint8 type with the same real values. Kernels write every 8-bit tensor as uint8."""
        if self.dtype != "int8":
            return self
        return TensorType("uint8", self.scale, tuple(zero + 128 for zero in self.zero))

    @property
    def after_movement(self) -> "TensorType":
        """The type of the result of an operator that may move channels to another axis."""
        return FLOAT if self.per_channel else self

    @property
    def dequantised(self) -> "TensorType":
        """The type of the result of an operator whose kernels take only real values."""
        return FLOAT if self.quantised else self

    def broadcast_scale(self, rank: int) -> NDArray[np.float32]:
        """Return the scales, shaped to broadcast against a tensor of this rank."""
        return _along_channels(self.scale, rank)

    def dequantise(self, quantised: NDArray[Any]) -> NDArray[np.float32]:
        """Return the real values that quantised values stand for."""
        centred = quantised.astype(np.float32, order="C") - _along_channels(
            self.zero, quantised.ndim
        )
        return np.asarray(centred * self.broadcast_scale(quantised.ndim))

    def quantise(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the nearest quantised values. Those outside the type's range saturate."""
        with np.errstate(all="ignore"):
            scaled = np.rint(np.asarray(values, np.float32) / self.broadcast_scale(values.ndim))
            quantised = np.fmax(scaled + _along_channels(self.zero, values.ndim), self.limits[0])
        return np.minimum(quantised, self.limits[1]).astype(self.dtype)

    def check_input(self, array: NDArray[Any], what: str) -> None:
        """Refuse an array for an 8-bit input unless it holds floats or that input's own type."""
        if self.quantised and array.dtype.kind != "f" and array.dtype != self.dtype:
            takes = f"{self.dtype} as it is stored, or floats as real values"
            raise InputError(f"{what} holds {array.dtype}; the model takes {takes}.")

    def __str__(self) -> str:
        if self.per_tensor:
            return f"{self.dtype}, scale {self.scale[0]:.6g}, zero point {self.zero[0]}"
        return f"{self.dtype}, a scale for each channel" if self.per_channel else self.dtype


def _along_channels(values: tuple[float, ...], rank: int) -> NDArray[np.float32]:
    return np.array(values, np.float32).reshape((-1, *[1] * (rank - 2)) if values[1:] else ())


FLOAT = TensorType("float32")
INT32 = TensorType("int32")
