"""Hand results on. Every export is atomic, and none overwrites an input or the model."""

from engine.vision.exports.documents import export_coco, export_results
from engine.vision.exports.folders import export_annotated, export_yolo_labels

__all__ = ["export_annotated", "export_coco", "export_results", "export_yolo_labels"]
