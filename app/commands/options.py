"""The MODEL argument and its flags, declared once for every command that takes a model."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

import engine
from app.commands.console import configure_logging, progress_bar, say
from app.interrupts import reclaim_signals
from app.parsing import parse_numbers, parse_size, parse_split, parse_tile
from engine.anchors import Background
from engine.devices import Board, Device, boards, discover, host_name, remember, select
from engine.formats import Settings, model_suffixes
from engine.input_settings import Channels, Filter, Preset, ResizeMode
from engine.model import Model, Precision, RunSettings
from engine.output_settings import (
    Arrangement,
    BoxFormat,
    BoxUnits,
    CellLayout,
    HeadKind,
    Score,
    Suppression,
)
from engine.planning import Options
from engine.runtime import Network
from engine.variants import LoadedVariant, Variant, source_name
from engine.wording import counted, precision_name


def flag(help: str, *names: str, metavar: str | None = None) -> Any:
    """Declare an option whose default is not worth showing in the help."""
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def _set_verbosity(verbose: bool) -> bool:
    configure_logging(verbose)
    return verbose


Batch = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Images in each run. Default: the definition's, or 1."),
]
Host = Annotated[
    str | None,
    flag("A board that ssh reaches, or `local` for a child process.", metavar="[USER@]NAME"),
]
BoardLibrary = Annotated[
    str | None, flag("The board's OpenCL library. It is remembered.", metavar="PATH")
]
BoardPython = Annotated[
    str | None,
    flag("The command that starts the board's Python. It is remembered.", metavar="COMMAND"),
]
ForGpu = Annotated[
    str | None,
    flag("Plan for a GPU that is not here, such as mali-g610.", "--for", metavar="GPU"),
]
Overwrite = Annotated[
    bool, flag("Replace files that are edited, recorded or not Layerscope's.", "--overwrite")
]
Verbose = Annotated[
    bool, typer.Option("--verbose", callback=_set_verbosity, help="Show the log and tracebacks.")
]


@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """Declares the flags that make up a variant. Each field is one flag, as the user typed it."""

    weights: Annotated[
        Path | None, flag("The weights, if they are not beside the model.", metavar="FILE")
    ] = None
    labels: Annotated[
        Path | None,
        flag("A file of names, or coco, coco91, voc, imagenet or none.", metavar="FILE"),
    ] = None
    device: Annotated[str | None, flag("PLATFORM:DEVICE, gpu, cpu or part of a name.")] = None
    host: Host = None
    split: Annotated[
        str | None, flag("Run from this layer on another device.", metavar="LAYER=DEVICE")
    ] = None
    precision: Annotated[
        Precision | None, flag("How to store and multiply. Default: the definition's, or fp32.")
    ] = None
    input_size: Annotated[str | None, flag("The input's size, such as 640x480.", metavar="WxH")] = (
        None
    )
    resize: Annotated[ResizeMode | None, flag("How an image is fitted to the input.")] = None
    crop: Annotated[float | None, flag("The fraction that `crop` keeps.", metavar="FRACTION")] = (
        None
    )
    filter: Annotated[Filter | None, flag("How pixels are resampled.")] = None
    channels: Annotated[Channels | None, flag("The model's channel order.")] = None
    preset: Annotated[Preset | None, flag("A usual scale, mean, std and channel order.")] = None
    scale: Annotated[
        str | None, flag("A pixel becomes (pixel x scale - mean) / std; 1/255 works.", metavar="X")
    ] = None
    mean: Annotated[str | None, flag("One number, or one for each channel.", metavar="X[,X,X]")] = (
        None
    )
    std: Annotated[str | None, flag("One number, or one for each channel.", metavar="X[,X,X]")] = (
        None
    )
    white_level: Annotated[
        float | None, flag("The value of white in images of over 8 bits.", metavar="X")
    ] = None
    head: Annotated[
        HeadKind | None, flag("How the outputs are read. A head brings its usual preprocessing.")
    ] = None
    family: Annotated[
        str | None, flag("The detector whose anchors it has, such as yunet.", metavar="NAME")
    ] = None
    layout: Annotated[CellLayout | None, flag("The layout of a yolov1 head's cells.")] = None
    probabilities: Annotated[
        bool | None,
        flag(
            "Whether a classifier's scores need no softmax.", "--probabilities/--no-probabilities"
        ),
    ] = None
    candidates: Annotated[
        Arrangement | None, flag("Whether a detector's candidates are rows or columns.")
    ] = None
    box_units: Annotated[BoxUnits | None, flag("The units of a detector's boxes.")] = None
    box_format: Annotated[BoxFormat | None, flag("What a box's four numbers are.")] = None
    decoded: Annotated[
        bool | None,
        flag("Whether boxes already include their cells' offsets.", "--decoded/--no-decoded"),
    ] = None
    score: Annotated[Score | None, flag("How a detector's numbers become a box's score.")] = None
    background: Annotated[
        Background | None, flag("Which class of a boxes-scores head is the background.")
    ] = None
    keypoints: Annotated[
        str | None, flag("The number of keypoints, and of values for each.", metavar="N[,2|3]")
    ] = None
    nms: Annotated[Suppression | None, flag("How overlapping boxes are suppressed.")] = None
    then: Annotated[
        str | None, flag("Run this model on each detection's crop, or `none`.", metavar="MODEL")
    ] = None
    tile: Annotated[
        str | None, flag("Also run overlapping tiles of this size, or `none`.", metavar="WxH")
    ] = None
    tile_overlap: Annotated[
        float | None, flag("How much of a tile overlaps. Default: 0.2.", metavar="FRACTION")
    ] = None
    track: Annotated[
        bool | None, flag("Give each object in a video an id.", "--track/--no-track")
    ] = None
    no_fuse: Annotated[bool, flag("Give every layer its own kernel.", "--no-fuse")] = False
    fast_math: Annotated[bool, flag("Let the compiler relax IEEE 754.", "--fast-math")] = False
    build_options: Annotated[str, flag("More flags for the OpenCL compiler.", metavar="TEXT")] = ""
    verbose: Verbose = False

    @property
    def given_options(self) -> dict[str, Any]:
        """The fields of `Options` that the flags set. The precision may be absent."""
        given: dict[str, Any] = {
            "fuse": not self.no_fuse,
            "fast_math": self.fast_math,
            "build_options": self.build_options,
            "split": parse_split(self.split),
        }
        if self.precision:
            given["precision"] = self.precision
        return given

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords of `engine.load`. None stands for a flag that was not given."""
        given = {key: value for key, value in vars(self).items() if key in Settings.__annotations__}
        for key in "scale", "mean", "std", "keypoints":
            given[key] = parse_numbers(f"--{key}", given[key])
        given["then"] = source_name(self.then) if self.then not in (None, "", "none") else self.then
        given["tile"] = parse_tile(self.tile)
        return given | {"weights": self.weights, "input_size": parse_size(self.input_size)}


@dataclass(frozen=True, kw_only=True)
class ModelOptions(ModelFlags):
    """Declares the MODEL argument beside its flags, and turns them into a variant."""

    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help=f"A {model_suffixes()} file, a folder, hf:OWNER/NAME or an example.",
        ),
    ]

    def load(self) -> Model:
        """Read the model, and say what was guessed or assumed about it."""
        model = self._read()
        tell_notes(model)
        return model

    def load_one_network(self) -> Model:
        """Read the model like `load`, for a command that leaves any later stages out."""
        model = first_stage(self._read())
        tell_notes(model)
        return model

    def _read(self) -> Model:
        with progress_bar() as progress:
            return engine.load(self.model, **self.settings, progress=progress)

    def variant(self, model: Model, batch: int | None = None) -> Variant:
        """Return the variant of a model that was read with these flags. It has no device yet.

        The flags override the definition's `[run]` table.
        """
        options = Options(*model.run.resolve(self.precision, batch))
        variant = Variant(source_name(self.model), options=replace(options, **self.given_options))
        return variant.with_settings(**self.settings).as_read(model)

    def select_devices(self, model: Model | None = None) -> list[Device]:
        """Choose the device, and that of `--split`, and say which they are."""
        split = parse_split(self.split)
        with progress_bar() as progress:
            discover(progress, self.host)
        devices = [select(self.device, self.host, needs_compiler=False)]
        precision, _ = (model.run if model else RunSettings()).resolve(self.precision)
        arithmetic = precision_name(precision, bool(model and model.graph.quantised))
        say(f"Device {devices[0].id}: {devices[0].label}, {arithmetic}")
        if split:
            devices.append(select(split[1], self.host, needs_compiler=False))
            say(f"From {split[0]} on, device {devices[1].id}: {devices[1].label}")
        return devices

    def on_device(self, model: Model, batch: int | None = None) -> LoadedVariant:
        """Choose the device, and return the model's variant on it."""
        device = self.select_devices(model)[0]
        return LoadedVariant(self.variant(model, batch).on_device(device.key), model, device)

    def compile(self, model: Model, batch: int | None = None, **keywords: Any) -> Network:
        """Build the model on the chosen device. `keywords` go to `engine.compile`."""
        return compile_variant(self.on_device(model, batch), **keywords)


def compile_variant(loaded: LoadedVariant, **keywords: Any) -> Network:
    """Build a variant with a progress bar, and say if stored tuning chose some of its kernels."""
    with progress_bar() as progress:
        network = loaded.compile(progress, **keywords)
    reclaim_signals()
    if network.tuned_steps:
        steps = counted(network.tuned_steps, "step")
        say(f"Tuning chose the kernels of {steps}; see `tune --forget`.")
    return network


def describe_board(host: str | None, library: str | None, python: str | None) -> None:
    """Remember a board's library and Python if they are given. An empty one resets it."""
    if library is not None or python is not None:
        name = host_name(host)
        old = boards().get(name, Board())
        python = old.python if python is None else python or Board.python
        remember(name, Board(old.library if library is None else library, python))


def first_stage(model: Model) -> Model:
    """Return a pipeline's first model, and say that the others are left out."""
    if not model.then:
        return model
    say(
        f"Note: This command takes one network, so it leaves {model.then.model.name} out. Give "
        "that as MODEL to treat it too."
    )
    return replace(model, then=None)


def tell_notes(model: Model) -> None:
    for note in model.explanations:
        say(f"{'Warning' if note.is_warning else 'Note'}: {note.text}")
    if model.assumes("normalisation"):
        say("`layerscope evaluate --try-preprocessing` scores each usual kind.")
    if model.timing_only:
        say(f"{model.name} is timing only: its weights are random, so it predicts nothing.")


def model_command(command: Callable[..., int | None]) -> Callable[..., int | None]:
    """Spread a command's first parameter, `ModelOptions` or `ModelFlags`, into its fields."""
    first, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(first.annotation).parameters
    ordered = sorted([*own, *shared.values()], key=lambda p: p.name != "model")
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in ordered]

    @functools.wraps(command)
    def with_options(**given: Any) -> int | None:
        options = first.annotation(**{name: given.pop(name) for name in shared})
        return command(options, **given)

    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options
