"""The window attributes that convolutions and pools share, one spatial axis at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.formats.onnx.layer import Layer
from engine.graph.ops import Window, show
from engine.graph.ops.base import require


@dataclass(frozen=True)
class Sweep:
    """How a window moves along one axis. The defaults leave the axis as it is."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def padded(self, total: int, upper: bool) -> "Sweep":
        """With `total` cells of padding, the odd one at the end if `upper`."""
        before = total // 2 if upper else total - total // 2
        return replace(self, before=before, after=total - before)


def auto_pad(n: Layer) -> str:
    return n.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def written_sweeps(n: Layer, kernel: Sequence[int]) -> list[Sweep]:
    """With the pads that the node spells out."""
    count = len(kernel)
    problem = f"its {show(tuple(kernel))} window does not fit its input of {show(n.x.shape)}"
    require(count and n.x.ndim == count + 2, problem)
    strides, dilations = (n.integers(name) or [1] * count for name in ("strides", "dilations"))
    pads = n.integers("pads")
    if auto_pad(n) != "NOTSET" or not pads:
        pads = [0] * 2 * count
    stated = n.integers("kernel_shape") or list(kernel)
    require(stated == list(kernel), f"kernel_shape={stated} is not the shape of its weights")
    columns = zip(kernel, strides, dilations, pads[:count], pads[count:], strict=True)
    return [Sweep(*column) for column in columns]


def sweeps(n: Layer, kernel: Sequence[int]) -> list[Sweep]:
    """With the pads that `auto_pad` asks for."""
    written, mode = written_sweeps(n, kernel), auto_pad(n)
    if not mode.startswith("SAME"):
        return written
    return [
        s.padded(max(0, s.reach - 1 - (length - 1) % s.stride), mode == "SAME_UPPER")
        for s, length in zip(written, n.x.shape[2:], strict=True)
    ]


def window(down: Sweep, across: Sweep) -> Window:
    return Window(
        (down.size, across.size),
        (down.stride, across.stride),
        (down.before, across.before, down.after, across.after),
        (down.dilation, across.dilation),
    )
