"""The times that a profile records: of whole runs, of each step, and of the work around them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from engine.quantities import Amount, Count, Positive
from engine.runtime.execution.records import Role

_TENSOR_CORE_RATES = {"tf32": 0.5, "int8": 2.0}
"""NVIDIA's peak rates for other data types, as multiples of the rate for fp16."""

LimitingStage = Literal["decoding", "preprocessing", "link", "network", "postprocessing"]


@dataclass(frozen=True)
class Spread:
    """The distribution of many runs' times, in milliseconds."""

    median: Positive
    p95: Amount
    min: Amount
    max: Amount

    @classmethod
    def of(cls, run_ms: Sequence[float]) -> "Spread":
        return cls(*np.percentile(run_ms, (50, 95, 0, 100)).tolist())


@dataclass(frozen=True)
class LaunchFacts:
    """One kernel launch of a step."""

    kernel: str
    global_size: tuple[Count, ...]
    local_size: tuple[Count, ...] | None
    """None if the driver chooses the work-group size."""


@dataclass(frozen=True)
class TimedStep:
    """One step of the plan, with the time of all its launches by the device's clock."""

    name: str
    kind: str
    source_layers: tuple[str, ...]
    shape: tuple[Count, ...]
    kernel: str
    """The label of the kernel candidate in use."""
    launches: tuple[LaunchFacts, ...]
    flops: Count
    """The floating-point operations of the textbook algorithm."""
    device_flops: Count
    """The operations that the device really does. Winograd's method needs fewer."""
    bytes: Count
    """The least that the step must read and write."""
    weight_bytes: Count
    """The part of `bytes` that is weights."""
    ms: Amount | None
    """The median time. None if the driver gave no time."""
    min_ms: Amount | None
    p95_ms: Amount | None
    tensor_cores: bool = False
    device: str | None = None
    """The name of its device, if it runs on the second one of a split network."""
    dtype: str = ""
    """The data type in which it multiplies."""
    plain_rate: Positive = 1.0
    """The peak rate of its instructions without tensor cores, as a multiple of the fp32 peak."""

    @property
    def known_ms(self) -> float:
        """The median time, or 0 if there is none, for use in sums and charts."""
        return self.ms or 0.0

    @property
    def gflops(self) -> float | None:
        return self.device_flops / self.ms / 1e6 if self.ms and self.kind != "custom" else None

    @property
    def tensor_rate(self) -> float:
        """The peak rate of tensor cores for its data type, as a multiple of their fp16 rate."""
        return _TENSOR_CORE_RATES.get(self.dtype, 1.0)

    @property
    def gb_per_s(self) -> float | None:
        return self.bytes / self.ms / 1e6 if self.ms else None


@dataclass(frozen=True)
class Span:
    """One OpenCL command of a typical run. Time counts from the start of the run's first one."""

    role: Role
    name: str
    step: Count | None
    start_ms: Amount
    ms: Amount


@dataclass(frozen=True)
class FirstRun:
    """The times from opening the model's files to the end of the first run."""

    read_ms: Amount
    plan_ms: Amount
    build_ms: Amount
    upload_ms: Amount
    launch_ms: Amount
    programs_built: Count
    programs_cached: Count

    @property
    def total_ms(self) -> float:
        return self.read_ms + self.plan_ms + self.build_ms + self.upload_ms + self.launch_ms


@dataclass(frozen=True)
class Stages:
    """The median times that a run spends outside its kernels. None means not measured."""

    upload_ms: Amount | None
    transfer_ms: Amount | None
    """The copy between the two devices of a split network."""
    gaps_ms: Amount | None
    """The time between commands, in which the device is idle."""
    download_ms: Amount | None
    tail_ms: Amount
    """The model's last layers that run on the host."""
    waiting_ms: Amount | None
    """The host's time before the first command starts and after the last one ends."""
    profiled_ms: Amount
    """The latency of a run with profiling on."""
    decode_ms: Amount | None = None
    preprocess_ms: Amount | None = None
    head_ms: Amount | None = None
    end_to_end_ms: Amount | None = None
    """From a batch of files to their predictions, with nothing overlapped."""
    images_per_s: Amount | None = None
    """The rate from files to predictions, with the stages overlapped as in `layerscope run`."""
    limited_by: LimitingStage | None = None
    link_ms: Amount | None = None
    """The time that a run's data takes to an agent and back. The latency leaves it out."""
    joining: tuple[Count, Count, float] | None = None
    """The number of launches without and with persistent kernels, and the milliseconds saved."""


@dataclass(frozen=True)
class TiledImage:
    """The work for one image that runs as tiles. The times are None if it was too long to time."""

    size: tuple[Count, Count]
    tiles: Count
    runs: Positive
    """The number of tiles, and one more if the whole image runs too."""
    total_ms: Amount | None = None
    """The time from the decoded image to its merged prediction."""
    head_ms: Amount | None = None
    """The time to decode the outputs of every run, and to merge them."""
    batched_ms: Positive | None = None
    """The network's time for one run, if the tiles have a larger batch than the profile."""


@dataclass(frozen=True)
class Interval:
    """A stretch of a sustained run, which ended `seconds` after the run's start."""

    seconds: Amount
    runs: Count
    ms: Positive
    """The median latency."""
    celsius: Amount | None
    mhz: Amount | None
