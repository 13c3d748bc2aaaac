"""Save results. An export is written whole or not at all, under `engine.overwriting`'s rule."""

from engine.vision.exports.archive import TensorArchive, save_tensor
from engine.vision.exports.base import Export, Job
from engine.vision.exports.coco import COCO
from engine.vision.exports.crops import CROPS
from engine.vision.exports.documents import RESULTS
from engine.vision.exports.images import ANNOTATED, ImageFolder, save_image
from engine.vision.exports.mot import MOT
from engine.vision.exports.yolo import YOLO_LABELS

__all__ = [
    "ANNOTATED",
    "COCO",
    "CROPS",
    "MOT",
    "RESULTS",
    "YOLO_LABELS",
    "Export",
    "ImageFolder",
    "Job",
    "TensorArchive",
    "save_image",
    "save_tensor",
]  # fmt: skip
