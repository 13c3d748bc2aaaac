"""A profile as plain data. It is also the JSON report's schema: a new field needs a default."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Annotated

import numpy as np
from annotated_types import Interval, MinLen

from engine.checking.reference_runtimes.timing import HostRun
from engine.devices import Peaks, is_board
from engine.graph.listing import Listing
from engine.quantities import Amount, Count, Positive
from engine.runtime.records import Role
from engine.timing import TargetVerdict, relative_margin, target_verdict
from engine.vision.metrics.score import Score
from engine.wording import precision_name


@dataclass(frozen=True)
class Spread:
    """Milliseconds over many runs."""

    median: Positive
    p95: Amount
    min: Amount
    max: Amount

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Spread":
        return cls(*np.percentile(samples, (50, 95, 0, 100)).tolist())


@dataclass(frozen=True)
class ModelFacts:
    name: str
    sha256: str
    """Of the layers and weights that ran."""
    files: tuple[str, ...]
    input_shape: tuple[Count, ...]
    parameters: Count
    timing_only: bool
    weights_sha256: str = ""
    """Of the weights alone, which another input size leaves the same."""
    settings: dict[str, str] = field(default_factory=dict)
    """Its preprocessing and head, in words."""
    notes: tuple[str, ...] = ()
    """What was guessed or assumed."""
    file_bytes: Count | None = None
    """Of its network and weights."""

    @property
    def size(self) -> tuple[int, ...]:
        """A picture's width and height, or else an item's shape."""
        shape = self.input_shape
        if len(shape) != 4:
            return shape[1:]
        return shape[2:0:-1] if shape[3] <= 4 < shape[1] else shape[:1:-1]


@dataclass(frozen=True)
class DeviceFacts:
    name: str
    platform: str
    vendor: str
    kind: str
    version: str
    driver: str
    compute_units: Count


@dataclass(frozen=True)
class OptionFacts:
    """How the network was compiled."""

    precision: str
    batch: Annotated[int, Interval(ge=1, lt=2**31)]
    fuse: bool
    pixels: bool
    """Whether the input went up as bytes and was normalised on the device."""
    fast_math: bool
    build_options: str
    split: str = ""
    """The layer from which a second device ran, and that device."""
    tuned_steps: Count = 0
    """How many steps have a kernel that tuning chose."""

    def in_words(self, quantised: bool) -> str:
        extras = {
            f"batch {self.batch}": self.batch > 1,
            "not fused": not self.fuse,
            "8-bit input": self.pixels,
            "fast math": self.fast_math,
            self.build_options: self.build_options,
            "tuned": self.tuned_steps,
            f"split at {self.split}": self.split,
        }
        precision = precision_name(self.precision, quantised)
        return ", ".join([precision, *(text for text, used in extras.items() if used)])


@dataclass(frozen=True)
class LaunchFacts:
    kernel: str
    global_size: tuple[Count, ...]
    local_size: tuple[Count, ...] | None
    """None where the driver chooses."""


@dataclass(frozen=True)
class TimedStep:
    """One step of the plan, with the time of all its launches by the device's clock."""

    name: str
    kind: str
    source_layers: tuple[str, ...]
    shape: tuple[Count, ...]
    kernel: str
    """The label of the candidate in use."""
    launches: tuple[LaunchFacts, ...]
    flops: Count
    """Of the textbook algorithm."""
    device_flops: Count
    """Really done, which is fewer with Winograd."""
    bytes: Count
    weight_bytes: Count
    """The part of `bytes` that is weights."""
    ms: Amount | None
    """The median. None if the driver gave no time."""
    min_ms: Amount | None
    p95_ms: Amount | None
    tensor_cores: bool = False
    device: str | None = None
    """Its device's name, if that is not the profile's."""
    dtype: str = ""
    """The type that it multiplies in."""
    plain_rate: Positive = 1.0
    """The most that its instructions multiply without tensor cores, over those for floats."""

    @property
    def known_ms(self) -> float:
        """For sums and charts."""
        return self.ms or 0.0

    @property
    def gflops(self) -> float | None:
        return self.device_flops / self.ms / 1e6 if self.ms and self.kind != "custom" else None

    @property
    def tensor_rate(self) -> float:
        """Its tensor cores' rate, over that for halves."""
        return {"tf32": 0.5, "int8": 2.0}.get(self.dtype, 1.0)

    @property
    def gb_per_s(self) -> float | None:
        return self.bytes / self.ms / 1e6 if self.ms else None


@dataclass(frozen=True)
class Span:
    """One command of a typical run. Time counts from the run's first command."""

    role: Role
    name: str
    step: Count | None
    start_ms: Amount
    ms: Amount


@dataclass(frozen=True)
class FirstRun:
    """The start-up."""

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
    """What each run pays besides its kernels, as medians. None was not timed."""

    upload_ms: Amount | None
    transfer_ms: Amount | None
    gaps_ms: Amount | None
    download_ms: Amount | None
    tail_ms: Amount
    waiting_ms: Amount | None
    """The host's time before the first command starts and after the last one ends."""
    profiled_ms: Amount
    """The latency of a run with profiling on."""
    decode_ms: Amount | None = None
    preprocess_ms: Amount | None = None
    head_ms: Amount | None = None
    end_to_end_ms: Amount | None = None
    """From a batch of files to their predictions, one after the other."""
    link_ms: Amount | None = None
    """What a run's way to an agent and back adds. It is no part of the latency."""
    joining: tuple[Count, Count, float] | None = None
    """The steps' launches, those that a run has in their place, and the ms that this saves."""


@dataclass(frozen=True)
class Moment:
    """A stretch of a long profile, which ended `seconds` after its start."""

    seconds: Amount
    runs: Count
    ms: Positive
    celsius: Amount | None
    mhz: Amount | None


@dataclass(frozen=True)
class MemoryFacts:
    """Bytes on the device."""

    weights: Count
    activations: Count
    scratch: Count


@dataclass(frozen=True)
class Change:
    """One thing to try, with the one field that it sets."""

    title: str
    precision: str | None = None
    input_size: tuple[Count, Count] | None = None
    batch: Count | None = None
    device: str | None = None
    fuse: bool = False
    tune: bool = False
    quantise: bool = False


QUANTISE = Change("int8", quantise=True)


@dataclass(frozen=True)
class Tried:
    """A change that was measured in turns with the set-up before it. Times are for one image."""

    change: Change
    before_ms: Positive
    after_ms: Positive
    noise: Amount
    """In percent."""
    compared: Count
    """How many inputs both answered."""
    differing: tuple[str, ...]
    """How the answer differs, for each input on which it does."""
    account: str = ""
    """What else there is to say of it."""
    ruined: str = ""
    """Why the changed model cannot be used, if it has lost too many of its answers."""


@dataclass(frozen=True)
class Profile:
    """Everything that one measurement found. It needs neither its model nor its device."""

    created: str
    versions: dict[str, str]
    model: ModelFacts
    device: DeviceFacts
    options: OptionFacts
    latency_ms: Spread
    """From host tensor to host tensor by the wall clock, with profiling off."""
    first_run: FirstRun
    stages: Stages
    memory: MemoryFacts
    layers: tuple[TimedStep, ...]
    timeline: tuple[Span, ...]
    run_ms: Annotated[tuple[Amount, ...], MinLen(1)]
    peaks: Peaks | None = None
    baselines: tuple[HostRun, ...] = ()
    warnings: tuple[str, ...] = ()
    """Reasons to doubt the numbers."""
    network: Listing = ()
    """The model's own layers."""
    possible: tuple[Change, ...] = ()
    """What this model and this computer allow. Advice picks from them."""
    tried: tuple[Tried, ...] = ()
    target_ms: Positive | None = None
    """The latency that the user needs."""
    score: Score | None = None
    """On a data set, if it was evaluated."""
    host: str | None = None
    """None for the process that measured."""
    course: tuple[Moment, ...] = ()
    other_load: Amount = 0.0
    """The fraction of the CPU that other programs used, if the network ran on it."""

    def __post_init__(self) -> None:
        if any(span.step is not None and span.step >= len(self.layers) for span in self.timeline):
            raise ValueError("its timeline names a step that it lacks")
        if any(not 0 <= read < n for n, layer in enumerate(self.network) for read in layer.reads):
            raise ValueError("its network has a layer that reads no earlier one")
        if self.peaks:
            Peaks.from_dict(asdict(self.peaks))  # Refuses a figure that is not positive.

    @property
    def kernels_ms(self) -> float:
        return sum(step.known_ms for step in self.layers)

    @property
    def quantised(self) -> bool:
        return any(step.dtype == "int8" for step in self.layers)

    @property
    def images_per_s(self) -> float:
        return 1000 * self.options.batch / self.latency_ms.median

    @property
    def image_ms(self) -> float:
        return self.latency_ms.median / self.options.batch

    @cached_property
    def margin(self) -> float:
        """The fraction by which the median latency could differ in another measurement."""
        return relative_margin(self.run_ms, self.other_load)

    @property
    def target_verdict(self) -> TargetVerdict | None:
        if not self.target_ms:
            return None
        return target_verdict(self.latency_ms.median, self.margin, self.target_ms)

    @property
    def exceeds_target(self) -> bool:
        """Whether the median is over the target, by however little. It decides the exit status."""
        return bool(self.target_ms and self.latency_ms.median > self.target_ms)

    @property
    def set_up(self) -> str:
        """Its options in words."""
        return self.options.in_words(self.quantised)

    @property
    def title(self) -> str:
        device = f"{self.device.name} ({self.device.platform}){self.on_board}"
        return f"{self.model.name} on {device}, {self.set_up}"

    @property
    def on_board(self) -> str:
        """Follows the device's name."""
        return f" on {self.host}" * is_board(self.host)
