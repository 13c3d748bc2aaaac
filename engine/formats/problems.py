"""Report several problems in one error."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from engine.errors import ModelError
from engine.graph.listing import Listing

MOST_SHOWN = 30


class Refusal(ModelError):
    """Everything that keeps a model from loading, as sentences.

    `classes` holds the class counts that the file declares, so that labels can still be checked.
    `listing` holds the model's layers, and marks those that cannot run.
    """

    def __init__(
        self, problems: Sequence[str], classes: Sequence[int] = (), listing: Listing = ()
    ) -> None:
        self.listing = listing
        self.problems = tuple(dict.fromkeys(problems))
        self.classes = tuple(classes)
        count = len(self.problems)
        lines = [f"The model has {count} problems:", *self.problems[:MOST_SHOWN]]
        if count > MOST_SHOWN:
            lines.append(f"And {count - MOST_SHOWN} more.")
        super().__init__(self.problems[0] if count == 1 else "\n- ".join(lines))


def refuse(problems: Sequence[str]) -> None:
    """Raise a `Refusal` if there are any problems."""
    if problems:
        raise Refusal(problems)


@contextmanager
def collecting(problems: list[str]) -> Iterator[None]:
    """Add what the block refuses to `problems`, so that the next check can run too."""
    try:
        yield
    except ModelError as error:
        problems.extend(getattr(error, "problems", [str(error)]))
