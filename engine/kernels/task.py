"""What a kernel family is asked to compute, and for what kind of device."""

from dataclasses import dataclass

from engine.devices import INTEL, POCL, Device
from engine.graph.ops import Array, Op, Weighted
from engine.kernels.chain import Chain
from engine.kernels.tensor import WIDEST_VECTOR, Storage, Tensor


@dataclass(frozen=True)
class Target:
    """A device, as kernel families see it."""

    device: Device
    storage: Storage = "float"
    tensor_cores: bool = False

    @property
    def cpu(self) -> bool:
        return self.device.kind == "cpu"

    @property
    def lanes(self) -> int:
        """The channels of one vector: a register on a CPU, a 16-byte load on a GPU."""
        if not self.cpu:
            return 8 if self.storage == "half" else 4
        return max(n for n in (4, 8, WIDEST_VECTOR) if n <= max(4, self.device.vector_width))

    @property
    def registers(self) -> int:
        """A CPU's vector registers: 16 with SSE and AVX2, 32 with AVX-512 and NEON."""
        x86 = any(maker in self.device.vendor for maker in ("Intel", "AMD"))
        return 16 if self.lanes == 8 or (self.lanes == 4 and x86) else 32

    @property
    def prefetches(self) -> bool:
        """Whether its compiler is known to turn clang's prefetch builtin into an instruction."""
        return self.cpu and self.device.platform.startswith((POCL, INTEL))

    @property
    def sleeps(self) -> bool:
        """Whether its driver's threads go to sleep between two launches."""
        return self.cpu and self.device.platform.startswith(POCL)

    @property
    def units(self) -> int:
        return max(1, self.device.compute_units)

    @property
    def max_group(self) -> int:
        return min(self.device.max_work_group, self.device.max_work_items[0])


@dataclass(frozen=True, eq=False)
class Task:
    """output = chain(op(inputs)). Without an `op` the chain starts from the only input."""

    target: Target
    op: Op | None
    inputs: tuple[Tensor, ...]
    output: Tensor
    chain: Chain = Chain()
    gain: Array | None = None
    """A factor for each filter, still to be multiplied into the weights."""
    before: tuple["Task", ...] = ()
    """Tasks merged into this one. `inputs` are the first one's, and their outputs never exist."""

    def weight(self, filters: slice = slice(None)) -> Array:
        """The operator's weight with the gain applied."""
        assert isinstance(self.op, Weighted)
        weight = self.op.weight[filters]
        return weight if self.gain is None else (weight.T * self.gain[filters]).T

    @property
    def signature(self) -> str:
        """Equal for tasks that the same kernel serves equally fast: the key of tuning results."""
        settings = [
            f"{key}={value}"
            for key, value in (vars(self.op) if self.op else {}).items()
            if key in ("window", "groups", "axes", "mode")
        ]
        tensors = [f"{t.storage}{list(t.shape)}" for t in (*self.inputs, self.output)]
        kind = self.op.kind if self.op else "map"
        return " ".join(
            [
                *(f"{task.signature} >" for task in self.before),
                kind,
                *tensors,
                *settings,
                *self.chain.kinds,
            ]
        )
