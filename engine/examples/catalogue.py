"""Each example is a definition in this package, and the files that it needs."""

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
    name: str
    title: str
    description: str
    downloads: tuple[Download, ...] = ()
    download_mb: float = 0
    bin_floats: int | None = None
    """For an example that needs the user's weights: how many numbers their `.bin` holds."""

    @property
    def definition(self) -> Path:
        """One with files of its own in this package has a folder of its own."""
        own = _HERE / self.name
        return (own if own.is_dir() else _HERE) / f"{self.name}.toml"

    @property
    def folder(self) -> Path:
        """Where the files that its definition names are."""
        return (
            cache_folder() / "downloads" / self.name if self.downloads else self.definition.parent
        )

    @property
    def files(self) -> tuple[Path, ...]:
        folder = self.folder
        fetched = tuple(folder / download.name for download in self.downloads)
        return fetched or tuple(folder.glob(f"{self.name}.*"))

    @property
    def samples(self) -> tuple[Path, ...]:
        return tuple(sorted(self.definition.parent.glob(f"{self.name}-*.jpg")))

    @property
    def status(self) -> Literal["ready", "download", "needs-weights"]:
        if self.bin_floats:
            return "needs-weights"
        return "ready" if all(map(os.path.isfile, self.files)) else "download"

    @property
    def obstacle(self) -> str:
        """What stands between the user and this example, in a few words."""
        download = f"{self.download_mb:.0f} MB download"
        return {"download": download, "needs-weights": "needs your weights"}.get(self.status, "")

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
    """The innermost error's words. HTTP clients wrap them in layers of their own state."""
    if inner := error.__cause__ or error.__context__:
        return _cause(inner)
    words = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
    return words or type(error).__name__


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
    """`Path` makes `./shapes` into `shapes`, but only the second means the example."""
    path = Path(typed)
    return path.absolute() if str(path) in EXAMPLES and str(typed) != str(path) else path


def example_of(model: Model) -> Example | None:
    return next((e for e in EXAMPLES.values() if e.definition == model.files.definition), None)


def match_example(path: Path) -> Example | None:
    """The example whose weights a lone `.bin` has the exact size of."""
    if path.suffix.lower() != ".bin" or not path.is_file():
        return None
    return next((e for e in EXAMPLES.values() if e.bin_floats == path.stat().st_size / 4), None)
