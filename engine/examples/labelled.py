"""The labelled set that comes with `shapes`. It is generated in the cache at its first use."""

import os
from contextlib import closing
from pathlib import Path

from engine.progress import Progress, silent
from engine.storage import Transaction, cache_folder, output_errors

EXAMPLE_SET = "shapes-val"
"""The name by which the user asks for the set."""
EXAMPLE_SET_IMAGES = 160


def dataset_path(given: str | os.PathLike[str], progress: Progress = silent) -> Path:
    """Return the path of the data set that the user has named. A file of that name comes first."""
    if os.fspath(given) != EXAMPLE_SET or os.path.lexists(given):
        return Path(given)
    folder = cache_folder() / "datasets" / EXAMPLE_SET
    image_count = len(list(folder.glob("images/[0-9]*.jpg")))
    if image_count != EXAMPLE_SET_IMAGES or not (folder / f"{EXAMPLE_SET}.json").is_file():
        _generate(folder, progress)
    return folder


def _generate(folder: Path, progress: Progress) -> None:
    from engine.examples.shapes.validation import draw_files

    with closing(Transaction()) as transaction, output_errors(folder):
        for number, (name, data) in enumerate(draw_files(EXAMPLE_SET, EXAMPLE_SET_IMAGES)):
            progress("Drawing the labelled images", number / EXAMPLE_SET_IMAGES)
            transaction.draft(folder / name, make_folder=True).write_bytes(data)
        transaction.commit()
