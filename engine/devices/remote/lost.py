"""The error for an agent that is gone, and the causes that it tells apart."""

from __future__ import annotations

from enum import Enum, auto

from engine.devices.remote.wire import PYTHON_ERROR_STATUS
from engine.errors import DeviceError

_FAULT_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE", "SIGTRAP")
"""The signals that a process causes itself. All others come from outside."""
_MAX_POSIX_STATUS = 255
"""A larger exit status is the code of an unhandled exception on Windows."""


class Cause(Enum):
    """Why an agent was lost."""

    CRASHED = auto()
    """The driver or a kernel caused a fatal signal."""
    HUNG = auto()
    """The agent was alive, but its call did not return in time."""
    EXITED = auto()
    """The process exited by itself, as a compiler does on a fatal error."""
    PYTHON_ERROR = auto()
    """The agent's own code raised an exception that it did not expect."""
    KILLED = auto()
    """A person or the system sent the agent a signal."""
    CLIENT_KILLED = auto()
    """The ssh client on this machine ended with a signal."""
    DISCONNECTED = auto()
    """The link or the pipe was closed."""
    SILENT = auto()
    """No heartbeat arrived."""
    GARBLED = auto()
    """What arrived was not a message."""
    STOPPED = auto()
    """This process closed the connection, or cancelled a call."""


class Lost(DeviceError):
    """The agent is gone, along with its programs and buffers.

    `ending` is a phrase that can follow the name of whatever is to blame, such as
    "crashed (SIGSEGV)". `status` is the process's exit status, if it has one.
    """

    def __init__(
        self, cause: Cause, ending: str, status: int | None = None, message: str = ""
    ) -> None:
        super().__init__(message or f"The process that drives the device {ending}.")
        self.cause = cause
        self.ending = ending
        self.status = status

    @property
    def hung(self) -> bool:
        """Whether a call did not return in time."""
        return self.cause is Cause.HUNG

    @property
    def is_fault(self) -> bool:
        """Whether the driver or a kernel is to blame, rather than something outside them."""
        return self.cause in (Cause.CRASHED, Cause.HUNG)


def cause_of_exit(status: int, signal_name: str, output: str) -> tuple[Cause, str]:
    """Return why an agent ended, and a phrase for it, given its signal or else its exit status."""
    if signal_name in _FAULT_SIGNALS:
        return Cause.CRASHED, f"crashed ({signal_name})"
    if signal_name:
        return Cause.KILLED, f"was killed ({signal_name})"
    if status > _MAX_POSIX_STATUS:
        return Cause.CRASHED, f"crashed (exception {status:#x})"
    if status == PYTHON_ERROR_STATUS and "Traceback" in output:
        return Cause.PYTHON_ERROR, f"raised an error ({output.splitlines()[-1][:200]})"
    return Cause.EXITED, f"exited with status {status}"
