"""The parts that a prediction is made of, such as classes, boxes, masks and keypoints.

To support a new kind of result, add a subclass of `Part`.
"""

from engine.vision.parts.base import Box, Finding, Part, Record, Selection
from engine.vision.parts.boxes import Boxes
from engine.vision.parts.classes import Classes
from engine.vision.parts.depth import Depth
from engine.vision.parts.keypoints import Keypoints
from engine.vision.parts.landmarks import Landmarks
from engine.vision.parts.masks import Masks
from engine.vision.parts.oriented import OrientedBoxes
from engine.vision.parts.output_image import OutputImage
from engine.vision.parts.regions import Regions
from engine.vision.parts.text import Text
from engine.vision.parts.tracks import Tracks
from engine.vision.parts.vectors import Embedding, Values

__all__ = [
    "Box",
    "Boxes",
    "Classes",
    "Depth",
    "Embedding",
    "Finding",
    "Keypoints",
    "Landmarks",
    "Masks",
    "OrientedBoxes",
    "OutputImage",
    "Part",
    "Record",
    "Regions",
    "Selection",
    "Text",
    "Tracks",
    "Values",
]
