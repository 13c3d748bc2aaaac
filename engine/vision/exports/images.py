"""Save an image for each result: the input with its prediction drawn on it, or an output map."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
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
        self.job = job
        self._taken: set[str] = set()
        self._files = OutputFiles(job.overwrite)
        self._failure: OutputError | None = None

    def add(self, result: Result) -> None:
        """Add the images that a prediction holds, such as a mask or a depth map."""
        if result.prediction:
            for key, pixels in result.prediction.images().items():
                self.write_mirrored(result.source, f".{key}.png", pixels)

    def add_for(self, export: Export, result: Result) -> None:
        """Add the images that an export makes of a result which still has its input's image."""
        image = result.sample.image if result.sample else None
        if export.add_images and result.prediction and image is not None:
            export.add_images(self, result, image)

    def save(self) -> None:
        if self._failure:
            raise self._failure
        self._files.commit()

    def close(self) -> None:
        self._files.close()

    def check(self, sources: Sequence[Source], ending: Callable[[Source], str]) -> None:
        """Refuse now if one of the images of these inputs would replace a file that must stay."""
        if not self.job.overwrite:

            def target(source: Source) -> Path:
                return self._take_name(self._mirrored(source), ending(source))

            paths = possible_files(sources, target)
            refuse(map(IMAGE_FILE.objection, paths))

    def write(self, source: Source, name: Path, ending: str, image: Array | Image.Image) -> None:
        """Write one image as `name` + `ending` within the folder.

        `save` reports any failure, so that the run's other exports go on.
        """
        path = self._take_name(name, ending)
        if source.kind == "live":
            save_image(path, self.job.overwrite, image=image, history=History.LIVE)
        elif not self._failure:
            try:
                with self._files.writing(path, IMAGE_FILE) as draft:
                    _encode(image, draft)
            except OutputError as error:
                self._failure = error
                self._files.close()

    def write_mirrored(self, source: Source, ending: str, image: Array | Image.Image) -> None:
        """Write an image under its input's name and subfolders."""
        self.write(source, self._mirrored(source), ending, image)

    def remove_mirrored(self, source: Source, ending: str) -> None:
        """Have `save` remove an input's image from an earlier export, unless it must be kept."""
        self._files.remove(self._take_name(self._mirrored(source), ending), IMAGE_FILE)

    def _mirrored(self, source: Source) -> Path:
        path = self.job.relative_path(source)
        return path.with_name(path.stem)

    def _take_name(self, name: Path, ending: str) -> Path:
        """Reserve a path for an image, with a number added if the name is taken."""
        path = self.path / f"{name}{ending}"
        number = 1
        # Names are compared without case, because some file systems ignore it.
        while str(path).casefold() in self._taken or path in self.job.originals:
            number += 1
            path = self.path / f"{name}-{number}{ending}"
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


def image_suffix(source: Source) -> str:
    """Return the suffix for an image that is made from an input. It is lossless if that is."""
    return ".png" if source.path.suffix.lower() in _LOSSLESS else ".jpg"


def _annotated_ending(source: Source) -> str:
    return f".annotated{image_suffix(source)}"


def _add_annotated(folder: ImageFolder, result: Result, image: Array) -> None:
    """Add the input with its prediction drawn on it."""
    assert result.prediction
    figures = result.prediction.figures(result.findings(folder.job.selection))
    folder.write_mirrored(result.source, _annotated_ending(result.source), annotate(image, figures))


def _check_annotated(folder: Path, job: Job, sources: Sequence[Source]) -> None:
    ImageFolder(folder, job).check(sources, _annotated_ending)


def write_images(
    add: Callable[[ImageFolder, Result, Array], None],
    folder: Path,
    job: Job,
    results: Sequence[Result],
    progress: Progress,
) -> list[str]:
    """Write what `add` makes of each input. If one cannot be read again, the rest are saved."""
    unread = []
    with closing(ImageFolder(folder, job)) as images, closing(Rereader(job)) as inputs:
        for result in with_progress(results, folder, progress):
            try:
                if result.prediction and result.size:
                    add(images, result, inputs.read(result))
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


ANNOTATED = Export(
    "Annotating",
    None,
    partial(write_images, _add_annotated),
    (Part,),
    _check_annotated,
    add_images=_add_annotated,
)
