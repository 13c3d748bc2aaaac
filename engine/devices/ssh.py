"""An agent on a board, through the system's ssh, and the cause of each way to lose it."""

import os
import re
import shlex
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from engine.devices import wire
from engine.devices.connection import Connection, Lost
from engine.devices.hosts import Board, boards
from engine.devices.shipping import STARTER, parcel
from engine.errors import DeviceError, InputError
from engine.progress import Progress, silent
from engine.variables import seconds_in

_SILENCE_SECONDS = 20
_SIGNALS = {4: "ILL", 5: "TRAP", 6: "ABRT", 7: "BUS", 8: "FPE", 9: "KILL", 11: "SEGV", 15: "TERM"}
"""By Linux's numbers, whatever the desktop's are."""
_CAUSES = {
    "IDENTIFICATION HAS CHANGED": (
        "The host key of {host} has changed. If the board was reinstalled, remove the old key with "
        "`ssh-keygen -R`, and run `ssh {host}` once."
    ),
    "Host key verification failed": (
        "The host key of {host} is unknown. Run `ssh {host}` once, and check and accept it."
    ),
    r"Permission denied \(|Too many authentication failures": (
        "{host} refused the key. Layerscope asks for no password: check the user's name, install "
        "a key with `ssh-copy-id {host}`, and unlock it with `ssh-add`."
    ),
    "Could not resolve hostname": "The name {host} is unknown. Check it, or give the address.",
    "Connection refused": (
        "{host} refused the connection. Start its ssh server, or give the port in ~/.ssh/config."
    ),
    "No route to host|Network is unreachable|timed out": (
        "There is no route to {host}. See that it is switched on and on this network."
    ),
    "needs Python": (
        "The Python on {host} is too old. Name one of 3.8 or later: "
        "`layerscope doctor --host {host} --python PATH`."
    ),
    "ModuleNotFoundError": (
        "The Python on {host} lacks a part of its standard library. Install its whole `python3`."
    ),
}


class Link(Connection):
    """`BatchMode` only keeps ssh from asking: what it would ask about is refused."""

    def __init__(
        self, host: str, progress: Progress = silent, echo: Callable[[bytes], object] | None = None
    ) -> None:
        board, self._host, self._stands = boards().get(host, Board()), host, False
        silence = seconds_in("LAYERSCOPE_LINK_SECONDS", _SILENCE_SECONDS)
        ssh = _split(os.environ.get("LAYERSCOPE_SSH") or "ssh", "LAYERSCOPE_SSH")
        # The shell stays, so that a crash's status differs from that of a dropped link.
        there = [
            "sh",
            "-c",
            '"$@"; exit $?',
            "sh",
            *_split(board.python, "--python"),
            "-c",
            STARTER,
        ]
        command = [*ssh, "-T", "-o", "BatchMode=yes", "--", host, shlex.join(there)]
        try:
            super().__init__(
                command, parcel(), silence, None, start_new_session=True, env=_system_variables()
            )
        except OSError as error:
            raise DeviceError(
                f"{ssh[0]} cannot be started: {error.strerror}. Install OpenSSH's client, or name "
                "it in LAYERSCOPE_SSH."
            ) from None
        try:
            self.call(
                "settle",
                board.library,
                3 * silence,
                progress=lambda *_: progress(f"Connecting to {host}", None),
                patience=silence,
                while_working=10,
            )
        except BaseException:
            self.close()
            raise
        self._stands, self._echo = True, echo
        threading.Thread(target=self._keep_alive, args=(silence / 4,), daemon=True).start()

    def _keep_alive(self, seconds: float) -> None:
        with suppress(OSError, ValueError):
            while not self._lost:
                with self._sending:
                    wire.send(wire.Watched(self._process.stdin, lambda _: None), wire.ALIVE)
                time.sleep(seconds)

    def _loss(self, ending: str, status: int | None) -> Lost:
        if name := _SIGNALS.get((status or 0) - 128):
            ending = f"crashed (SIG{name})"
        started = self._stands or "understood" in ending
        cause = self._later(ending, status) if started else self._at_start(ending, status)
        printed = "".join(f"\n  {line}" for line in self.output.splitlines()[-6:])
        return Lost(ending, self.output, status, cause + printed)

    def _at_start(self, ending: str, status: int | None) -> str:
        host = self._host
        if known := next(
            (text for key, text in _CAUSES.items() if re.search(key, self.output)), ""
        ):
            return known.format(host=host)
        if status in (126, 127):
            return (
                f"{host} has no Python. Install `python3` there, or name one: "
                f"`layerscope doctor --host {host} --python PATH`."
            )
        if "silent" in ending:
            return (
                f"{host} {ending}. See that it is switched on and on this network, and that "
                f"`ssh {host} true` ends without a question."
            )
        return f"No agent started on {host}. See that `ssh {host} python3 --version` works."

    def _later(self, ending: str, status: int | None) -> str:
        host = self._host
        if "understood" in ending:
            return f"{host} {ending}. See that no login script there prints in the background."
        if "SIGKILL" in ending:
            return (
                f"The agent on {host} was killed, most likely for want of memory. Try a smaller "
                "batch or input size, or fp16."
            )
        if "SIG" in ending or ending.startswith("hung"):
            return (
                f"The driver on {host} {ending}. `layerscope doctor --host {host}` tests it. If it "
                "is merely slow, set LAYERSCOPE_KERNEL_SECONDS=300."
            )
        how = ending if "silent" in ending else "has dropped"
        if status not in (None, 0, 255) and (status or 0) > 0:
            return f"The agent on {host} {ending}. `layerscope doctor --host {host}` tests it."
        return f"The link to {host} {how}. Check the board and the network, and try again."


def _split(text: str, source: str) -> list[str]:
    try:
        return shlex.split(text.replace("\\", "\\\\") if sys.platform == "win32" else text) or [""]
    except ValueError as error:
        raise InputError(f"{source} cannot be split into words: {error}.") from None


def _system_variables() -> dict[str, str]:
    """A bundle's own libraries would break the system's ssh."""
    variables = dict(os.environ)
    if getattr(sys, "frozen", False):
        variables["LD_LIBRARY_PATH"] = variables.pop("LD_LIBRARY_PATH_ORIG", "")
    return {name: value for name, value in variables.items() if value or name != "LD_LIBRARY_PATH"}
