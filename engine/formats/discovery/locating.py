"""Work out which model a path means: itself, the one in a folder, or the owner of weights."""

import os
from pathlib import Path
from typing import NamedTuple

from engine.errors import ModelError
from engine.examples import EXAMPLES, match_example
from engine.formats.discovery import beside
from engine.formats.huggingface.fetching import fetch, how_to_export, is_hub_name
from engine.formats.identify import require_genuine
from engine.formats.registry import DEFINITION, format_for_weights, owner_of_side_file
from engine.formats.weights.flat import known_mistake
from engine.formats.weights.slots import Slots
from engine.progress import Progress
from engine.wording import suggest


class Located(NamedTuple):
    model: Path
    """An example is `Path(name)`."""
    weights: Path | None = None
    notes: tuple[str, ...] = ()


def locate(path: Path, progress: Progress) -> Located:
    if is_hub_name(path):
        return Located(fetch(path.as_posix(), progress))
    if str(path) in EXAMPLES:
        return Located(path)
    if not path.suffix and not os.path.exists(path):
        hint = suggest(str(path), EXAMPLES) or f" The examples: {', '.join(EXAMPLES)}."
        raise ModelError(f"'{path}' is neither a file nor an example.{hint}")
    require_genuine(path)
    if path.is_dir():
        if not (models := beside.models_in(path)) and (path / "config.json").is_file():
            raise ModelError(how_to_export(str(path)))
        if len(models) != 1:
            raise ModelError(f"The folder {path} holds {len(models)} models. Name one file.")
        return Located(models[0])
    if owner := owner_of_side_file(path):
        return Located(owner)
    return _owner(path.absolute()) if format_for_weights(path) else Located(path)


def _owner(file: Path) -> Located:
    if model := beside.find_model(file):
        return Located(model, file)
    if example := match_example(file):
        note = f"{file.name} is taken for {example.name}, as it has that size."
        return Located(Path(example.name), file, (note,))
    wanted = format_for_weights(file) or DEFINITION
    owner = (
        f"its {wanted.suffix}" if wanted.read else f"a definition ({wanted.suffix}) of its layers"
    )
    message = f"{file.name} holds weights alone. Open it together with {owner}."
    if file.suffix.lower() == ".bin":
        _refuse_if_miswritten(file)
        sizes = (f"{e.name} needs {4 * e.bin_floats:,}" for e in EXAMPLES.values() if e.bin_floats)
        message += f" Its {file.stat().st_size:,} bytes fit no example: {', '.join(sizes)}."
    raise ModelError(message)


def _refuse_if_miswritten(file: Path) -> None:
    """Name the cause if a flat .bin would be an example's weights but for a common mistake."""
    from engine.formats.definition import build_model, read_definition

    size = file.stat().st_size
    for example in EXAMPLES.values():
        if not example.bin_floats:
            continue
        slots = Slots(hollow=True)
        build_model(read_definition(example.definition), example.folder, None, slots)
        if mistake := known_mistake(size, slots):
            raise ModelError(
                f"{file.name} has {size:,} bytes, and is probably meant for {example.name}, which "
                f"needs {4 * example.bin_floats:,}. {mistake}"
            )
