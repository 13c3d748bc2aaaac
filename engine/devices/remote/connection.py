"""Call an agent in another process, so that no call can hang and no agent outlives this process."""

from __future__ import annotations

import logging
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from engine.devices.interface import Memory
from engine.devices.remote import wire
from engine.devices.remote.lost import Cause, Lost, cause_of_exit
from engine.devices.remote.startup import local_command
from engine.devices.status import CallFailed, CannotWrite
from engine.errors import DeviceError, InputError
from engine.machine import shortage
from engine.progress import Progress, abandoned, silent

log = logging.getLogger(__name__)

_KEPT_OUTPUT_BYTES = 4000
_POLL_SECONDS = 0.03
_GRACE_SECONDS = 2
"""How long to wait for an answer that is no longer wanted, which spares starting another agent."""
_MAX_TEXT_BYTES = 1 << 20
"""The limit on an error message, and on what a login script prints before the agent starts."""
_MAX_UNEXPECTED_BYTES = 256 * 2**20
"""The limit on the blocks of an answer for which the caller gave no memory, such as a binary."""
_HEARTBEAT_BYTES = 1000
"""A read that is longer than this is data, not a heartbeat."""
_BUSY_CPU_SECONDS = 0.02
"""An agent that used more processor time than this between two heartbeats is at work."""
_ABORT_STATUS_ON_WINDOWS = 3
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ERROR_TYPES = {kind.__name__: kind for kind in (CallFailed, CannotWrite, InputError)}


def printable(text: str) -> str:
    """Remove the control characters, which a terminal would obey, from an agent's text."""
    return _CONTROL_CHARACTERS.sub("", text)


class Connection:
    """An agent's process, and the pipes to it.

    While it works, an agent sends a heartbeat several times a second. It is given up after
    `silence_seconds` without one. `startup_code` is written to it before the first request, and
    `echo` is called with all that it prints.
    """

    def __init__(
        self,
        command: Sequence[str],
        startup_code: bytes,
        silence_seconds: float = float("inf"),
        echo: Callable[[bytes], object] | None = None,
        **popen_options: Any,
    ) -> None:
        pipe = subprocess.PIPE
        if sys.platform == "win32":
            # A hidden console of its own keeps Ctrl-C from the process, and opens no window.
            popen_options["creationflags"] = subprocess.CREATE_NO_WINDOW
        self._process: Any = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, **popen_options
        )
        self.bytes_sent = 0
        self._startup_code: bytes | None = startup_code
        self._silence_seconds = silence_seconds
        self._echo = echo
        self._owner_process_id = os.getpid()
        self._output = b""
        self._lost: Lost | None = None
        self._call_lock = threading.Lock()
        self._send_lock = threading.Lock()
        self._waiting_since = 0.0
        self._last_heard = 0.0
        self._last_busy = 0.0
        self._agent_cpu_seconds = 0.0
        self._agent_progress: tuple[str, float | None] = ("", None)
        self._output_reader = threading.Thread(target=self._read_output, daemon=True)
        self._output_reader.start()

    @classmethod
    def local(cls, echo: Callable[[bytes], object] | None = None) -> Connection:
        """Start an agent on this machine."""
        return cls(*local_command(), echo=echo)

    @property
    def output(self) -> str:
        """The end of what the agent, its driver or ssh has printed."""
        return printable(self._output.decode(errors="replace")).strip()

    def call(
        self,
        method: str,
        *arguments: Any,
        into: Sequence[Memory] = (),
        progress: Progress = silent,
        timeout: float = float("inf"),
        busy_factor: float = 1.0,
    ) -> Any:
        """Call a method of the agent, and receive the blocks of its answer `into` that memory.

        The agent may be idle for `timeout` seconds, and take `busy_factor` times as long in all.
        The time in which data travels does not count. Cancelling a call kills the agent.
        """
        outcome: list[Any] = []
        with self._call_lock:
            if self._lost:
                raise self._lost
            self._waiting_since = self._last_heard = time.monotonic()
            self._agent_progress = ("", None)
            exchange = threading.Thread(
                target=self._exchange, args=([method, *arguments], into, outcome), daemon=True
            )
            try:
                exchange.start()
                exchange.join(_POLL_SECONDS)
                while exchange.is_alive():
                    progress(*self._agent_progress)
                    self._check_deadlines(timeout, busy_factor)
                    exchange.join(_POLL_SECONDS)
            except BaseException as error:
                if isinstance(error, KeyboardInterrupt) and method == "time":
                    exchange.join(_GRACE_SECONDS)  # Tuning goes on to store what it has found.
                    if outcome[:1] == ["result"]:
                        raise
                self._lost = self._lost or Lost(Cause.STOPPED, "was stopped")
                self._process.kill()
                exchange.join(1)
                raise
            return self._unpack(*outcome)

    def close(self) -> None:
        """Close the agent's input, which makes it exit. A forked child leaves the agent alone."""
        if os.getpid() != self._owner_process_id:
            return
        self._lost = self._lost or Lost(Cause.STOPPED, "was closed")
        if not self._send_lock.acquire(timeout=1):  # A dead link has held up a write.
            self._process.kill()
        with suppress(OSError):
            self._process.stdin.close()
        self._wait_or_kill(1)
        self._process.stdout.close()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _classify_exit(self, status: int) -> tuple[Cause, str]:
        """Return why the process ended with this status, and the words for it."""
        signal_name = ""
        with suppress(ValueError):
            signal_name = signal.Signals(-status).name
        if sys.platform == "win32" and status == _ABORT_STATUS_ON_WINDOWS:
            signal_name = "SIGABRT"
        return cause_of_exit(status, signal_name, self.output)

    def _explain(self, cause: Cause, ending: str, status: int | None) -> str:
        """Return the message that the user reads when the agent is lost."""
        advice = ""
        if cause is Cause.PYTHON_ERROR:
            return f"The process that drives the device {ending}.\n{self.output}"
        if cause is Cause.CRASHED:
            advice = shortage()
        elif "SIGKILL" in ending:
            advice = (
                "The system does that when memory runs out. Try a smaller batch or input size, "
                "or fp16."
            )
        parts = [f"The process that drives the device {ending}.", advice, self.output]
        return " ".join(filter(None, parts))

    def _lose(self, cause: Cause, ending: str, status: int | None = None) -> Lost:
        self._lost = Lost(cause, ending, status, self._explain(cause, ending, status))
        return self._lost

    def _check_deadlines(self, timeout: float, busy_factor: float) -> None:
        now = time.monotonic()
        silence = now - self._last_heard
        waited = now - self._waiting_since
        idle = now - max(self._waiting_since, self._last_busy)
        if silence > self._silence_seconds:
            self._lose(Cause.SILENT, f"was silent for {silence:.0f} s")
        elif idle > timeout or waited > timeout * busy_factor:
            self._lose(Cause.HUNG, f"hung (no answer in {waited:.0f} s)")
        elif waited > _GRACE_SECONDS and abandoned.get()():
            self._lost = Lost(Cause.STOPPED, "was stopped")
        if self._lost:
            raise self._lost

    def _exchange(self, request: list[Any], into: Sequence[Memory], outcome: list[Any]) -> None:
        """Send a request, and put the kind and the content of its answer into `outcome`."""
        unexpected_bytes = 0

        def memory_for(index: int, size: int) -> Memory:
            nonlocal unexpected_bytes
            if index < len(into) and size == memoryview(into[index]).nbytes:
                return into[index]
            unexpected_bytes += size
            if into or unexpected_bytes > _MAX_UNEXPECTED_BYTES:
                raise ValueError("a block has the wrong size")
            return bytearray(size)

        try:
            if self._startup_code is not None:
                self._start_agent()
            with self._send_lock:
                wire.send(wire.CountingStream(self._process.stdin, self._on_written), request)
            answers = wire.CountingStream(self._process.stdout, self._on_read)
            while not outcome:
                kind, *body = wire.receive(answers, memory_for)
                if kind == "busy":
                    self._on_heartbeat(*body)
                elif kind == "log":
                    log.log(min(int(body[0]), logging.ERROR), "%.4000s", printable(body[1]))
                else:
                    outcome += [kind, body[0], *body[1:2]]
        except (OSError, EOFError):
            outcome[:] = "ended", None
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            outcome[:] = "garbled", error

    def _start_agent(self) -> None:
        """Send the agent its code, and skip whatever is printed before its greeting."""
        code = self._startup_code
        self._startup_code = None
        with suppress(OSError):  # A process that failed to start still has output to read.
            self._process.stdin.write(code)
            self._process.stdin.flush()
        printed = b""
        while not printed.endswith(wire.GREETING):
            line = self._process.stdout.readline(4096)
            if not line or len(printed) > _MAX_TEXT_BYTES:
                self._output = (printed + self._output)[-_KEPT_OUTPUT_BYTES:]
                raise EOFError
            printed += line
        self._on_written(0)

    def _on_written(self, count: int) -> None:
        self.bytes_sent += count
        self._waiting_since = self._last_heard = time.monotonic()

    def _on_read(self, count: int) -> None:
        self._last_heard = time.monotonic()
        if count > _HEARTBEAT_BYTES:
            self._waiting_since = self._last_heard

    def _on_heartbeat(self, message: str, fraction: float | None, cpu_seconds: float) -> None:
        if fraction is not None:
            fraction = min(max(float(fraction), 0), 1)
        self._agent_progress = (printable(message)[:200], fraction)
        if float(cpu_seconds) > self._agent_cpu_seconds + _BUSY_CPU_SECONDS:
            self._last_busy = time.monotonic()
        self._agent_cpu_seconds = float(cpu_seconds)

    def _unpack(self, kind: str, value: Any, message: str = "") -> Any:
        """Return the result of a call, or raise the error that it ended with."""
        if kind == "result":
            return value
        if kind == "error":
            error_type = _ERROR_TYPES.get(str(value), DeviceError)
            raise error_type(printable(str(message))[:_MAX_TEXT_BYTES])
        if kind != "ended":
            self._wait_or_kill(0)
            raise self._lose(Cause.GARBLED, f"sent what cannot be understood ({value!s:.100})")
        status = self._wait_or_kill(2)
        if status is None:
            raise self._lose(Cause.DISCONNECTED, "closed its output")
        raise self._lose(*self._classify_exit(status), status)

    def _wait_or_kill(self, seconds: float) -> int | None:
        """Return the process's exit status, or kill it and return None if it does not end."""
        status = None
        with suppress(subprocess.TimeoutExpired):
            status = self._process.wait(seconds)
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # It may be stuck inside the system's kernel.
            self._process.wait(1)
        self._output_reader.join(0.5)
        return status

    def _read_output(self) -> None:
        with self._process.stderr as stream:
            while printed := os.read(stream.fileno(), 65536):
                self._output = (self._output + printed)[-_KEPT_OUTPUT_BYTES:]
                if self._echo:
                    self._echo(printed)
