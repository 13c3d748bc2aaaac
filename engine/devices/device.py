"""A device as plain data."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Device:
    """What planning, choosing and reporting need to know. Sizes are in bytes."""

    id: str
    """`PLATFORM:DEVICE` by number. It changes with the drivers present, so store `key`."""
    platform: str
    name: str
    vendor: str
    kind: Literal["gpu", "cpu", "other"]
    version: str
    driver: str
    compute_units: int
    vector_width: int
    """The floats in one native vector."""
    max_work_group: int
    max_work_items: tuple[int, ...]
    local_memory: int
    global_memory: int
    max_buffer: int
    shares_host_memory: bool
    extensions: tuple[str, ...]
    problem: str | None = None
    """Why it cannot run networks, if it cannot."""

    @property
    def key(self) -> str:
        """The same from one start to the next."""
        return f"{self.platform}/{self.name}"

    @property
    def usable(self) -> bool:
        return self.problem is None
