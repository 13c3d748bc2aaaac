"""Start an agent on a board through the system's ssh, and explain each way of losing it."""

import os
import re
import shlex
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from engine.devices.hosts import Board, boards
from engine.devices.remote import wire
from engine.devices.remote.connection import Connection
from engine.devices.remote.driver import checked
from engine.devices.remote.lost import Cause, cause_of_exit
from engine.devices.remote.startup import STARTER, startup_code
from engine.devices.status import CannotWrite
from engine.errors import DeviceError, InputError
from engine.machine import WINDOWS
from engine.progress import Progress, silent
from engine.variables import number_in

_DEFAULT_SILENCE_SECONDS = 20
_SHOWN_LINES = 6
_SSH_FAILED = 255
_SSH_FAILED_ON_WINDOWS = 2**32 - 1
"""Windows does not cut a status of -1 down to a byte."""
_COMMAND_NOT_STARTED = (126, 127)
_SHELL_SIGNAL_BASE = 128
"""A shell's exit status is this plus the number of the signal that ended its command."""

_SSH_OPTIONS = (
    # Clients before OpenSSH 8.7 do not know the last three options.
    "IgnoreUnknown=*",
    # ssh refuses what it would otherwise ask about.
    "BatchMode=yes",
    # The rest override settings for interactive logins and tunnels, under which no agent starts.
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "SessionType=default",
    "StdinNull=no",
    "ForkAfterAuthentication=no",
)

_INSTALL_CLIENT = (
    'Add the optional feature "OpenSSH Client" in Settings'
    if WINDOWS
    else "Install OpenSSH's client"
)
_INSTALL_KEY = (
    "add your public key to ~/.ssh/authorized_keys there"
    if WINDOWS
    else "install a key with `ssh-copy-id {host}`"
)

_START_FAILURES = {
    "UNPROTECTED PRIVATE KEY|Bad owner or permissions": (
        "ssh refuses one of your files, because other users have access to it. Remove their "
        + ("access under Properties > Security." if WINDOWS else "access with `chmod 600`.")
    ),
    "getsockname failed: Not a socket": (
        "Windows' ssh cannot share connections. Remove ControlMaster and ControlPath for {host} "
        "from ~/.ssh/config."
    ),
    "IDENTIFICATION HAS CHANGED": (
        "The host key of {host} has changed. If the board was reinstalled, remove the old key with "
        "`ssh-keygen -R`, and run `ssh {host}` once."
    ),
    "Host key verification failed": (
        "The host key of {host} is unknown. Run `ssh {host}` once, and check and accept it."
    ),
    r"Permission denied \(|Too many authentication failures": (
        "{host} refused the key. Layerscope asks for no password: check the user's name, "
        f"{_INSTALL_KEY}, and unlock it with `ssh-add`."
    ),
    "Could not resolve hostname": "The name {host} is unknown. Check it, or give the address.",
    "Connection refused": (
        "{host} refused the connection. Start its ssh server, or give the port in ~/.ssh/config."
    ),
    "No route to host|Network is unreachable|timed out": (
        "There is no route to {host}. Check that it is switched on and on this network."
    ),
    "needs Python": (
        "The Python on {host} is too old. Name one of 3.8 or later: "
        "`layerscope doctor --host {host} --python PATH`."
    ),
    "ModuleNotFoundError": (
        "The Python on {host} lacks a part of its standard library. Install its whole `python3`."
    ),
}
"""Messages for a failed start, by a pattern in what ssh or the board printed."""


class SshConnection(Connection):
    """A connection to an agent on a board. It is established when the constructor returns."""

    def __init__(
        self, host: str, progress: Progress = silent, echo: Callable[[bytes], object] | None = None
    ) -> None:
        self._host = host
        self._established = False
        self._signal_names: dict[int, str] = {}
        self._board_shortage = ""
        board = boards().get(host, Board())
        silence = number_in("LAYERSCOPE_LINK_SECONDS", _DEFAULT_SILENCE_SECONDS)
        command = _ssh_command(host, board)
        try:
            super().__init__(
                command, startup_code(), silence, start_new_session=True, env=_system_variables()
            )
        except OSError as error:
            raise DeviceError(
                f"{command[0]} cannot be started: {error.strerror}. {_INSTALL_CLIENT}, or "
                "name it in LAYERSCOPE_SSH."
            ) from None
        try:
            answer = self.call(
                "set_up_board",
                board.library,
                3 * silence,
                progress=lambda *_: progress(f"Connecting to {host}", None),
                timeout=silence,
                busy_factor=10,
            )
            self._signal_names, self._board_shortage = checked(tuple[dict[int, str], str], answer)
        except BaseException:
            self.close()
            raise
        self._established = True
        self._echo = echo
        threading.Thread(target=self._keep_alive, args=(silence / 4,), daemon=True).start()

    def _keep_alive(self, interval_seconds: float) -> None:
        with suppress(OSError, ValueError):
            while not self._lost:
                with self._send_lock:
                    wire.send(wire.CountingStream(self._process.stdin), wire.KEEP_ALIVE)
                time.sleep(interval_seconds)

    def _unpack(self, kind: str, value: Any, message: str = "") -> Any:
        try:
            return super()._unpack(kind, value, message)
        except CannotWrite as error:  # Its paths are the board's.
            raise CannotWrite(f"On {self._host}: {error}") from None

    def _classify_exit(self, status: int) -> tuple[Cause, str]:
        """Tell the end of the local ssh client from that of the link and that of the agent."""
        if status in (0, _SSH_FAILED, _SSH_FAILED_ON_WINDOWS):
            return Cause.DISCONNECTED, "has dropped"
        if not 0 < status < _SSH_FAILED:
            return Cause.CLIENT_KILLED, super()._classify_exit(status)[1]
        signal_name = self._signal_names.get(status - _SHELL_SIGNAL_BASE, "")
        return cause_of_exit(status, signal_name, self.output)

    def _explain(self, cause: Cause, ending: str, status: int | None) -> str:
        if self._established or cause in (Cause.GARBLED, Cause.CLIENT_KILLED, Cause.PYTHON_ERROR):
            message = self._explain_loss(cause, ending)
        else:
            message = self._explain_failed_start(cause, ending, status)
        lines = self.output.splitlines()
        if cause is not Cause.PYTHON_ERROR:  # A traceback is shown whole.
            lines = lines[-_SHOWN_LINES:]
        return "\n  ".join([message, *lines])

    def _explain_failed_start(self, cause: Cause, ending: str, status: int | None) -> str:
        host = self._host
        for pattern, message in _START_FAILURES.items():
            if re.search(pattern, self.output):
                return message.format(host=host)
        if status in _COMMAND_NOT_STARTED:
            return (
                f"{host} has no Python. Install `python3` there, or name one: "
                f"`layerscope doctor --host {host} --python PATH`."
            )
        if cause is Cause.SILENT:
            return (
                f"{host} {ending}. Check that it is switched on and on this network, and that "
                f"`ssh {host} true` ends without a question."
            )
        return f"No agent started on {host}. Check that `ssh {host} python3 --version` works."

    def _explain_loss(self, cause: Cause, ending: str) -> str:
        host = self._host
        doctor = f"`layerscope doctor --host {host}` tests it."
        if cause is Cause.CLIENT_KILLED:
            return f"The ssh client on this computer {ending}, which ended the link to {host}."
        if cause is Cause.GARBLED:
            return f"{host} {ending}. Check that no login script there prints in the background."
        if cause is Cause.KILLED and "SIGKILL" in ending:
            return (
                f"The agent on {host} was killed, most likely for want of memory. Try a smaller "
                "batch or input size, or fp16."
            )
        if cause in (Cause.KILLED, Cause.PYTHON_ERROR):
            return f"The agent on {host} {ending}."
        if cause is Cause.HUNG:
            slow = "If it is merely slow, set LAYERSCOPE_KERNEL_SECONDS=300."
            return f"The driver on {host} {ending}. {doctor} {slow}"
        if cause is Cause.CRASHED:
            return f"The driver on {host} {ending}. {self._board_shortage or doctor}"
        if cause is Cause.EXITED:
            return f"The agent on {host} {ending}. {self._board_shortage or doctor}"
        return f"The link to {host} {ending}. Check the board and the network, and try again."


def _ssh_command(host: str, board: Board) -> list[str]:
    ssh = _client()
    options = [word for option in _SSH_OPTIONS for word in ("-o", option)]
    python = [*_split(board.python, "--python"), "-c", STARTER]
    # A shell waits for Python, so that a crash's status differs from that of a dropped link.
    remote_command = ["sh", "-c", '"$@"; exit $?', "sh", *python]
    return [*ssh, "-T", *options, "--", host, shlex.join(remote_command)]


def _client() -> list[str]:
    """Return the command that starts ssh."""
    command = os.environ.get("LAYERSCOPE_SSH") or "ssh"
    if not WINDOWS:
        return _split(command, "LAYERSCOPE_SSH")
    if os.path.isfile(command):  # A path with spaces, as Windows' variables hold them.
        return [command]
    # A backslash is a part of a path, and only double quotes group words.
    return [word.replace('"', "") for word in re.findall(r'(?:"[^"]*"|\S)+', command)] or [""]


def _split(command: str, source: str) -> list[str]:
    """Split a command into words as a shell would. `source` names it in an error."""
    try:
        return shlex.split(command) or [""]
    except ValueError as error:
        raise InputError(f"{source} cannot be split into words: {error}.") from None


def _system_variables() -> dict[str, str]:
    """Return the environment without a bundle's own libraries, which would break ssh."""
    variables = dict(os.environ)
    if getattr(sys, "frozen", False):
        variables["LD_LIBRARY_PATH"] = variables.pop("LD_LIBRARY_PATH_ORIG", "")
    if not variables.get("LD_LIBRARY_PATH"):
        variables.pop("LD_LIBRARY_PATH", None)
    return variables
