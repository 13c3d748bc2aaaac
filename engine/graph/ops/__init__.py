"""The operators that every format is translated to."""

# ruff: noqa: F401

from engine.graph.ops.base import Array, ChannelsLast, Op, Pair, Shape, Size, show
from engine.graph.ops.custom import Custom
from engine.graph.ops.elementwise import BatchNorm, Binary, Unary
from engine.graph.ops.fused import Attention, GroupNorm, LayerNorm, Rearrange
from engine.graph.ops.grid_sample import GridSample
from engine.graph.ops.linear import (
    Conv,
    ConvTranspose,
    Dense,
    LocalConv,
    MatMul,
    Weighted,
    is_dynamic,
)
from engine.graph.ops.movement import Concat, Expand, Gather, Pad, Reshape, Slice, Transpose
from engine.graph.ops.pool import Pool
from engine.graph.ops.quantise import Quantize
from engine.graph.ops.recurrent import GRU, LSTM, Recurrent
from engine.graph.ops.reduce import LRN, Normalize, Reduce, Softmax
from engine.graph.ops.resize import Resize
from engine.graph.ops.roi_align import RoiAlign
from engine.graph.ops.selection import GatherElements, NonZeroIndices, TopK
from engine.graph.ops.suppression import NonMaxSuppression
from engine.graph.ops.window import Window
