"""Ctrl-C, SIGTERM and SIGHUP, which all ask the program to save its work and end."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

STATUS_OFFSET = 128
"""A shell's exit status for a signal is its number plus this."""
ECHO_S = 1.0
"""Signals this close together are one request: `timeout` and a closing terminal each send two."""
PATIENCE_S = 10.0
"""How long SIGTERM and SIGHUP wait for a driver call to return, before the process just ends."""

_NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_OUTPUT_DESCRIPTORS = 1, 2


def _raise_interrupt() -> None:
    raise KeyboardInterrupt


class Interrupts:
    """Handles the signals while it is entered. By default, each raises `KeyboardInterrupt`.

    A signal that the parent has set to be ignored, as `nohup` does, stays ignored.
    """

    def __init__(self, stop: Callable[[], None] = _raise_interrupt) -> None:
        self.received: int | None = None
        """The number of the first signal."""
        self._stop = stop
        self._received_at = 0.0
        self._is_postponing = False
        self._is_pending = False
        self._terminals = [each for each in _OUTPUT_DESCRIPTORS if os.isatty(each)]
        self._cleanup = ExitStack()

    def __enter__(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        _entered.append(self)
        self._cleanup.callback(_entered.pop)
        self._cleanup.enter_context(self._watchdog())
        for number in _SIGNALS:
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._cleanup.callback(signal.signal, number, signal.signal(number, self._handle))

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def _handle(self, number: int, frame: object) -> None:
        self._leave_closed_terminals()
        now = time.monotonic()
        is_first = self.received is None
        if is_first:
            self.received = number
        elif now - self._received_at < ECHO_S:
            return
        self._received_at = now
        is_insistent = number == signal.SIGINT and not is_first
        if self._is_postponing and not is_insistent:
            self._is_pending = True
        else:
            self._stop()

    def _leave_closed_terminals(self) -> None:
        """Discard output to a terminal that has hung up, where every write would fail."""
        for descriptor in self._terminals:
            if not os.isatty(descriptor):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)

    @contextmanager
    def _watchdog(self) -> Iterator[None]:
        """End the process if a call into a driver keeps the handler from ever running."""
        finished = threading.Event()
        reader, writer = socket.socketpair()

        def watch() -> None:
            while numbers := reader.recv(1):
                number = numbers[0]
                asks_to_end = number in _SIGNALS and number != signal.SIGINT
                if asks_to_end and not finished.wait(PATIENCE_S) and self.received is None:
                    os._exit(STATUS_OFFSET + number)

        writer.setblocking(False)
        previous = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        thread = threading.Thread(target=watch, name="interrupts", daemon=True)
        thread.start()
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
            finished.set()
            writer.shutdown(socket.SHUT_WR)
            thread.join()
            writer.close()
            reader.close()


_entered: list[Interrupts] = []


def reclaim_signals() -> None:
    """Take the signals back from a driver. Call it on the main thread after opening a device.

    PoCL's LLVM installs handlers that work only once. They pass a signal on, but a second one
    that follows at once, as from `timeout`, would end the process with nothing saved.
    """
    if _entered:
        for number in _SIGNALS:
            handler = signal.getsignal(number)
            if handler is not None:
                signal.signal(number, handler)


@contextmanager
def postponed() -> Iterator[None]:
    """Let a block that writes files finish before a signal takes effect.

    A second Ctrl-C does not wait.
    """
    if not _entered or _entered[-1]._is_postponing:
        yield
        return
    interrupts = _entered[-1]
    interrupts._is_postponing = True
    try:
        yield
    finally:
        interrupts._is_postponing = False
    if interrupts._is_pending:
        interrupts._is_pending = False
        interrupts._stop()
