"""Start the agents that build programs for a device, and keep one ready for the next build."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from engine.devices.device import Device
from engine.devices.remote.connection import Connection
from engine.progress import Progress

_IDLE_SECONDS = 3
"""How long an idle agent is kept. Tuning builds one small program after another, and starting an
agent takes about as long as such a build."""


class BuildAgents:
    """Lends out agents that have the device open."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._lock = threading.Lock()
        self._idle: Connection | None = None
        self._expiry: threading.Timer | None = None

    @contextmanager
    def borrowed(self, progress: Progress) -> Iterator[Connection]:
        """Lend the idle agent or a new one. It is closed if the block raises an exception."""
        idle = self._take_idle()
        agent = idle or Connection.local()
        try:
            if idle is None:
                agent.call("open_for_building", asdict(self._device), progress=progress)
            yield agent
        except BaseException:
            agent.close()
            raise
        if not self._keep(agent):
            agent.close()

    def close(self) -> None:
        """Close the idle agent, if there is one."""
        idle = self._take_idle()
        if idle is not None:
            idle.close()

    def _keep(self, agent: Connection) -> bool:
        with self._lock:
            if self._idle is not None:
                return False
            self._idle = agent
            self._expiry = threading.Timer(_IDLE_SECONDS, self.close)
            self._expiry.daemon = True
            self._expiry.start()
            return True

    def _take_idle(self) -> Connection | None:
        with self._lock:
            if self._expiry is not None:
                self._expiry.cancel()
            idle = self._idle
            self._idle = self._expiry = None
            return idle
