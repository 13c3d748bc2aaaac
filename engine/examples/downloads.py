"""Download the files of examples. A file appears in its folder only once it is complete."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from engine.progress import Progress

TIMEOUT_S = 30
_CHUNK_BYTES = 2**16


class Download(Protocol):
    """A file that can be downloaded into a folder."""

    @property
    def name(self) -> str:
        """The file's name in the example's folder."""

    def fetch(self, folder: Path, progress: Progress) -> None: ...


@dataclass(frozen=True)
class WebFile:
    """A file on a web server, which is checked against its SHA-256 digest."""

    folder_url: str
    name: str
    sha256: str

    def fetch(self, folder: Path, progress: Progress) -> None:
        import pooch

        pooch.get_logger().setLevel(logging.WARNING)
        bar = _Bar(self.name, progress)
        downloader = pooch.HTTPDownloader(bar, _CHUNK_BYTES, timeout=TIMEOUT_S)
        url = f"{self.folder_url}/{self.name}"
        pooch.retrieve(url, f"sha256:{self.sha256}", self.name, folder, downloader=downloader)


@dataclass(frozen=True)
class HubFile:
    """A file of a Hugging Face repository, at one commit."""

    repository: str
    revision: str
    name: str

    def fetch(self, folder: Path, progress: Progress) -> None:
        # The Xet client reports progress from threads of its own, where it cannot be cancelled.
        os.environ.setdefault("HF_HUB_DISABLE_XET", "1")
        from huggingface_hub import hf_hub_download

        def bar(total: int | None = None, initial: int = 0, **_: Any) -> _Bar:
            return _Bar(self.repository, progress, total, initial)

        options: dict[str, Any] = {"local_dir": folder, "tqdm_class": bar}
        hf_hub_download(self.repository, self.name, revision=self.revision, **options)


@dataclass
class _Bar:
    """A stand-in for tqdm's progress bar, which reports to a `Progress` callback.

    It has only the members that pooch and huggingface_hub use.
    """

    name: str
    progress: Progress
    total: int | None = None
    n: int = 0

    def update(self, count: int) -> None:
        self.n += count
        fraction = min(self.n / self.total, 1) if self.total else None
        self.progress(f"Downloading {self.name}", fraction)

    def reset(self) -> None:
        self.n = 0

    def close(self) -> None:
        pass

    def __enter__(self) -> "_Bar":
        return self

    def __exit__(self, *_: object) -> None:
        pass
