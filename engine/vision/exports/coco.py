"""The list of results that COCO's evaluation reads."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from engine.model import Model
from engine.overwriting import FileKind
from engine.progress import Progress
from engine.vision import known_labels
from engine.vision.exports.base import Export, Job, history_of, watched, write_list
from engine.vision.heads import class_count
from engine.vision.inputs.sources import Source
from engine.vision.parts import Boxes, Record
from engine.vision.parts.base import EVALUATION
from engine.vision.results import Result
from engine.wording import counted

_FILE = FileKind("coco-results", "a list of COCO results", (".json",))


def _write(path: Path, job: Job, results: Sequence[Result], progress: Progress) -> list[str]:
    categories, numbering = category_ids(job.model)
    ids, renamed = _image_ids(job, [result.source for result in results])

    def entries() -> Iterator[Record]:
        for image_id, result in zip(ids, watched(results, path, progress), strict=True):
            source = result.source
            about: Record = {
                "file_name": job.place(Source(source.path, origin=source.origin)).as_posix()
            }
            if source.kind == "video":
                about["frame"] = source.number
            for found in result.record(job.selection).get("detections", ()):
                index = found["index"]
                left, top, right, bottom = found["box"]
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

    with _FILE.writing(path, job.overwrite, history=history_of(results)) as draft:
        write_list(draft, entries())
    return [f"It holds boxes above {job.selection.threshold:g}. {numbering}", *renamed]


def _shapes(found: Record) -> Record:
    """Return a detection's mask and keypoints. COCO stores an oriented box as a polygon."""
    shapes = {"segmentation": found.get("mask")}
    if "corners" in found:
        shapes["segmentation"] = [[*chain(*found["corners"])]]
    shapes["keypoints"] = [*chain(*found.get("keypoints", ()))]
    return {key: value for key, value in shapes.items() if value}


def category_ids(model: Model) -> tuple[Sequence[int], str]:
    """Return the id of each class, and a sentence that says which numbering that is."""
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
    """Return each image's id, and a note if some ids are text.

    The id is the number that ends the file's name, as in COCO, or else the name. Images that would
    share an id get their paths instead.
    """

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
        f"{counted(len(texts), 'image')} had no number of their own, so image_id is text, such as "
    )
    return ids, [f"{note}'{texts[0]}'."] if texts else []


COCO = Export("A COCO results file", _FILE, _write, (Boxes,), selection=EVALUATION)
