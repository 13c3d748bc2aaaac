"""The list of built-in examples. Each has a definition in this package, and may download files."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from engine.errors import Error, ModelError
from engine.examples.downloads import Download, HubFile, WebFile
from engine.model import Model
from engine.progress import Progress
from engine.storage import cache_folder

_HERE = Path(__file__).parent
_YOLO_FASTEST = (
    "https://raw.githubusercontent.com/dog-qiuqiu/Yolo-Fastest/"
    "96a2900d163196c396e73f3fdab04ca4dd9a2f70/ModelZoo/yolo-fastest-1.1_coco"
)


@dataclass(frozen=True)
class Example:
    """A model that the user can open by its name."""

    name: str
    title: str
    description: str
    downloads: tuple[Download, ...] = ()
    download_mb: float = 0
    bin_floats: int | None = None
    """If the example needs the user's weights, the number of floats in their `.bin` file."""

    @property
    def definition(self) -> Path:
        """The example's TOML file. An example that ships further files has a subfolder."""
        subfolder = _HERE / self.name
        return (subfolder if subfolder.is_dir() else _HERE) / f"{self.name}.toml"

    @property
    def folder(self) -> Path:
        """The folder to which the paths in the definition are relative."""
        if self.downloads:
            return cache_folder() / "downloads" / self.name
        return self.definition.parent

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that the example downloads, or else those that ship with it."""
        folder = self.folder
        if self.downloads:
            return tuple(folder / download.name for download in self.downloads)
        return tuple(folder.glob(f"{self.name}.*"))

    @property
    def samples(self) -> tuple[Path, ...]:
        """The sample images that ship with the example."""
        return tuple(sorted(self.definition.parent.glob(f"{self.name}-*.jpg")))

    @property
    def status(self) -> Literal["ready", "download", "needs-weights"]:
        if self.bin_floats:
            return "needs-weights"
        return "ready" if all(map(os.path.isfile, self.files)) else "download"

    @property
    def obstacle(self) -> str:
        """A few words on what the example needs before it can run, or "" if it is ready."""
        status = self.status
        if status == "download":
            return f"{self.download_mb:.0f} MB download"
        return "needs your weights" if status == "needs-weights" else ""

    def fetch(self, progress: Progress) -> None:
        """Download the files that are not there yet."""
        for download in self.downloads:
            if os.path.isfile(self.folder / download.name):
                continue
            progress(f"Downloading {self.title}", None)
            try:
                download.fetch(self.folder, progress)
            except Error:
                raise
            except Exception as error:  # The HTTP clients share no narrower base.
                raise ModelError(
                    f"Cannot download {download.name} for {self.name}: {_cause(error)}. "
                    f"Try again, or put the file in {self.folder}."
                ) from error


def _cause(error: BaseException) -> str:
    """Return the innermost error's message. HTTP clients wrap it in messages that say less."""
    inner = error.__cause__ or error.__context__
    if inner:
        return _cause(inner)
    message = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
    return message or type(error).__name__


EXAMPLES = {
    example.name: example
    for example in (
        Example("shapes", "Shapes", "Finds coloured shapes. Works offline."),
        Example(
            "resnet18",
            "ResNet-18",
            "Names a photo, from 1,000 classes.",
            (
                HubFile(
                    "timm/resnet18.a1_in1k",
                    "491b427b45c94c7fb0e78b5474cc919aff584bbf",
                    "model.safetensors",
                ),
            ),
            download_mb=47,
        ),
        Example(
            "resnet50",
            "ResNet-50",
            "A larger, more accurate classifier.",
            (
                HubFile(
                    "timm/resnet50.a1_in1k",
                    "767268603ca0cb0bfe326fa87277f19c419566ef",
                    "model.safetensors",
                ),
            ),
            download_mb=102,
        ),
        Example(
            "yolo-fastest",
            "Yolo-Fastest",
            "Finds 80 kinds of everyday object.",
            (
                WebFile(
                    _YOLO_FASTEST,
                    "yolo-fastest-1.1.cfg",
                    "f6df5775c1e862998cf69046eba9265be3ae84dfe8b2caab7529823f0795bf70",
                ),
                WebFile(
                    _YOLO_FASTEST,
                    "yolo-fastest-1.1.weights",
                    "1c445c42bbd6df63edea2cc69f99667b5650d663ca11e34b116240740cd42890",
                ),
                WebFile(
                    _YOLO_FASTEST,
                    "coco.names",
                    "634a1132eb33f8091d60f2c346ababe8b905ae08387037aed883953b7329af84",
                ),
            ),
            download_mb=1.4,
        ),
        Example(
            "parking-mobilenet",
            "Parking MobileNet",
            "Tells free parking spaces from busy.",
            bin_floats=104_402,
        ),
        Example(
            "yolov1",
            "YOLOv1",
            "The first YOLO: 87 million weights.",
            bin_floats=86_640_254,
        ),
        Example("edges", "Edge filter", "A custom OpenCL kernel alone."),
        Example("edges-shapes", "Edges, then Shapes", "A custom kernel ahead of a network."),
    )
}


def as_path(typed: Path | str) -> Path:
    """Convert what the user typed to a path, without confusing a file with an example.

    `shapes` means the example and `./shapes` a file, but `Path` makes them equal. So the latter is
    made absolute.
    """
    path = Path(typed)
    return path.absolute() if str(path) in EXAMPLES and str(typed) != str(path) else path


def example_of(model: Model) -> Example | None:
    """Return the example that a model was loaded from, if it was."""
    for example in EXAMPLES.values():
        if example.definition == model.files.definition:
            return example
    return None


def match_example(path: Path) -> Example | None:
    """Return the example whose weights have exactly the size of this `.bin` file, if any has."""
    if path.suffix.lower() != ".bin" or not path.is_file():
        return None
    float_count = path.stat().st_size / 4
    return next((each for each in EXAMPLES.values() if each.bin_floats == float_count), None)
