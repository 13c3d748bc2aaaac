"""A picture for each result: the input with its prediction drawn on it, or the model's own."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path

from PIL import Image, PngImagePlugin

from engine.errors import InputError
from engine.graph.ops import Array
from engine.overwriting import FileKind, marked
from engine.progress import Progress
from engine.vision.drawing import annotate
from engine.vision.exports.base import Export, Job, Mishaps, watched
from engine.vision.parts import Part
from engine.vision.pictures import read_picture
from engine.vision.results import Result
from engine.vision.sources import Source
from engine.vision.video import Video

_LOSSLESS = {".png", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm"}
_MARK = "Layerscope result"
PICTURE = FileKind("a picture", (".png", ".jpg"), marked(rb".{0,1000}" + _MARK.encode()))


def save_picture(path: Path, overwrite: bool = False, *, picture: Array | Image.Image) -> None:
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    (about := PngImagePlugin.PngInfo()).add_text("Comment", _MARK)
    with PICTURE.writing(path, overwrite, make_folder=True) as draft:
        image.save(draft, quality=92, compress_level=3, comment=_MARK, pnginfo=about)


class PictureFolder:
    """Mirrors the inputs' subfolders. A name that is taken, or is an input's, gets a number."""

    def __init__(self, folder: Path, job: Job) -> None:
        self.folder, self.mishaps = folder, Mishaps()
        self._job, self._taken = job, set[str]()

    def add(self, result: Result) -> None:
        """Write the pictures that its prediction holds now, as they are too large to keep."""
        for key, pixels in (result.prediction.pictures() if result.prediction else {}).items():
            with self.mishaps:
                self.write(result.source, f".{key}.png", pixels)

    def annotate(self, result: Result, read: Callable[[Result], Array] | None = None) -> None:
        """NAME.annotated.jpg, or .png for what was lossless. `read` gives a slim one's picture."""
        if result.prediction and result.size:
            figures = result.prediction.figures(result.findings(self._job.selection))
            suffix = ".png" if result.source.path.suffix.lower() in _LOSSLESS else ".jpg"
            with self.mishaps:
                picture = result.sample.picture if result.sample else None
                picture = read(result) if read else picture
                assert picture is not None
                self.write(result.source, f".annotated{suffix}", annotate(picture, figures))

    def write(self, source: Source, suffix: str, picture: Array | Image.Image) -> None:
        place = self.folder / self._job.place(source)
        names = (f"{place.stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
        path = next(filter(self._take, map(place.with_name, names)))
        save_picture(path, self._job.overwrite, picture=picture)

    def _take(self, path: Path) -> bool:
        key = str(path).casefold()  # Some file systems ignore case.
        is_free = key not in self._taken and path not in self._job.originals
        self._taken.add(key)
        return is_free


def _annotate(folder: Path, job: Job, results: Sequence[Result], progress: Progress) -> list[str]:
    files = PictureFolder(folder, job)
    with closing(Rereader(job)) as inputs:
        for result in watched(results, folder, progress):
            files.annotate(result, inputs.read)
    files.mishaps.tell(folder)
    return []


class Rereader:
    """Reads results' pictures again, keeping a video open from one frame to the next."""

    def __init__(self, job: Job) -> None:
        self._white_level = job.model.preprocessing.white_level
        self._video: Video | None = None

    def read(self, result: Result) -> Array:
        source = result.source
        is_frame = source.kind == "video"
        picture = self._frame(source) if is_frame else read_picture(source.path, self._white_level)
        if picture is None or picture.shape[1::-1] != result.size:
            raise InputError(f"{source.name} has changed since it was run.")
        return picture

    def close(self) -> None:
        if self._video:
            self._video.close()
        self._video = None

    def _frame(self, source: Source) -> Array | None:
        if not self._video or self._video.path != source.path:
            self.close()
            self._video = Video(source.path)
        return self._video.read(source.number or 0)


ANNOTATED = Export("Annotating", None, _annotate, (Part,))
