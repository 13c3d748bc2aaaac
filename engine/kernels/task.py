"""A task is what a kernel family is asked to compute: one operator and the layers fused to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.graph.ops import Array, Attention, GatherElements, Op, Pool, Rearrange, Weighted
from engine.graph.ops.movement import Movement
from engine.graph.passes.quantised import multiplies_integers
from engine.kernels.epilogue import Epilogue
from engine.kernels.target import Target
from engine.kernels.tensor import Tensor

_BOUNDED_BY_INPUTS = (Movement, Pool, GatherElements, Rearrange, Attention)
"""The outputs of these operators are never larger in magnitude than their inputs."""
_ATTRIBUTES_IN_SIGNATURE = ("window", "groups", "axes", "mode")


@dataclass(frozen=True, eq=False)
class Task:
    """Compute `output = epilogue(op(inputs))`. Without an `op`, the epilogue reads the input."""

    target: Target
    op: Op | None
    inputs: tuple[Tensor, ...]
    output: Tensor
    epilogue: Epilogue = Epilogue()
    gain: Array | None = None
    """A factor for each filter, such as a folded batch norm's, which the weights still lack."""
    producers: tuple["Task", ...] = ()
    """The tasks that were merged into this one and compute its operator's input, in order.

    `inputs` are then the first producer's, and the producers' outputs never reach memory.
    """
    more_outputs: tuple[Tensor, ...] = ()
    """The operator's further outputs, such as the indices of a top-k."""
    unpadded: bool = False
    """Whether the output is a part of a larger tensor, so that it has no padding lanes to write."""
    divisor: Array | None = None
    """For an int8 product, the scales of the quantisation with which its epilogue begins.

    The kernel divides its result by them as it converts its integer sums, so that requantisation
    takes one multiplication.
    """
    ranges: Tensor | None = None
    """The scales and zero points of an input that is quantised at run time."""

    @staticmethod
    def merged(tasks: Sequence["Task"]) -> "Task":
        """Return the last of these tasks, with the others as its producers."""
        return replace(tasks[-1], inputs=tasks[0].inputs, producers=tuple(tasks[:-1]))

    @property
    def integer(self) -> bool:
        """Whether the operator multiplies 8-bit numbers."""
        return multiplies_integers(self.op, [x.value_type for x in self.inputs])

    @property
    def touches_quantised(self) -> bool:
        """Whether the task reads, writes or rounds to quantised values."""
        tensors = (*self.inputs, *self.epilogue.operands, self.output)
        return self.integer or bool(self.epilogue.scalars) or any(t.quantised for t in tensors)

    @property
    def may_overflow(self) -> bool:
        """Whether a half may overflow, in the task's output or in a partial sum."""
        multiplies_halves = self.target.half_products and isinstance(self.op, Weighted)
        return multiplies_halves or self.may_store_infinity

    @property
    def may_store_infinity(self) -> bool:
        """Whether the task stores halves, and may compute a value that is too large for one."""
        only_moves = isinstance(self.op, _BOUNDED_BY_INPUTS) or not self.op
        from_halves = all(x.storage == "half" for x in self.inputs)
        safe = only_moves and from_halves and not (self.epilogue.statements or self.producers)
        return self.output.storage == "half" and not safe

    def weight(self, filters: slice = slice(None)) -> Array:
        """Return the weights with the gain applied or, for an int8 product, their integers."""
        assert isinstance(self.op, Weighted)
        if self.integer:
            assert self.op.integers is not None
            return self.op.integers[filters]
        weight = self.op.weight[filters]
        return weight if self.gain is None else (weight.T * self.gain[filters]).T

    @property
    def signature(self) -> str:
        """The key of tuning results. Any kernel is equally fast for tasks with equal signatures."""
        attributes = [
            f"{key}={value}"
            for key, value in (vars(self.op) if self.op else {}).items()
            if key in _ATTRIBUTES_IN_SIGNATURE or (key == "dynamic" and value)
        ]
        if self.target.half_products:
            attributes.append("half products")
        if self.target.bf16_speed:
            attributes.append("bf16")
        producers = [f"{task.signature} >" for task in self.producers]
        kind = self.op.kind if self.op else "map"
        tensors = [f"{t.storage}{list(t.shape)}" for t in (*self.inputs, self.output)]
        return " ".join([*producers, kind, *tensors, *attributes, *self.epilogue.kinds])
