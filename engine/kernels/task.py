"""What a kernel family is asked to compute."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.graph.ops import Array, Attention, GatherElements, Op, Pool, Rearrange, Weighted
from engine.graph.ops.movement import Movement
from engine.graph.passes.quantised import multiplies_integers
from engine.kernels.epilogue import Epilogue
from engine.kernels.target import Target
from engine.kernels.tensor import Tensor

_BOUNDED_BY_INPUTS = (Movement, Pool, GatherElements, Rearrange, Attention)


@dataclass(frozen=True, eq=False)
class Task:
    """output = epilogue(op(inputs)). Without an `op` the epilogue starts from the only input."""

    target: Target
    op: Op | None
    inputs: tuple[Tensor, ...]
    output: Tensor
    epilogue: Epilogue = Epilogue()
    gain: Array | None = None
    """A factor for each filter, still to be multiplied into the weights."""
    before: tuple["Task", ...] = ()
    """Tasks merged into this one. `inputs` are the first one's, and their outputs never exist."""
    more_outputs: tuple[Tensor, ...] = ()
    tight: bool = False
    """Whether the output is a part of another tensor, and so has no padding lanes of its own."""
    divisor: Array | None = None
    """For a product of integers: the scales of the grid that its epilogue first rounds to. It gives
    the epilogue steps of that grid, so that requantising takes one multiplication."""
    ranges: Tensor | None = None
    """The scales and zero points of an input that was quantised at run time."""

    @staticmethod
    def merged(tasks: Sequence["Task"]) -> "Task":
        """The last one, with those that make its input merged in."""
        return replace(tasks[-1], inputs=tasks[0].inputs, before=tuple(tasks[:-1]))

    @property
    def integer(self) -> bool:
        """Whether it multiplies 8-bit numbers."""
        return multiplies_integers(self.op, [x.value_type for x in self.inputs])

    @property
    def touches_quantised(self) -> bool:
        tensors = (*self.inputs, *self.epilogue.operands, self.output)
        return self.integer or bool(self.epilogue.scalars) or any(t.quantised for t in tensors)

    @property
    def may_overflow(self) -> bool:
        """Whether it stores as halves what may be too large for them."""
        only_moves = isinstance(self.op, _BOUNDED_BY_INPUTS) or not self.op
        from_halves = all(x.storage == "half" for x in self.inputs)
        safe = only_moves and from_halves and not (self.epilogue.statements or self.before)
        return self.output.storage == "half" and not safe

    def weight(self, filters: slice = slice(None)) -> Array:
        """The operator's weight with the gain applied; for a product of integers, its integers."""
        assert isinstance(self.op, Weighted)
        if self.integer:
            assert self.op.integers is not None
            return self.op.integers[filters]
        weight = self.op.weight[filters]
        return weight if self.gain is None else (weight.T * self.gain[filters]).T

    @property
    def signature(self) -> str:
        """Equal for tasks that the same kernel serves equally fast: the key of tuning results."""
        settings = [
            f"{key}={value}"
            for key, value in (vars(self.op) if self.op else {}).items()
            if key in ("window", "groups", "axes", "mode") or (key == "dynamic" and value)
        ]
        tensors = [f"{t.storage}{list(t.shape)}" for t in (*self.inputs, self.output)]
        kind = self.op.kind if self.op else "map"
        return " ".join(
            [
                *(f"{task.signature} >" for task in self.before),
                kind,
                *tensors,
                *settings,
                *self.epilogue.kinds,
            ]
        )
