"""The tensors of many runs in one `.npz` or `.npy` file."""

import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from engine.errors import OutputError
from engine.graph.ops import Array, Shape, show
from engine.model import Model
from engine.overwriting import FileKind, marked
from engine.vision.results import Result

_HEADER_BYTES = 320
"""Of a `.npy` file of ours, by which it is known. NumPy pads its own to 128."""
_COMMENT = b"Layerscope outputs"


def _is_ours(path: Path) -> object:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment.startswith(_COMMENT)
    return marked(rb"\x93NUMPY\x01\x00\x36\x01")(path)


ARCHIVE = FileKind("a file of tensors", (".npz",), _is_ours)
TENSOR = FileKind("a file of tensors", (".npz", ".npy"), _is_ours)


def save_tensor(path: Path, overwrite: bool = False, *, array: Array) -> None:
    with TENSOR.writing(path, overwrite) as draft, draft.open("wb") as file:
        file.write(_header(array.shape) + array.astype("<f4").tobytes())


def _header(shape: Shape) -> bytes:
    text = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).ljust(_HEADER_BYTES - 11)
    return b"\x93NUMPY\x01\x00" + (_HEADER_BYTES - 10).to_bytes(2, "little") + f"{text}\n".encode()


@dataclass
class _Spool:
    file: IO[bytes]
    shape: Shape

    def copy_as_npy(self, target: IO[bytes]) -> None:
        target.write(_header(self.shape))
        self.file.seek(0)
        shutil.copyfileobj(self.file, target)


class TensorArchive:
    """Joins tensors of one name along their first axis, on disk, as they may not fit in memory.

    A `.npz` file gets the outputs and the kept layers; a `.npy` file the one layer, or else output.
    An input that failed gets rows of NaN. Where the number of rows varies, `NAME.input` holds each
    row's input. Outputs of random weights come with `timing_only`.
    """

    def __init__(self, path: Path, model: Model, overwrite: bool = False) -> None:
        self.path, self._overwrite, self._random = path, overwrite, model.timing_only
        self._is_single = path.suffix.lower() == ".npy"
        self._varying = {name for name, shape in model.graph.results.items() if None in shape[:1]}
        self._spools: dict[str, _Spool] = {}
        self._usual: dict[str, Shape] = {}
        self._count = 0
        self._problem: str | None = None

    def add(self, result: Result) -> None:
        """A failure is kept for `save`, so that it does not cost the other results."""
        if self._is_single:
            tensors = result.layers or result.outputs
        else:
            tensors = {**result.outputs, **result.layers}
        try:
            if tensors and not self._spools:
                self._usual = {n: t.shape for n, t in tensors.items() if n not in self._varying}
                for _ in range(self._count):
                    self._append_all({})
            self._append_all(tensors)
        except OSError as error:
            self._problem = error.strerror
        self._count += 1

    def save(self) -> None:
        if self._problem or not self._spools:
            raise OutputError(f"Cannot write {self.path}: {self._problem or 'no input ran'}.")
        with TENSOR.writing(self.path, self._overwrite) as draft, draft.open("wb") as file:
            if self._is_single:
                next(iter(self._spools.values())).copy_as_npy(file)
                return
            with zipfile.ZipFile(file, "w") as archive:
                archive.comment = _COMMENT
                if self._random:
                    with archive.open("timing_only.npy", "w") as member:
                        np.save(member, np.True_)
                for name, spool in self._spools.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        spool.copy_as_npy(member)

    def close(self) -> None:
        for spool in self._spools.values():
            with suppress(OSError):
                spool.file.close()

    def _append_all(self, tensors: Mapping[str, Array]) -> None:
        for name, tensor in (
            tensors or {n: np.full(s, np.nan) for n, s in self._usual.items()}
        ).items():
            self._append(name, tensor)
            if name in self._varying and self._is_single and self._count:
                self._problem = f"the rows of '{name}' vary in number, so several inputs need .npz"
            elif name in self._varying and not self._is_single:
                self._append(f"{name}.input", np.full(len(tensor), self._count))

    def _append(self, name: str, tensor: Array) -> None:
        if self._problem:
            return
        spool = self._spools.get(name)
        if not spool:
            file = tempfile.TemporaryFile(dir=self.path.resolve().parent)  # noqa: SIM115
            spool = self._spools[name] = _Spool(file, tensor.shape)
        elif spool.shape[1:] == tensor.shape[1:]:
            rows = sum(shape[0] if shape else 1 for shape in (spool.shape, tensor.shape))
            spool.shape = (rows, *spool.shape[1:])
        else:
            shapes = f"{show(spool.shape)} and {show(tensor.shape)}"
            self._problem = f"'{name}' came as {shapes}, which cannot be joined; run them singly"
        spool.file.write(tensor.astype("<f4", copy=False).tobytes())
