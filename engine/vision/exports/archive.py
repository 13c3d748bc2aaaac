"""Save the output tensors of many runs in one `.npz` or `.npy` file."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from engine.errors import NothingToSave, OutputError
from engine.graph.ops import Array, Shape, show
from engine.model import Model
from engine.overwriting import FileKind
from engine.stamps import History
from engine.vision.exports.base import history_of
from engine.vision.results import Result

_MAGIC = b"\x93NUMPY\x01\x00"
_HEADER_BYTES = 320
"""The length of our `.npy` headers. NumPy pads its own to 128 bytes, so ours can be told apart."""
_PREAMBLE = _MAGIC + (_HEADER_BYTES - len(_MAGIC) - 2).to_bytes(2, "little")

ARCHIVE = FileKind("tensors", "a file of tensors", (".npz",))
TENSOR = FileKind("tensors", "a file of tensors", (".npz", ".npy"), signature=re.escape(_PREAMBLE))


def save_tensor(
    path: Path, overwrite: bool = False, *, array: Array, history: History = History.REPEATABLE
) -> None:
    """Write one tensor as a `.npy` file of float32."""
    with TENSOR.writing(path, overwrite, history=history) as draft:
        draft.write_bytes(_header(array.shape) + array.astype("<f4").tobytes())


def _header(shape: Shape) -> bytes:
    description = repr({"descr": "<f4", "fortran_order": False, "shape": shape})
    return (_PREAMBLE + description.encode()).ljust(_HEADER_BYTES - 1) + b"\n"


@dataclass
class _Spool:
    """A temporary file with the values of one tensor so far, and the shape that they have."""

    file: IO[bytes]
    shape: Shape

    def copy_as_npy(self, target: IO[bytes]) -> None:
        target.write(_header(self.shape))
        self.file.seek(0)
        shutil.copyfileobj(self.file, target)


class TensorArchive:
    """Joins tensors of one name along their first axis, on disk, as they may not fit in memory.

    A `.npz` file gets the outputs and the kept layers. A `.npy` file gets the one kept layer, or
    else the one output. An input that failed gets rows of NaN. Where the number of rows varies,
    `NAME.input` holds each row's input. Outputs of random weights come with `timing_only`.
    """

    def __init__(self, path: Path, model: Model, overwrite: bool = False) -> None:
        self.path = path
        self._overwrite = overwrite
        self._timing_only = model.timing_only
        self._history = History.FAILED
        self._is_single = path.suffix.lower() == ".npy"
        self._varying = {name for name, shape in model.graph.results.items() if None in shape[:1]}
        """The outputs whose number of rows varies from input to input."""
        self._spools: dict[str, _Spool] = {}
        self._fixed_shapes: dict[str, Shape] = {}
        self._input_count = 0
        self._problem: str | None = None

    def add(self, result: Result) -> None:
        """Append a result's tensors. `save` reports any failure, so that the run can go on."""
        self._history = history_of([result], self._history)
        if self._is_single:
            tensors = result.layers or result.outputs
        else:
            tensors = {**result.outputs, **result.layers}
        try:
            if tensors and not self._spools:
                # The shapes are known now, so the inputs that failed earlier can get their rows.
                self._fixed_shapes = {
                    name: tensor.shape
                    for name, tensor in tensors.items()
                    if name not in self._varying
                }
                for _ in range(self._input_count):
                    self._append_all({})
            self._append_all(tensors)
        except OSError as error:
            self._problem = error.strerror
        self._input_count += 1

    def save(self) -> None:
        if self._problem:
            raise OutputError(f"Cannot write {self.path}: {self._problem}.")
        if not self._spools:
            raise NothingToSave(f"{self.path} was not written, because no input ran.")
        with (
            TENSOR.writing(self.path, self._overwrite, history=self._history) as draft,
            draft.open("wb") as file,
        ):
            if self._is_single:
                next(iter(self._spools.values())).copy_as_npy(file)
                return
            with zipfile.ZipFile(file, "w") as archive:
                if self._timing_only:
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
        """Append one input's tensors. An input without any has failed, and gets rows of NaN."""
        if not tensors:
            tensors = {name: np.full(shape, np.nan) for name, shape in self._fixed_shapes.items()}
        for name, tensor in tensors.items():
            self._append(name, tensor)
            if name in self._varying and self._is_single and self._input_count:
                self._problem = f"the rows of '{name}' vary in number, so several inputs need .npz"
            elif name in self._varying and not self._is_single:
                self._append(f"{name}.input", np.full(len(tensor), self._input_count))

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
