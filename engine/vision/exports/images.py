"""Save an image for each result: the input with its prediction drawn on it, or an output map."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from PIL import Image

from engine.errors import InputError, OutputError
from engine.graph.ops import Array
from engine.overwriting import FileKind, OutputFiles, check_folder, refuse
from engine.progress import Progress
from engine.stamps import History
from engine.vision.exports.base import Export, Job, possible_files, unsuited, with_progress
from engine.vision.exports.drawing import annotate
from engine.vision.heads import predicted_parts
from engine.vision.inputs.images import read_image
from engine.vision.inputs.sources import Source
from engine.vision.inputs.video import Video
from engine.vision.parts import Depth, OutputImage, Part, Regions
from engine.vision.results import Result
from engine.wording import counted

IMAGE_FILE = FileKind("image", "a result's image", (".png", ".jpg"))

_LOSSLESS = {".png", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm"}
_OUTPUT_KEYS: dict[type[Part], str] = {Regions: "mask", Depth: "depth", OutputImage: "filtered"}
"""The parts whose `images` method gives an image, and the key that each gives it under."""
_JPEG_QUALITY = 92
_PNG_COMPRESSION = 3


def save_image(
    path: Path,
    overwrite: bool = False,
    *,
    image: Array | Image.Image,
    history: History = History.REPEATABLE,
) -> None:
    """Write one image as PNG or JPEG."""
    with IMAGE_FILE.writing(path, overwrite, make_folder=True, history=history) as draft:
        _encode(image, draft)


def _encode(image: Array | Image.Image, path: Path) -> None:
    if not isinstance(image, Image.Image):
        image = Image.fromarray(image)
    image.save(path, quality=_JPEG_QUALITY, compress_level=_PNG_COMPRESSION)


class ImageFolder:
    """A folder of result images, which mirrors the inputs' subfolders.

    A name that is taken, or that is an input's, gets a number. The images appear together at
    `save`. Only a live frame's image is saved at once, since it cannot be made again. Always
    `close` the folder.
    """

    def __init__(self, path: Path, job: Job) -> None:
        self.path = path
        self._job = job
        self._taken: set[str] = set()
        self._files = OutputFiles(job.overwrite)
        self._failure: OutputError | None = None

    def add(self, result: Result) -> None:
        """Add the images that a prediction holds, such as a mask or a depth map."""
        if result.prediction:
            for key, pixels in result.prediction.images().items():
                self._write(result.source, f".{key}.png", pixels)

    def annotate(self, result: Result, read: Callable[[Result], Array] | None = None) -> None:
        """Add the input with its prediction drawn on it. `read` gives a slim result's image."""
        if not (result.prediction and result.size):
            return
        figures = result.prediction.figures(result.findings(self._job.selection))
        image = result.sample.image if result.sample else None
        if read:
            image = read(result)
        assert image is not None
        self._write(result.source, _annotated_ending(result.source), annotate(image, figures))

    def save(self) -> None:
        if self._failure:
            raise self._failure
        self._files.commit()

    def close(self) -> None:
        self._files.close()

    def check(self, sources: Sequence[Source], ending: Callable[[Source], str]) -> None:
        """Refuse now if one of the images of these inputs would replace a file that must stay."""
        if not self._job.overwrite:
            paths = possible_files(sources, lambda source: self._take_name(source, ending(source)))
            refuse(map(IMAGE_FILE.objection, paths))

    def _write(self, source: Source, ending: str, image: Array | Image.Image) -> None:
        """Write one image. `save` reports any failure, so that the run's other exports go on."""
        path = self._take_name(source, ending)
        if source.kind == "live":
            save_image(path, self._job.overwrite, image=image, history=History.LIVE)
        elif not self._failure:
            try:
                with self._files.writing(path, IMAGE_FILE) as draft:
                    _encode(image, draft)
            except OutputError as error:
                self._failure = error
                self._files.close()

    def _take_name(self, source: Source, ending: str) -> Path:
        """Reserve a path for an input's image, with a number added if the name is taken."""
        mirrored = self.path / self._job.relative_path(source)
        path = mirrored.with_name(mirrored.stem + ending)
        number = 1
        # Names are compared without case, because some file systems ignore it.
        while str(path).casefold() in self._taken or path in self._job.originals:
            number += 1
            path = mirrored.with_name(f"{mirrored.stem}-{number}{ending}")
        self._taken.add(str(path).casefold())
        return path


def check_output_images(folder: Path, job: Job, sources: Sequence[Source]) -> None:
    """Refuse before the run what would fail for the images that `ImageFolder.add` writes."""
    parts = predicted_parts(job.model)
    keys = [key for kind, key in _OUTPUT_KEYS.items() if any(issubclass(p, kind) for p in parts)]
    if not keys:
        raise InputError(unsuited("--pictures", list(_OUTPUT_KEYS), job.model))
    check_folder(folder, folder)
    ImageFolder(folder, job).check(sources, lambda source: f".{keys[0]}.png")


def _annotated_ending(source: Source) -> str:
    is_lossless = source.path.suffix.lower() in _LOSSLESS
    return ".annotated.png" if is_lossless else ".annotated.jpg"


def _check_annotated(folder: Path, job: Job, sources: Sequence[Source]) -> None:
    ImageFolder(folder, job).check(sources, _annotated_ending)


def _annotate(folder: Path, job: Job, results: Sequence[Result], progress: Progress) -> list[str]:
    """Write the annotated images. If an input cannot be read again, the rest are still saved."""
    unread = []
    with closing(ImageFolder(folder, job)) as images, closing(Rereader(job)) as inputs:
        for result in with_progress(results, folder, progress):
            try:
                images.annotate(result, inputs.read)
            except InputError as error:
                unread.append(str(error))
        images.save()
    if unread:
        missing = counted(len(unread), "image")
        raise InputError(f"{folder} lacks {missing} that could not be read again. {unread[0]}")
    return []


class Rereader:
    """Reads the images of results again, and keeps a video open from one frame to the next."""

    def __init__(self, job: Job) -> None:
        self._white_level = job.model.preprocessing.white_level
        self._video: Video | None = None

    def read(self, result: Result) -> Array:
        source = result.source
        is_frame = source.kind == "video"
        image = self._frame(source) if is_frame else read_image(source.path, self._white_level)
        if image is None or image.shape[1::-1] != result.size:
            raise InputError(f"{source.name} has changed since it was run.")
        return image

    def close(self) -> None:
        if self._video:
            self._video.close()
        self._video = None

    def _frame(self, source: Source) -> Array | None:
        if not self._video or self._video.path != source.path:
            self.close()
            self._video = Video(source.path)
        return self._video.read(source.number or 0)


ANNOTATED = Export("Annotating", None, _annotate, (Part,), _check_annotated)
