"""Check the shapes that a reader infers against the shapes that its file states.

A difference means that the reader gave a layer another meaning than the file's author did.
"""

from collections.abc import Callable, Iterable, Mapping

from engine.errors import ModelError
from engine.graph.ops import Shape, show

PartialShape = tuple[int | None, ...]
"""A shape with None for each dynamic size."""


def fits(shape: Shape, stated: PartialShape) -> bool:
    """Return whether a shape agrees with a stated one. Old converters state a scalar as 1."""
    if len(shape) != len(stated):
        return shape + stated in ((1,), (None,))
    return all(size in (None, length) for length, size in zip(shape, stated, strict=True))


class StatedShapes:
    """The shapes that a file states for its tensors.

    People change a model's input size and leave the other shapes as they were, and runtimes
    tolerate that. So a stated shape is stale, and is not checked, if one before it is.
    """

    def __init__(self, shapes: Mapping[str, PartialShape]) -> None:
        self.shapes = shapes
        self._stale: set[str] = set()

    def add_input(self, name: str, shape: Shape) -> None:
        """Record the shape that one of the model's inputs is given."""
        if name in self.shapes and not fits(shape, self.shapes[name]):
            self._stale.add(name)

    def check(
        self,
        inputs: Iterable[str],
        outputs: Mapping[str, Shape],
        is_stale: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """Refuse a layer if the shape of one of its outputs is not the stated one.

        `is_stale` is asked about such an output, for formats that have a second opinion.
        """
        if self._stale.intersection(inputs):
            self._stale.update(outputs)
            return
        for name, shape in outputs.items():
            if name not in self.shapes or fits(shape, self.shapes[name]):
                continue
            if not is_stale(name):
                raise ModelError(
                    f"its inputs and attributes give an output of {show(shape)}, but the file "
                    f"states {show(self.shapes[name])}"
                )
            self._stale.add(name)
