"""The plan: everything about a run that can be known without running it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from engine.devices import Device
from engine.graph import Graph, Node
from engine.graph.ops import Array, Custom, MatMul, Shape, Weighted
from engine.kernels.launch import BF16_FAMILY, TENSOR_FAMILY, Candidate, Launch
from engine.kernels.target import PORTABLE, Target
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor
from engine.model import Model, Precision
from engine.planning.findings import DeviceFindings
from engine.planning.pins import Pins

GUARD_BYTES = 4096
"""The room after a custom kernel's output, where a stray write does no harm and can be seen."""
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

    def for_stage(self, model: Model) -> "Options":
        """Return the options with which a later stage of the pipeline is compiled, for one crop."""
        precision = model.run.precision or self.precision
        return replace(self, precision=precision, batch=1, pixels=False, keep=(), split=None)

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
    """The tensors that it reads, by their names in the graph."""
    output: str
    result: Tensor
    """Where it writes the graph's tensor `output`."""
    task: Task

    @property
    def results(self) -> dict[str, Tensor]:
        """Every tensor that it writes, by the graph's names."""
        more = self.nodes[-1].more_outputs if self.nodes else ()
        return {self.output: self.result, **dict(zip(more, self.task.more_outputs, strict=True))}


@dataclass(frozen=True, eq=False)
class Step(Placed):
    """A placed step with its candidate kernels, of which one has been chosen."""

    flops: int
    """The nominal FLOPs of its layers, whatever algorithm computes them."""
    candidates: tuple[Candidate, ...]
    candidate: Candidate
    tuned: bool = False
    """Whether tuning chose the candidate, in place of the one that the rules prefer."""

    @property
    def device(self) -> Device:
        return self.task.target.device

    @property
    def custom(self) -> bool:
        """Whether it is the user's own kernel, which has no reference and no alternative."""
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
        """The FLOPs that its kernels perform, which Winograd's method makes fewer."""
        return round(self.flops * self.candidate.flops_fraction)

    @property
    def tensor_cores(self) -> bool:
        return self.candidate.family.endswith(TENSOR_FAMILY)

    @property
    def dtype(self) -> str:
        """The type that it multiplies. A step with no products is int8 if all its tensors are."""
        task = self.task
        in_bytes = all(t.quantised for t in (*task.inputs, task.output)) and not isinstance(
            task.op, Weighted | MatMul
        )
        if task.integer or in_bytes:
            return "int8"
        if self.candidate.family == BF16_FAMILY:
            return "bfloat16"
        if any(launch.knobs.get("HALF_PRODUCTS") for launch in self.launches):
            return "float16"
        if not self.tensor_cores:  # Other kernels widen halves to floats before they compute.
            return "float32"
        return "float16" if self.task.target.storage == "half" else "tf32"

    @property
    def plain_rate(self) -> float:
        """Its peak rate without tensor cores, as a multiple of the device's float32 peak."""
        target = self.task.target
        if self.dtype == "float16" and not self.tensor_cores:
            return target.architecture.half_rate
        if self.dtype == "bfloat16":
            return 2.0  # An instruction adds two products to each sum.
        if not self.task.integer:
            return 1.0
        return {PORTABLE: 2.0 if target.cpu else 1.0, "avx2": 2.0}.get(target.dot_instructions, 4.0)

    @property
    def weight_bytes(self) -> int:
        return sum(constant.buffer_bytes for constant in self.candidate.constants)

    @property
    def bytes(self) -> int:
        """Its minimum memory traffic: its weights, and each of its tensors once."""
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
    """Steps in the order of their launches, and where every tensor is stored."""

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
    """The contents of the constant buffers, other than the kernels' own weights."""
    slots: Mapping[str, int]
    """Which allocation holds each of the other buffers."""
    slot_bytes: tuple[int, ...]
    overflow_at: int | None
    """In fp16, the byte of the first output's buffer at which kernels flag an overflow.

    The flag is downloaded with that output, so checking it costs nothing.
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
