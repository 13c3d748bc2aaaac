"""Work out which model the user means by a file, a folder, a weight file or a name."""

import os
from pathlib import Path
from typing import NamedTuple

from engine.errors import ModelError
from engine.examples import EXAMPLES, match_example
from engine.formats.bundles import bundle_of
from engine.formats.discovery import beside
from engine.formats.huggingface.fetching import fetch, how_to_export, is_hub_name
from engine.formats.identify import require_genuine
from engine.formats.registry import DEFINITION, format_for_weights, owner_of_side_file
from engine.formats.weights.flat import known_mistake
from engine.formats.weights.slots import Slots
from engine.progress import Progress
from engine.wording import suggest


class Located(NamedTuple):
    """A model's file, with the weight file that led to it, and notes on how it was found."""

    model: Path
    """For a built-in example, this is the example's name as a path."""
    weights: Path | None = None
    notes: tuple[str, ...] = ()


def locate(path: Path, progress: Progress) -> Located:
    """Return the model that a path stands for. A model on the Hugging Face Hub is downloaded."""
    if is_hub_name(path):
        return Located(fetch(path.as_posix(), progress))
    if str(path) in EXAMPLES or bundle_of(path):
        return Located(path)
    if not path.suffix and not os.path.exists(path):
        hint = suggest(str(path), EXAMPLES) or f" The examples: {', '.join(EXAMPLES)}."
        raise ModelError(f"'{path}' is neither a file nor an example.{hint}")
    require_genuine(path)
    if path.is_dir():
        return Located(_only_model_in(path))
    owner = owner_of_side_file(path)
    if owner:
        return Located(owner)
    return _model_for_weights(path.absolute()) if format_for_weights(path) else Located(path)


def _only_model_in(folder: Path) -> Path:
    models = beside.models_in(folder)
    if not models and (folder / "config.json").is_file():
        raise ModelError(how_to_export(str(folder)))
    if len(models) != 1:
        raise ModelError(f"The folder {folder} holds {len(models)} models. Name one file.")
    return models[0]


def _model_for_weights(file: Path) -> Located:
    """Return the model beside a weight file, or else the example whose weights have its size."""
    model = beside.find_model(file)
    if model:
        return Located(model, file)
    example = match_example(file)
    if example:
        note = f"{file.name} is taken for {example.name}, as it has that size."
        return Located(Path(example.name), file, (note,))

    model_format = format_for_weights(file) or DEFINITION
    if model_format.read:
        missing = f"its {model_format.suffix}"
    else:
        missing = f"a definition ({model_format.suffix}) of its layers"
    message = f"{file.name} holds weights alone. Open it together with {missing}."
    if file.suffix.lower() == ".bin":
        _refuse_if_miswritten(file)
        sizes = ", ".join(
            f"{each.name} needs {4 * each.bin_floats:,}"
            for each in EXAMPLES.values()
            if each.bin_floats
        )
        message += f" Its {file.stat().st_size:,} bytes fit no example: {sizes}."
    raise ModelError(message)


def _refuse_if_miswritten(file: Path) -> None:
    """Refuse a `.bin` file that would be an example's weights but for a common mistake."""
    from engine.formats.definition import build_model, read_definition

    size = file.stat().st_size
    for example in EXAMPLES.values():
        if not example.bin_floats:
            continue
        slots = Slots(hollow=True)
        build_model(read_definition(example.definition), example.folder, None, slots)
        mistake = known_mistake(size, slots)
        if mistake:
            raise ModelError(
                f"{file.name} has {size:,} bytes, and is probably meant for {example.name}, which "
                f"needs {4 * example.bin_floats:,}. {mistake}"
            )
