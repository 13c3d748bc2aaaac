"""What a tensor's elements are."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class TensorType:
    """`int32` is for indices and other whole numbers, which a half holds only up to 2,048.

    Arithmetic on them is done in float32, which is exact up to 2^24.
    """

    dtype: Literal["float32", "int32"]


FLOAT, INT32 = TensorType("float32"), TensorType("int32")
