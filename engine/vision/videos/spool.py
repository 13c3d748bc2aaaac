"""A list of arrays that lies in a temporary file."""

import threading
import weakref
from array import array
from tempfile import SpooledTemporaryFile

import numpy as np

from engine.errors import OutputError
from engine.graph.ops import Array

_MAX_BYTES_IN_MEMORY = 2**21


class SpoolFile:
    """A temporary file without a name, which several spools and threads may share."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        self._size = 0
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, data: bytes) -> int:
        """Write bytes at the file's end, and return their offset."""
        with self._lock:
            try:
                self._file.seek(self._size)
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                raise OutputError(
                    f"The video's results cannot be kept in the temporary folder: {error.strerror}."
                ) from None
            self._size += len(data)
            return self._size - len(data)

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


class Spool:
    """A list of record arrays that only grows. Each takes 12 bytes of memory, however long it is.

    One thread may append while others read.
    """

    def __init__(self, file: SpoolFile | None = None) -> None:
        self._file = file or SpoolFile()
        self._offsets = array("q")
        self._sizes = array("I")

    def append(self, rows: Array | None) -> None:
        """Add an array. None stands for an empty one."""
        data = b"" if rows is None else rows.tobytes()
        self._offsets.append(self._file.append(data) if data else 0)
        self._sizes.append(len(data))

    def read(self, position: int, dtype: np.dtype) -> Array:
        return np.frombuffer(self._file.read(self._offsets[position], self._sizes[position]), dtype)

    def __len__(self) -> int:
        return len(self._sizes)
