"""Calls to an agent in another process, none of which can hang or outlive us."""

from __future__ import annotations

import logging
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from engine import errors
from engine.devices import wire
from engine.devices.seam import Memory
from engine.devices.shipping import local_command
from engine.devices.status import CallFailed
from engine.progress import Progress, abandoned, silent

log = logging.getLogger(__name__)

_OUTPUT_BYTES = 4000
_GRACE_SECONDS = 2
"""For an answer that is no longer wanted, which spares starting another agent."""
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MOST_NOISE = 1 << 20
_MOST_UNASKED = 256 * 2**20
"""In one answer, beyond what the caller made room for: a program's binary, at the most."""
_FAULTS = ("SEGV", "BUS", "ABRT", "ILL", "FPE", "TRAP")
_ERRORS = {"CallFailed": CallFailed, "InputError": errors.InputError}


class Lost(errors.DeviceError):
    """The agent is gone. `ending` follows its name: "crashed (SIGSEGV)"."""

    def __init__(
        self, ending: str, output: str = "", status: int | None = None, message: str = ""
    ) -> None:
        usual = f"The process that drives the device {ending}. {output}".rstrip()
        super().__init__(message or usual)
        self.ending, self.output, self.status = ending, output, status

    @property
    def hung(self) -> bool:
        return self.ending.startswith("hung")

    @property
    def is_fault(self) -> bool:
        """Whether what it was running ended it, and nothing from outside."""
        return (
            self.hung
            or any(f"(SIG{name})" in self.ending for name in _FAULTS)
            or (self.status or 0) > 255
        )


def printable(text: str) -> str:
    """An agent's words, without what a terminal would obey."""
    return _CONTROLS.sub("", text)


class Connection:
    """An agent says that it is alive several times a second while it works.

    One that is silent for `silence` seconds is given up. `echo` gets all that it prints.
    """

    def __init__(
        self,
        command: Sequence[str],
        parcel: bytes,
        silence: float = float("inf"),
        echo: Callable[[bytes], object] | None = None,
        **starting: Any,
    ) -> None:
        pipe = subprocess.PIPE
        self._process: Any = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, **starting
        )
        self._parcel: bytes | None = parcel
        self._silence, self._echo, self._owner = silence, echo, os.getpid()
        self._output = b""
        self._lost: Lost | None = None
        self._turn, self._sending = threading.Lock(), threading.Lock()
        self._began = self._heard = self._worked = self._cpu_seconds = 0.0
        self.sent = 0
        """Bytes, of all calls so far."""
        self._doing: tuple[str, float | None] = ("", None)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @classmethod
    def local(cls, echo: Callable[[bytes], object] | None = None) -> Connection:
        return cls(*local_command(), echo=echo)

    @property
    def output(self) -> str:
        """The end of what the agent, its driver or its ssh has printed."""
        return printable(self._output.decode(errors="replace")).strip()

    def call(
        self,
        method: str,
        *arguments: Any,
        into: Sequence[Memory] = (),
        progress: Progress = silent,
        patience: float = float("inf"),
        while_working: float = 1.0,
    ) -> Any:
        """The blocks of the answer go `into` that memory. What is cancelled ends the agent.

        It may be idle for `patience` seconds, and take `while_working` times as many in all. The
        time in which data travels does not count.
        """
        outcome: list[Any] = []
        with self._turn:
            if self._lost:
                raise self._lost
            self._began = self._heard = time.monotonic()
            self._doing = ("", None)
            talker = threading.Thread(
                target=self._exchange, args=([method, *arguments], into, outcome), daemon=True
            )
            try:
                talker.start()
                talker.join(0.03)
                while talker.is_alive():
                    progress(*self._doing)
                    self._check(patience, while_working)
                    talker.join(0.03)
            except BaseException as error:
                if isinstance(error, KeyboardInterrupt) and method == "time":
                    talker.join(_GRACE_SECONDS)  # Tuning goes on to store what it has found.
                    if outcome[:1] == ["result"]:
                        raise
                self._lost = self._lost or Lost("was stopped")
                self._process.kill()
                talker.join(1)
                raise
            return self._answer(*outcome)

    def close(self) -> None:
        """An agent ends by itself when its input does."""
        if os.getpid() != self._owner:
            return
        self._lost = self._lost or Lost("was closed")
        if not self._sending.acquire(timeout=1):  # A dead link has held up a write.
            self._process.kill()
        with suppress(OSError):
            self._process.stdin.close()
        self._ending(1)
        self._process.stdout.close()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check(self, patience: float, while_working: float) -> None:
        now = time.monotonic()
        waited, idle = now - self._began, now - max(self._began, self._worked)
        if now - self._heard > self._silence:
            self._lost = self._loss(f"was silent for {now - self._heard:.0f} s", None)
        elif idle > patience or waited > patience * while_working:
            self._lost = self._loss(f"hung (no answer in {waited:.0f} s)", None)
        elif waited > _GRACE_SECONDS and abandoned.get()():
            self._lost = Lost("was stopped")
        if self._lost:
            raise self._lost

    def _loss(self, ending: str, status: int | None) -> Lost:
        return Lost(ending, self.output, status)

    def _exchange(self, request: list[Any], into: Sequence[Memory], outcome: list[Any]) -> None:
        unasked = [_MOST_UNASKED]

        def room(number: int, size: int) -> Memory:
            if number < len(into) and size == memoryview(into[number]).nbytes:
                return into[number]
            unasked[0] -= size
            if into or unasked[0] < 0:
                raise ValueError("a block has the wrong size")
            return bytearray(size)

        try:
            if self._parcel is not None:
                self._greet()
            with self._sending:
                wire.send(wire.Watched(self._process.stdin, self._wrote), request)
            while not outcome:
                kind, *body = wire.receive(wire.Watched(self._process.stdout, self._hear), room)
                if kind == "busy":
                    self._note(*body)
                elif kind == "log":
                    log.log(min(int(body[0]), logging.ERROR), "%.4000s", printable(body[1]))
                else:
                    outcome += [kind, body[0], *body[1:2]]
        except (OSError, EOFError):
            outcome[:] = "ended", None
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            outcome[:] = "garbled", error

    def _greet(self) -> None:
        parcel, self._parcel, noise = self._parcel, None, b""
        with suppress(OSError):  # One that never started still has something to say.
            self._process.stdin.write(parcel)
            self._process.stdin.flush()
        while not noise.endswith(wire.GREETING):
            if not (line := self._process.stdout.readline(4096)) or len(noise) > _MOST_NOISE:
                self._output = (noise + self._output)[-_OUTPUT_BYTES:]
                raise EOFError
            noise += line
        self._wrote(0)

    def _wrote(self, count: int) -> None:
        self.sent += count
        self._began = self._heard = time.monotonic()

    def _hear(self, count: int) -> None:
        self._heard = time.monotonic()
        if count > 1000:  # No mere sign of life.
            self._began = self._heard

    def _note(self, message: str, share: float | None, cpu_seconds: float) -> None:
        self._doing = (
            printable(message)[:200],
            None if share is None else min(max(float(share), 0), 1),
        )
        if float(cpu_seconds) > self._cpu_seconds + 0.02:
            self._worked = time.monotonic()
        self._cpu_seconds = float(cpu_seconds)

    def _answer(self, kind: str, value: Any, message: str = "") -> Any:
        if kind == "result":
            return value
        if kind == "error":
            raise _ERRORS.get(str(value), errors.DeviceError)(printable(str(message))[:_MOST_NOISE])
        ending = self._ending(2 if kind == "ended" else 0)
        if kind != "ended":
            ending = f"sent what cannot be understood ({value!s:.100})"
        self._lost = self._loss(ending, self._process.returncode)
        raise self._lost

    def _ending(self, seconds: float) -> str:
        """Wait for the process, or end it. One that is stuck inside the kernel cannot be killed."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._listener.join(0.5)
        with suppress(ValueError, TypeError):
            return f"crashed ({signal.Signals(-self._process.returncode).name})"
        return f"crashed (exit status {self._process.returncode})"

    def _listen(self) -> None:
        with self._process.stderr as stream:
            while printed := os.read(stream.fileno(), 65536):
                self._output = (self._output + printed)[-_OUTPUT_BYTES:]
                if self._echo:
                    self._echo(printed)
