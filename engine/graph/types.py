"""What a tensor's elements are."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from engine.errors import InputError


@dataclass(frozen=True)
class TensorType:
    """`int32` is for indices and other whole numbers, which a half holds only up to 2,048.

    Arithmetic on them is done in float32, which is exact up to 2^24.

    An 8-bit tensor is stored as codes, and means (code - zero) x scale. Operators and their
    references deal in those real values. It has one scale and zero point, or as an image one for
    each channel.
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
        """The lowest and the highest."""
        return (-128, 127) if self.dtype == "int8" else (0, 255)

    @property
    def unsigned(self) -> "TensorType":
        """The same real values as uint8, which is how kernels write every 8-bit tensor."""
        if self.dtype != "int8":
            return self
        return TensorType("uint8", self.scale, tuple(zero + 128 for zero in self.zero))

    @property
    def after_movement(self) -> "TensorType":
        """After an operator that may move the channels."""
        return FLOAT if self.per_channel else self

    @property
    def dequantised(self) -> "TensorType":
        """After an operator that takes real values alone."""
        return FLOAT if self.quantised else self

    def broadcast_scale(self, rank: int) -> NDArray[np.float32]:
        """The scales, shaped to broadcast."""
        return _along_channels(self.scale, rank)

    def dequantise(self, codes: NDArray[Any]) -> NDArray[np.float32]:
        centred = codes.astype(np.float32, order="C") - _along_channels(self.zero, codes.ndim)
        return np.asarray(centred * self.broadcast_scale(codes.ndim))

    def quantise(self, values: NDArray[Any]) -> NDArray[Any]:
        """The nearest codes."""
        with np.errstate(all="ignore"):
            steps = np.rint(np.asarray(values, np.float32) / self.broadcast_scale(values.ndim))
            codes = np.fmax(steps + _along_channels(self.zero, values.ndim), self.limits[0])
        return np.minimum(codes, self.limits[1]).astype(self.dtype)

    def check_input(self, array: NDArray[Any], what: str) -> None:
        """An 8-bit input takes its own codes, or real values."""
        if self.quantised and array.dtype.kind != "f" and array.dtype != self.dtype:
            takes = f"{self.dtype} as it is stored, or floats as real values"
            raise InputError(f"{what} holds {array.dtype}; the model takes {takes}.")

    def __str__(self) -> str:
        if self.per_tensor:
            return f"{self.dtype}, scale {self.scale[0]:.6g}, zero point {self.zero[0]}"
        return self.dtype + ", a scale for each channel" * self.per_channel


def _along_channels(values: tuple[float, ...], rank: int) -> NDArray[np.float32]:
    return np.array(values, np.float32).reshape((-1, *[1] * (rank - 2)) if values[1:] else ())


FLOAT, INT32 = TensorType("float32"), TensorType("int32")
