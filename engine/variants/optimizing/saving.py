"""Save a search's winner in a folder that holds all it needs, so that the folder can be moved."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from engine.errors import ModelError
from engine.examples import EXAMPLES
from engine.formats.definition.saving import DEFINITION_FILE, save_definition
from engine.formats.definition.values import resolve
from engine.formats.onnx import ONNX_EXPORT
from engine.model import Model
from engine.overwriting import FileKind, Originals, OutputFiles, check_folder
from engine.reports.writing import REPORT
from engine.stamps import without_stamp
from engine.variants.optimizing.report import fill_report
from engine.variants.optimizing.result import Optimization
from engine.variants.variant import files_stamp

DEFINITION_NAME = "best.toml"
INT8_NAME = "best.onnx"
REPORT_NAME = "report.html"
_COPY = FileKind("copy", "a copy of a model's file", (), is_copy=True)


def check_result_folder(folder: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse before a search a folder that its result could not be saved in."""
    check_folder(folder, folder)
    originals = Originals(inputs)
    for name, kind in _own_files():
        originals.protect(folder / name)
        kind.check(folder / name, overwrite, make_folder=True)


def save_result(result: Optimization, folder: Path | str, overwrite: bool = False) -> list[Path]:
    """Write `report.html` and, if there is a winner, `best.toml` with the files that it names.

    Either all files are written or none is. The written paths are returned.
    """
    folder = Path(folder)
    original = result.original.load()
    check_result_folder(folder, [*original.files.paths, *result.images.files], overwrite)
    written = []
    with closing(OutputFiles(overwrite)) as files:
        if result.best:
            model = replace(result.best.load(), name=original.name)
            variant = result.best.measurement.variant
            record = result.best.measurement.search
            assert variant and record
            if files_stamp(model.files.paths) != variant.stamp:
                raise ModelError(f"The files of {model.name} have changed since it was measured.")
            names = _Names()
            if record.float_layers is None:
                files.remove(folder / INT8_NAME, ONNX_EXPORT)  # An earlier winner may have left it.
            else:
                names.copies[Path(variant.source).resolve()] = INT8_NAME
            with files.writing(folder / DEFINITION_NAME, DEFINITION_FILE) as draft:
                draft.write_text(_definition(model, names), encoding="utf-8")
            written.append(folder / DEFINITION_NAME)
            for source, name in names.copies.items():
                target = folder / name
                if not (os.path.exists(target) and target.samefile(source)):
                    with files.writing(
                        target, ONNX_EXPORT if name == INT8_NAME else _COPY
                    ) as draft:
                        shutil.copyfile(source, draft)
                    written.append(target)
        with files.writing(folder / REPORT_NAME, REPORT) as draft:
            fill_report(result, draft)
        files.commit()
    return [*written, folder / REPORT_NAME]


def _own_files() -> list[tuple[str, FileKind]]:
    return [(DEFINITION_NAME, DEFINITION_FILE), (INT8_NAME, ONNX_EXPORT), (REPORT_NAME, REPORT)]


class _Names:
    """Gives each file that must be copied into a folder a name of its own there."""

    def __init__(self) -> None:
        self.copies: dict[Path, str] = {}

    def name_for(self, source: Path) -> str:
        real = source.resolve()
        if real not in self.copies:
            taken = {*self.copies.values(), *(name for name, _ in _own_files())}
            numbered = (f"{source.stem}-{number}{source.suffix}" for number in count(2))
            is_free = source.name not in taken
            self.copies[real] = (
                source.name if is_free else next(n for n in numbered if n not in taken)
            )
        return self.copies[real]

    def add_companion(self, file: Path, network: Path) -> None:
        """Add a file that a network's file finds by its own relative path."""
        if file.resolve() in self.copies:
            return
        folder = network.parent
        is_below = file.is_relative_to(folder) and ".." not in file.parts
        self.copies[file.resolve()] = file.relative_to(folder).as_posix() if is_below else file.name


def _definition(model: Model, names: _Names) -> str:
    """Return the model's definition, with every file named as it will be in the folder."""
    import tomlkit

    with TemporaryDirectory(prefix="layerscope-") as temporary:
        path = Path(temporary, "inner", DEFINITION_NAME)
        path.parent.mkdir()
        save_definition(model, path)
        document = tomlkit.parse(without_stamp(path.read_text(encoding="utf-8")))
        for table, key in _file_keys(document):
            file = resolve(table[key], path.parent)
            if table[key] not in EXAMPLES and file.is_file():
                table[key] = names.name_for(file)
    network = model.files.network
    if network and network.resolve() in names.copies:
        for file in model.files.weights:
            names.add_companion(file, network)
    return tomlkit.dumps(document)


def _file_keys(document: Any) -> Iterator[tuple[Any, str]]:
    """Yield each table and key of a definition whose value may name a file."""
    places = [(document, "network"), (document, "weights"), (document["output"], "labels")]
    for layer in document.get("layers", ()):
        places += [(layer, "source"), (layer, "binary")]
    for table, key in places:
        if isinstance(table.get(key), str):
            yield table, key
