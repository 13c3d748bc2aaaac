"""Group the user's files for a model that takes several, such as a stereo pair.

A file that was given as NAME=FILE goes to the input of that name. The others fill the remaining
inputs in turn, or side by side if there is one folder or list for each of them.
"""

from collections.abc import Sequence
from dataclasses import replace

from engine.errors import InputError
from engine.model import Model
from engine.vision.inputs.sources import Source
from engine.vision.preprocessing.roles import inputs_needing_files
from engine.wording import counted, listed, suggest


def group_sources(model: Model, sources: Sequence[Source]) -> list[Source]:
    """Return one source for each run, with the files of the other inputs as its `companions`."""
    whole = [source for source in sources if source.fills_every_input]
    files = [source for source in sources if not source.fills_every_input]
    needed = inputs_needing_files(model)
    if not files or (len(needed) == 1 and not any(source.input for source in files)):
        return list(sources)

    by_input: dict[str, list[Source]] = {}
    for source in files:
        if source.input and source.input not in model.graph.inputs:
            names = model.graph.inputs
            hint = suggest(source.input, names) or f" Its inputs are {listed(names)}."
            raise InputError(f"{model.name} has no input '{source.input}'.{hint}")
        by_input.setdefault(source.input, []).append(source)
    unnamed = by_input.pop("", [])
    by_input |= _dealt(unnamed, [name for name in needed if name not in by_input], model)
    return [*whole, *_side_by_side({x: by_input[x] for x in model.graph.inputs if x in by_input})]


def how_to_give_files(model: Model) -> str:
    needed = inputs_needing_files(model)
    return (
        f"{model.name} takes {len(needed)} files for each run: {listed(needed)}. Give them in that "
        "order or as NAME=FILE, give one .npz with those names, or state the others in a "
        "definition's [inputs.NAME]."
    )


def _dealt(files: list[Source], inputs: list[str], model: Model) -> dict[str, list[Source]]:
    """Divide the files that name no input among the inputs that have none yet."""
    if files and not inputs:
        raise InputError(f"Every input has its files, so {files[0].name} is one too many.")
    origins = list(dict.fromkeys(source.origin for source in files))
    if len(origins) == len(inputs) and None not in origins:
        pairs = zip(inputs, origins, strict=True)
        return {name: [each for each in files if each.origin == origin] for name, origin in pairs}
    if inputs and (not files or len(files) % len(inputs)):
        raise InputError(how_to_give_files(model))
    return {name: files[index :: len(inputs)] for index, name in enumerate(inputs)}


def _side_by_side(by_input: dict[str, list[Source]]) -> list[Source]:
    """Pair the inputs' files in order. An input that has one file has it in every run."""
    count = max(map(len, by_input.values()))
    if any(len(files) not in (1, count) for files in by_input.values()):
        counts = [f"{name} has {counted(len(files), 'file')}" for name, files in by_input.items()]
        raise InputError(f"The inputs' files do not pair up: {listed(counts)}.")
    grouped = []
    for index in range(count):
        members = {name: files[index % len(files)] for name, files in by_input.items()}
        moving = [name for name, source in members.items() if source.kind in ("video", "live")]
        if len(moving) > 1:
            raise InputError(
                "Only one input may be a video or a stream. Give the others as images."
            )
        # A run is named after the input that changes from run to run.
        leader = moving[0] if moving else max(by_input, key=lambda name: len(by_input[name]))
        companions = tuple(
            replace(source, input=name) for name, source in members.items() if name != leader
        )
        grouped.append(replace(members[leader], input=leader, companions=companions))
    return grouped
