"""The parts that a prediction is made of. A new kind of answer is one more `Part`."""

from engine.vision.parts.base import Box, Finding, Part, Record, Selection
from engine.vision.parts.boxes import Boxes
from engine.vision.parts.classes import Classes
from engine.vision.parts.picture import Picture

__all__ = ["Box", "Boxes", "Classes", "Finding", "Part", "Picture", "Record", "Selection"]
