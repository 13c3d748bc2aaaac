"""Save detections in the JSON format that COCO's evaluation tools read."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from engine.model import Model
from engine.overwriting import FileKind
from engine.progress import Progress
from engine.vision import known_labels
from engine.vision.exports.base import Export, Job, history_of, with_progress, write_list
from engine.vision.heads import class_count
from engine.vision.inputs.sources import Source
from engine.vision.parts import Boxes, Record
from engine.vision.parts.base import EVALUATION
from engine.vision.results import Result
from engine.wording import counted

_FILE = FileKind("coco-results", "a list of COCO results", (".json",))
_COUNTS_BY_COCO_ID = (91, 92)
"""A model with this many classes has one for each COCO id from 0, and perhaps "no object"."""


def _write(path: Path, job: Job, results: Sequence[Result], progress: Progress) -> list[str]:
    categories, numbering_note = category_ids(job.model)
    image_ids, id_notes = _image_ids(job, [result.source for result in results])

    def entries() -> Iterator[Record]:
        for image_id, result in zip(image_ids, with_progress(results, path, progress), strict=True):
            source = result.source
            whole_file = Source(source.path, origin=source.origin)
            location: Record = {"file_name": job.relative_path(whole_file).as_posix()}
            if source.kind == "video":
                location["frame"] = source.number
            for detection in result.record(job.selection).get("detections", ()):
                yield {"image_id": image_id, **_annotation(detection, categories), **location}

    with _FILE.writing(path, job.overwrite, history=history_of(results)) as draft:
        write_list(draft, entries())
    return [f"It holds boxes above {job.selection.threshold:g}. {numbering_note}", *id_notes]


def _annotation(detection: Record, categories: Sequence[int]) -> Record:
    """Convert a detection from Layerscope's JSON to COCO's. An oriented box becomes a polygon."""
    index = detection["index"]
    left, top, right, bottom = detection["box"]
    annotation = {
        "category_id": categories[index] if index < len(categories) else index + 1,
        "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
        "score": detection["score"],
    }
    if "corners" in detection:
        annotation["segmentation"] = [list(chain.from_iterable(detection["corners"]))]
    elif detection.get("mask"):
        annotation["segmentation"] = detection["mask"]
    if detection.get("keypoints"):
        annotation["keypoints"] = list(chain.from_iterable(detection["keypoints"]))
    return annotation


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
    if count in _COUNTS_BY_COCO_ID and (not labels or named[1] == 1):  # COCO's id 1 is "person".
        return range(count), "Its categories are the classes' numbers, which are COCO's ids."
    return (), "Its categories count from 1."


def _image_ids(job: Job, sources: Sequence[Source]) -> tuple[list[int | str], list[str]]:
    """Return each image's id, and a note if some ids are text.

    The id is the number that ends the file's name, as in COCO, or else the name. Images that would
    share an id get their paths instead.
    """

    def preferred_id(source: Source) -> int | str:
        number = re.fullmatch(r"(?:.*_)?([0-9]+)", source.path.stem)
        if number and source.number is None:
            return int(number[1])
        return job.relative_path(source).stem

    uses = Counter(map(preferred_id, {*job.sources, *sources}))
    ids = []
    for source in sources:
        image_id = preferred_id(source)
        ids.append(image_id if uses[image_id] == 1 else job.relative_path(source).as_posix())
    texts = [image_id for image_id in ids if isinstance(image_id, str)]
    if not texts:
        return ids, []
    images = counted(len(texts), "image")
    return ids, [f"{images} had no number of their own, so image_id is text, such as '{texts[0]}'."]


COCO = Export("A COCO results file", _FILE, _write, (Boxes,), selection=EVALUATION)
