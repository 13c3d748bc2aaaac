"""The tensors of many runs in one `.npz` or `.npy` file."""

import shutil
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from engine.errors import OutputError
from engine.graph.ops import Array, Shape, show
from engine.storage import replacing
from engine.vision.results import Result


@dataclass
class _Spool:
    file: IO[bytes]
    shape: Shape

    def copy_as_npy(self, target: IO[bytes]) -> None:
        header = {"descr": "<f4", "fortran_order": False, "shape": self.shape}
        np.lib.format.write_array_header_1_0(target, header)
        self.file.seek(0)
        shutil.copyfileobj(self.file, target)


class TensorArchive:
    """Joins tensors of one name along their first axis, on disk, as they may not fit in memory.

    A `.npz` file gets the outputs and the kept layers; a `.npy` file the one layer, or else output.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_single = path.suffix.lower() == ".npy"
        self._spools: dict[str, _Spool] = {}
        self._problem: str | None = None

    def add(self, result: Result) -> None:
        """A failure is kept for `save`, so that it does not cost the other results."""
        if self._is_single:
            tensors = result.layers or result.outputs
        else:
            tensors = {**result.outputs, **result.layers}
        try:
            for name, tensor in tensors.items():
                if not self._problem:
                    self._append(name, tensor)
        except OSError as error:
            self._problem = error.strerror

    def save(self) -> None:
        if self._problem or not self._spools:
            raise OutputError(f"Cannot write {self.path}: {self._problem or 'no input ran'}.")
        with replacing(self.path) as draft, draft.open("wb") as file:
            if self._is_single:
                (spool,) = self._spools.values()
                spool.copy_as_npy(file)
                return
            with zipfile.ZipFile(file, "w") as archive:
                for name, spool in self._spools.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        spool.copy_as_npy(member)

    def close(self) -> None:
        for spool in self._spools.values():
            with suppress(OSError):
                spool.file.close()

    def _append(self, name: str, tensor: Array) -> None:
        spool = self._spools.get(name)
        if not spool:
            file = tempfile.TemporaryFile(dir=self.path.parent)  # noqa: SIM115
            spool = self._spools[name] = _Spool(file, tensor.shape)
        elif spool.shape[1:] == tensor.shape[1:]:
            spool.shape = (
                sum(s[0] if s else 1 for s in (spool.shape, tensor.shape)),
                *spool.shape[1:],
            )
        else:
            shapes = f"{show(spool.shape)} and {show(tensor.shape)}"
            self._problem = f"'{name}' came as {shapes}, which cannot be joined; run them singly"
        spool.file.write(tensor.astype("<f4", copy=False).tobytes())
