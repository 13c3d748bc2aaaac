"""Several problems, told in one error."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from engine.errors import ModelError
from engine.graph.listing import Listing

MOST_SHOWN = 30


class Refusal(ModelError):
    """Everything that keeps a model from loading, as sentences.

    `classes` holds the counts that the file declares, so that labels can be checked all the same.
    `listing` has the layers, with those marked that cannot run.
    """

    def __init__(
        self, problems: Sequence[str], classes: Sequence[int] = (), listing: Listing = ()
    ) -> None:
        self.listing = listing
        self.problems, self.classes = tuple(dict.fromkeys(problems)), tuple(classes)
        count = len(self.problems)
        lines = [f"The model has {count} problems:", *self.problems[:MOST_SHOWN]]
        if count > MOST_SHOWN:
            lines.append(f"And {count - MOST_SHOWN} more.")
        super().__init__(self.problems[0] if count == 1 else "\n- ".join(lines))


def refuse(problems: Sequence[str]) -> None:
    if problems:
        raise Refusal(problems)


@contextmanager
def collecting(problems: list[str]) -> Iterator[None]:
    """Add what the block refuses to `problems`, so that the next check can run too."""
    try:
        yield
    except ModelError as error:
        problems.extend(getattr(error, "problems", [str(error)]))
