"""The list of results that COCO's evaluation reads."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from engine.model import Model
from engine.overwriting import FileKind, marked
from engine.progress import Progress
from engine.vision import known_labels
from engine.vision.exports.base import Export, Job, watched, write_list
from engine.vision.heads import class_count
from engine.vision.parts import Boxes, Record
from engine.vision.parts.base import EVALUATION
from engine.vision.results import Result
from engine.vision.sources import Source
from engine.wording import counted

_FILE = FileKind(
    "a list of COCO results",
    (".json",),
    marked(rb'\s*\[\s*(\]\s*$|\{(?=[^}]*"image_id")(?=.*"score"))'),
)


def _write(path: Path, job: Job, results: Sequence[Result], progress: Progress) -> list[str]:
    categories, numbering = category_ids(job.model)
    ids, renamed = _image_ids(job, [result.source for result in results])

    def entries() -> Iterator[Record]:
        for image_id, result in zip(ids, watched(results, path, progress), strict=True):
            source = result.source
            about: Record = {
                "file_name": job.place(Source(source.path, origin=source.origin)).as_posix()
            }
            about |= {"frame": source.number} if source.kind == "video" else {}
            for found in result.record(job.selection).get("detections", ()):
                index, (left, top, right, bottom) = found["index"], found["box"]
                yield (
                    {
                        "image_id": image_id,
                        "category_id": categories[index] if index < len(categories) else index + 1,
                        "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
                        "score": found["score"],
                    }
                    | _shapes(found)
                    | about
                )

    with _FILE.writing(path, job.overwrite) as draft:
        write_list(draft, entries())
    return [f"It holds boxes above {job.selection.threshold:g}. {numbering}", *renamed]


def _shapes(found: Record) -> Record:
    """A turned box is a polygon, as COCO has no field for it."""
    shapes = {"segmentation": found.get("mask")}
    if "corners" in found:
        shapes["segmentation"] = [[*chain(*found["corners"])]]
    shapes["keypoints"] = [*chain(*found.get("keypoints", ()))]
    return {key: value for key, value in shapes.items() if value}


def category_ids(model: Model) -> tuple[Sequence[int], str]:
    """The id of each class, and a sentence that says which numbering that is."""
    labels = model.head.labels
    count = class_count(model) or len(labels)
    named = [known_labels.coco_id(label) for label in labels]
    if count == len(known_labels.COCO_IDS) and labels and all(named):
        return [n for n in named if n], "Its categories have COCO's ids, matched by name."
    if count == len(known_labels.COCO_IDS) or not count:
        return (
            known_labels.COCO_IDS,
            "Its categories are taken for COCO's 80, with their ids from 1 to 90.",
        )
    if count in (91, 92) and (not labels or named[1] == 1):
        return range(count), "Its categories are the classes' numbers, which are COCO's ids."
    return (), "Its categories count from 1."


def _image_ids(job: Job, sources: Sequence[Source]) -> tuple[list[int | str], list[str]]:
    """The number that ends a file's name, as in COCO; else the name. Twins get their paths."""

    def own(source: Source) -> int | str:
        number = re.fullmatch(r"(?:.*_)?([0-9]+)", source.path.stem)
        is_whole = source.number is None
        return int(number[1]) if number and is_whole else job.place(source).stem

    ids = [own(source) for source in sources]
    uses = Counter(map(own, {*job.sources, *sources}))
    ids = [
        i if uses[i] == 1 else job.place(s).as_posix() for i, s in zip(ids, sources, strict=True)
    ]
    texts = [each for each in ids if isinstance(each, str)]
    note = (
        f"{counted(len(texts), 'picture')} had no number of their own, so image_id is "
        "text, such as "
    )
    return ids, [f"{note}'{texts[0]}'."] if texts else []


COCO = Export("A COCO results file", _FILE, _write, (Boxes,), selection=EVALUATION)
