"""The plan: everything about a run that can be known without running it."""

from collections.abc import Mapping
from dataclasses import dataclass

from engine.devices import Device
from engine.graph import Graph, Node
from engine.graph.ops import Array, Custom, MatMul, Shape, Weighted
from engine.kernels.launch import TENSOR_FAMILY, Candidate, Launch
from engine.kernels.target import PORTABLE, Target
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor
from engine.model import Precision
from engine.planning.findings import DeviceFindings
from engine.planning.pins import Pins

GUARD_BYTES = 4096
"""After a custom kernel's output, so that a stray write harms nothing and can be seen."""
OVERFLOW_FLAG_BYTES = 4


@dataclass(frozen=True)
class Options:
    """How a model is compiled; see `engine.compile`."""

    precision: Precision = "fp32"
    batch: int = 1
    fuse: bool = True
    pixels: bool = False
    keep: tuple[str, ...] = ()
    fast_math: bool = False
    build_options: str = ""
    split: tuple[str, str] | None = None
    """The first layer of the second device, and that device."""

    @property
    def compiler_flags(self) -> str:
        return f"{'-cl-fast-relaxed-math' if self.fast_math else ''} {self.build_options}".strip()


@dataclass(frozen=True, eq=False)
class Placed:
    """One unit of device work. A step without `nodes` only changes a tensor's layout or type."""

    name: str
    kind: str
    nodes: tuple[Node, ...]
    inputs: Mapping[str, Tensor]
    """Where the graph's tensors that it reads lie."""
    output: str
    result: Tensor
    """Where the graph's tensor `output` lies afterwards."""
    task: Task

    @property
    def results(self) -> dict[str, Tensor]:
        """Every tensor that it writes, by the graph's names."""
        more = self.nodes[-1].more_outputs if self.nodes else ()
        return {self.output: self.result, **dict(zip(more, self.task.more_outputs, strict=True))}


@dataclass(frozen=True, eq=False)
class Step(Placed):
    """The work, with the kernels that could do it and the one that does."""

    flops: int
    """By the textbook's count."""
    candidates: tuple[Candidate, ...]
    candidate: Candidate
    tuned: bool = False
    """Whether tuning chose the candidate, in place of the one that the rules prefer."""

    @property
    def device(self) -> Device:
        return self.task.target.device

    @property
    def custom(self) -> bool:
        """Whether it is the user's own kernel, which has no reference and no rivals."""
        return isinstance(self.task.op, Custom)

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes)

    @property
    def shape(self) -> Shape:
        return self.result.shape

    @property
    def launches(self) -> tuple[Launch, ...]:
        return self.candidate.launches

    @property
    def device_flops(self) -> int:
        """Without the multiplications that Winograd's method saves."""
        return round(self.flops * self.candidate.flops_fraction)

    @property
    def tensor_cores(self) -> bool:
        return self.candidate.family.endswith(TENSOR_FAMILY)

    @property
    def dtype(self) -> str:
        """The type of the numbers that it multiplies; with no product, int8 from 8 bits to 8."""
        task = self.task
        in_bytes = all(t.quantised for t in (*task.inputs, task.output)) and not isinstance(
            task.op, Weighted | MatMul
        )
        if task.integer or in_bytes:
            return "int8"
        if not self.tensor_cores:  # Other kernels widen halves to floats before they compute.
            return "float32"
        return "float16" if self.task.target.storage == "half" else "tf32"

    @property
    def plain_rate(self) -> float:
        """How many of its products one instruction has in the place of a float's."""
        if not self.task.integer:
            return 1.0
        target = self.task.target
        return {PORTABLE: 2.0 if target.cpu else 1.0, "avx2": 2.0}.get(target.dot_instructions, 4.0)

    @property
    def weight_bytes(self) -> int:
        return sum(constant.buffer_bytes for constant in self.candidate.constants)

    @property
    def bytes(self) -> int:
        """The least that it must move: its weights, and each tensor that it touches once."""
        tensors = (a for a in self.candidate.arguments if isinstance(a, Tensor) and not a.scratch)
        return self.weight_bytes + sum(tensor.nbytes for tensor in tensors)


@dataclass(frozen=True)
class Memory:
    """Device memory in bytes."""

    weights: int
    activations: int
    scratch: int

    @property
    def total(self) -> int:
        return self.weights + self.activations + self.scratch


@dataclass(frozen=True, eq=False)
class Plan:
    """Steps in the order of their launches, and where every tensor lies."""

    graph: Graph
    """The model's graph at the batch asked for, after the layers that normalise pixels."""
    target: Target
    options: Options
    findings: DeviceFindings
    pins: Pins
    steps: tuple[Step, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    kept: Mapping[str, Tensor]
    constants: Mapping[str, Array]
    """The contents of the buffers that never change, weights apart."""
    slots: Mapping[str, int]
    """Which allocation holds each of the other buffers."""
    slot_bytes: tuple[int, ...]
    overflow_at: int | None
    """In fp16, the byte of the first output's buffer at which kernels flag an overflow.

    There it comes back with the results, at no cost.
    """
    early_steps: int = 0
    """How many steps may start on the first items of a batch while the rest is uploaded."""

    @property
    def scratch_bytes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for step in self.steps:
            for tensor in step.candidate.arguments:
                if isinstance(tensor, Tensor) and tensor.scratch:
                    sizes[tensor.buffer] = max(sizes.get(tensor.buffer, 0), tensor.buffer_bytes)
        return sizes

    @property
    def memory(self) -> Memory:
        weights = sum(step.weight_bytes for step in self.steps)
        weights += sum(array.nbytes for array in self.constants.values())
        return Memory(weights, sum(self.slot_bytes), sum(self.scratch_bytes.values()))
