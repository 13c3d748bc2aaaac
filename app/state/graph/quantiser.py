"""The calibration of the open float model, and the user's choice of images and float layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.inputs.gallery import Gallery
from app.state.predict.viewer import Viewer
from app.state.profile.advisor import Advisor, dataset_if_fitting
from app.state.variant.active import ActiveVariant
from app.worker import Request
from engine import Progress
from engine.errors import Error
from engine.planning import Options
from engine.profiling import can_quantise
from engine.runtime import InputLike
from engine.variants import (
    COMPARED_SAMPLES,
    Calibration,
    Experiment,
    LoadedVariant,
    Variant,
    calibrate,
    quantised,
    read_samples,
    try_quantised,
    write_quantised,
)
from engine.vision import Dataset, Sample, Source, find_sources, originals

ImageChoice = Literal["open", "dataset"] | tuple[Path, ...]
"""The open images, those of the open data set, or files and folders that the user has chosen."""


@dataclass(frozen=True)
class Calibrated:
    """A calibration, with the request that made it and the first of the images that it read."""

    request: "Calibrate"
    calibration: Calibration
    samples: Sequence[Sample]


@dataclass(frozen=True)
class Calibrate(Request):
    loaded: LoadedVariant
    inputs: tuple[InputLike, ...]
    """The images. A path among them stands for all that a file or a folder holds."""
    symmetric: bool

    title = "Calibrating"

    def run(self, networks: NetworkCache, progress: Progress) -> Calibrated:
        model = self.loaded.model
        samples, left_out = read_samples(model, self.expanded_inputs(progress), progress)
        calibration = calibrate(model, self.loaded.device, samples, self.symmetric, progress)
        calibration = replace(calibration, left_out=tuple(left_out))
        return Calibrated(self, calibration, samples[:COMPARED_SAMPLES])

    def expanded_inputs(self, progress: Progress) -> list[InputLike]:
        paths = [each for each in self.inputs if isinstance(each, Path)]
        others = [each for each in self.inputs if not isinstance(each, Path)]
        return [*find_sources(paths, progress), *others]


@dataclass(frozen=True)
class Saved(Experiment):
    """The effect of quantising, with the calibration that was used."""

    calibrated: Calibrated


@dataclass(frozen=True)
class SaveInt8(Request):
    """Write the int8 model, and measure it against the float one."""

    wanted: Calibrate
    calibrated: Calibrated | None
    """The result of `wanted`, if it is known already."""
    float_layers: tuple[str, ...] | None
    """None stands for the calibration's default."""
    file: Path
    dataset: Dataset | None

    title = "Quantising"

    def run(self, networks: NetworkCache, progress: Progress) -> Saved:
        loaded = self.wanted.loaded
        model = loaded.model
        sources = [x for x in self.wanted.expanded_inputs(progress) if isinstance(x, Source)]
        originals(model, sources).protect(self.file)
        calibrated = self.calibrated or self.wanted.run(networks, progress)
        calibration = calibrated.calibration
        layers = calibration.float_sets()[0] if self.float_layers is None else self.float_layers
        # The file dialog has asked before replacing a file.
        made = write_quantised(
            model, calibration, layers, calibrated.samples, self.file, True, progress
        )
        with networks.at_own_batch(loaded, progress) as network:
            tried = try_quantised(network, made, progress, dataset_if_fitting(model, self.dataset))
        in_int8 = quantised(loaded.variant, self.file).with_stage_of(made.model)
        return Saved(tried, in_int8.as_read(made.model), calibrated)


class Quantiser(QObject):
    """Keeps the last calibration, which is shown whenever the model that it is for is open."""

    changed = Signal()
    measured = Signal()
    """Emitted when sensitivities arrive that the user has asked to see."""

    def __init__(
        self,
        active: ActiveVariant,
        viewer: Viewer,
        gallery: Gallery,
        open_dataset: Callable[[], Dataset | None],
        advisor: Advisor,
    ) -> None:
        super().__init__(active)
        self.images: ImageChoice = "open"
        self.symmetric = False
        self.failure = ""
        self.measuring = active.channel()
        self._active = active
        self._viewer = viewer
        self._gallery = gallery
        self._open_dataset = open_dataset
        self._advisor = advisor
        self._last: Calibrated | None = None
        self._chosen_layers: tuple[str, ...] | None = None

        self.measuring.answered.connect(self._on_measured)
        self.measuring.failed.connect(self._on_failure)
        advisor.trying.answered.connect(self._on_tried)
        active.changed.connect(self._on_variant)
        for signal in self.measuring.busy_changed, advisor.trying.busy_changed, gallery.changed:
            signal.connect(self.changed)

    @property
    def is_possible(self) -> bool:
        """Whether a model is open that can be quantised."""
        return bool(self._active.loaded and can_quantise(self._active.loaded.model))

    @property
    def busy(self) -> bool:
        return self.measuring.busy or self._advisor.trying.busy

    @property
    def calibration(self) -> Calibration | None:
        """The last calibration, if it is of the open model with its present settings."""
        variant = self._active.variant
        if self._last and variant and _model_key(variant) == _model_key(self.float_variant):
            return self._last.calibration
        return None

    @property
    def float_variant(self) -> Variant | None:
        """The variant that was calibrated last."""
        return self._last.request.loaded.variant if self._last else None

    @property
    def is_outdated(self) -> bool:
        """Whether the images or the form have changed since the last calibration."""
        if not self._last:
            return False
        before = self._last.request
        return set(before.inputs) != set(self.inputs) or before.symmetric != self.symmetric

    @property
    def float_layers(self) -> tuple[str, ...]:
        """The layers that stay in float: the user's choice, or else the calibration's default."""
        if not self.calibration:
            return ()
        if self._chosen_layers is None:
            return self.calibration.float_sets()[0]
        return self._chosen_layers

    @property
    def inputs(self) -> tuple[InputLike, ...]:
        """The inputs that `images` stands for at present."""
        if self.images == "dataset":
            dataset = self._open_dataset()
            return tuple(Source(item.path) for item in dataset.items) if dataset else ()
        if self.images != "open":
            return tuple(self.images)
        gallery = self._gallery
        if self._viewer.given and not gallery.current:  # It is a live frame.
            return (self._viewer.given,)
        return tuple(entry.source for entry in gallery.shown)

    def choose_images(self, images: ImageChoice) -> None:
        self.images = images
        self.changed.emit()

    def set_symmetric(self, symmetric: bool) -> None:
        self.symmetric = symmetric
        self.changed.emit()

    def toggle(self, layer: str) -> None:
        """Move a layer between float and int8. The last layer in int8 stays there."""
        chosen = set(self.float_layers) ^ {layer}
        if self.calibration and len(chosen) < len(self.calibration.layers):
            self._choose(tuple(x.name for x in self.calibration.layers if x.name in chosen))

    def keep_more_in_float(self) -> None:
        """Add the layers that remove half of the remaining squared error at the least cost."""
        if self.calibration:
            self._choose(self.calibration.grown(self.float_layers))

    def reset_layers(self) -> None:
        self._choose(None)

    def measure(self) -> None:
        """Calibrate the open model, and measure each layer's sensitivity."""
        wanted = self._wanted()
        if wanted:
            self.failure = ""
            self.measuring.send(wanted)

    def save(self, file: Path) -> None:
        """Write the int8 model and open it, as a change that can be undone."""
        wanted = self._wanted()
        if not wanted:
            return
        known = self._last if self.calibration and not self.is_outdated else None
        layers = self._chosen_layers if self.calibration else None
        self._advisor.send(SaveInt8(wanted, known, layers, file, self._open_dataset()))

    def _wanted(self) -> Calibrate | None:
        if not self._active.loaded:
            return None
        loaded = self._active.loaded.with_selection(self._viewer.selection)
        return Calibrate(loaded, self.inputs, self.symmetric)

    def _choose(self, layers: tuple[str, ...] | None) -> None:
        self._chosen_layers = layers
        self.changed.emit()

    def _keep(self, calibrated: Calibrated) -> None:
        if _model_key(calibrated.request.loaded.variant) != _model_key(self.float_variant):
            self._chosen_layers = None
        self._last = calibrated
        self.changed.emit()

    def _on_measured(self, calibrated: Calibrated) -> None:
        self._keep(calibrated)
        self.measured.emit()

    def _on_tried(self, experiment: Experiment) -> None:
        if isinstance(experiment, Saved):
            self._keep(experiment.calibrated)

    def _on_failure(self, error: Error) -> None:
        self.failure = str(error)
        self.changed.emit()

    def _on_variant(self) -> None:
        self.failure = ""
        self.changed.emit()


def _model_key(variant: Variant | None) -> str:
    """Return a variant's key without its device, options and pins, which calibration ignores."""
    return replace(variant, options=Options(), device="", pins=None).key if variant else ""
