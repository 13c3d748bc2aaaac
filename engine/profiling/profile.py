"""The result of profiling a network.

These dataclasses are also the schema of the JSON report. A field's name is a stored key, and a
new field needs a default so that older reports still open.
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Annotated

from annotated_types import MinLen

from engine.checking.reference_runtimes.speed import HostRun
from engine.devices import Peaks, is_board
from engine.graph.listing import Listing
from engine.planning.plan import Options
from engine.profiling.changes import Change, Tried
from engine.profiling.facts import DeviceFacts, MemoryFacts, ModelFacts
from engine.profiling.pipeline import PipelineTimes
from engine.profiling.timings import FirstRun, Interval, Span, Spread, Stages, TiledImage, TimedStep
from engine.quantities import Amount, Count, Positive
from engine.timing import TargetVerdict, relative_margin, target_verdict
from engine.vision.metrics.score import Score
from engine.wording import precision_name

PIXELS_TEXT = "8-bit input"
_MAX_BATCH = 2**31 - 1


@dataclass(frozen=True)
class Profile:
    """Everything that one measurement found. Reading it needs neither its model nor its device."""

    created: str
    versions: dict[str, str]
    model: ModelFacts
    device: DeviceFacts
    options: Options
    """How the network was compiled. A split's second device is described in words."""
    latency_ms: Spread
    """From host tensor to host tensor by the wall clock, with profiling off."""
    first_run: FirstRun
    stages: Stages
    memory: MemoryFacts
    layers: tuple[TimedStep, ...]
    """The plan's steps, in running order."""
    timeline: tuple[Span, ...]
    run_ms: Annotated[tuple[Amount, ...], MinLen(1)]
    peaks: Peaks | None = None
    baselines: tuple[HostRun, ...] = ()
    """The times of other runtimes, without OpenCL."""
    warnings: tuple[str, ...] = ()
    """Reasons to doubt the numbers."""
    network: Listing = ()
    """The model's own layers, before any are fused."""
    possible: tuple[Change, ...] = ()
    """The changes that this model and this computer allow. The advice picks from them."""
    tried: tuple[Tried, ...] = ()
    target_ms: Positive | None = None
    """The latency that the user needs."""
    score: Score | None = None
    """The network's score on a data set, if it was evaluated."""
    host: str | None = None
    """The board or agent that has the device. None is the process that measured."""
    course: tuple[Interval, ...] = ()
    """The intervals of a sustained run."""
    other_load: Amount = 0.0
    """The fraction of the CPU that other programs used, if the network ran on it."""
    tuned_steps: Count = 0
    """The number of steps whose kernel was chosen by the device's stored tuning."""
    then: "Profile | None" = None
    """The profile of the next stage's network, for one crop."""
    pipeline: PipelineTimes | None = None
    """The times of all stages together, if there is a next stage."""
    tiled: TiledImage | None = None
    """The work for the input, if it runs as tiles. All other times are for one run."""

    def __post_init__(self) -> None:
        if not 1 <= self.options.batch <= _MAX_BATCH:
            raise ValueError(f"its batch is {self.options.batch}")
        if any(span.step is not None and span.step >= len(self.layers) for span in self.timeline):
            raise ValueError("its timeline names a step that it lacks")
        for index, layer in enumerate(self.network):
            if not all(0 <= read < index for read in layer.reads):
                raise ValueError("its network has a layer that reads no earlier one")
        if self.peaks:
            Peaks.from_dict(asdict(self.peaks))  # It refuses a figure that is not positive.

    @property
    def kernels_ms(self) -> float:
        return sum(step.known_ms for step in self.layers)

    @property
    def quantised(self) -> bool:
        return any(step.dtype == "int8" for step in self.layers)

    @property
    def chain(self) -> tuple["Profile", ...]:
        """This profile, followed by those of the later stages."""
        return (self, *self.then.chain) if self.then else (self,)

    @property
    def runs_per_image(self) -> float:
        """How often the network runs for an image: one of the data set's, or else the input."""
        if self.score:
            return self.score.runs_per_image
        return self.tiled.runs if self.tiled else 1

    @property
    def whole_ms(self) -> float:
        """The median latency of a batch through all stages, or of one image with its tiles."""
        if self.runs_per_image > 1:
            return self.image_ms
        return self.image_ms * self.options.batch if self.pipeline else self.latency_ms.median

    @property
    def images_per_s(self) -> float:
        return 1000 / self.image_ms

    @property
    def image_ms(self) -> float:
        """The median time for one image of a batch, with all of its tiles and stages."""
        if self.pipeline:
            return self.pipeline.stated.total_ms
        return self.first_stage_ms

    @property
    def first_stage_ms(self) -> float:
        """The median time that one image spends in this network, with all of its tiles."""
        batched_ms = self.tiled.batched_ms if self.tiled else None
        return (batched_ms or self.latency_ms.median / self.options.batch) * self.runs_per_image

    @cached_property
    def margin(self) -> float:
        """The fraction by which the median latency could differ in another measurement."""
        margin = relative_margin(self.run_ms, self.other_load)
        return max(margin, self.pipeline.stated.margin) if self.pipeline else margin

    @property
    def target_verdict(self) -> TargetVerdict | None:
        if not self.target_ms:
            return None
        return target_verdict(self.whole_ms, self.margin, self.target_ms)

    @property
    def exceeds_target(self) -> bool:
        """Whether the median is over the target, by however little. It decides the exit status."""
        return bool(self.target_ms and self.whole_ms > self.target_ms)

    @property
    def split_text(self) -> str:
        """The layer from which a second device ran and that device, or "" without a split."""
        return " onto ".join(self.options.split or ())

    @cached_property
    def source_layers(self) -> frozenset[str]:
        """The names of the model's layers that the steps compute."""
        return frozenset(name for step in self.layers for name in step.source_layers)

    @property
    def options_text(self) -> str:
        """The precision, followed by every option that is not at its default."""
        options = self.options
        extras = (
            (options.batch > 1, f"batch {options.batch}"),
            (not options.fuse, "not fused"),
            (options.pixels, PIXELS_TEXT),
            (options.fast_math, "fast math"),
            (options.build_options, options.build_options),
            (self.tuned_steps, "tuned"),
            (options.split, f"split at {self.split_text}"),
        )
        precision = precision_name(options.precision, self.quantised)
        return ", ".join([precision, *(text for applies, text in extras if applies)])

    @property
    def title(self) -> str:
        device = f"{self.device.name} ({self.device.platform}){self.board_suffix}"
        names = " then ".join(stage.model.name for stage in self.chain)
        return f"{names} on {device}, {self.options_text}"

    @property
    def board_suffix(self) -> str:
        """The text that follows the device's name if it is on a board, and otherwise ""."""
        return f" on {self.host}" if is_board(self.host) else ""
