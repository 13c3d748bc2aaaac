"""Run a Linux program from a Windows one under wine, with its three streams and its exit status.

wine can start a Linux program, but neither wait for it nor give it pipes. So the Windows side
starts this file in Linux's Python, which connects back with a socket for each stream.
"""

import ctypes
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

IS_WINE = "LINUX_PYTHON" in os.environ and sys.platform == "win32"
"""Whether this is Windows' Python as `tests/windows/wine.py` starts it."""
COMMAND = [sys.executable, __file__]
"""Runs the Linux program whose name and arguments follow."""
_START_SECONDS = 120


def path_of(path):
    """Return Linux's name for a Windows path."""
    convert = ctypes.CDLL("kernel32").wine_get_unix_file_name
    convert.restype = ctypes.c_char_p
    return convert(str(Path(path).absolute())).decode()


def run(command):
    """Run the command in this folder, and return its exit status."""
    with socket.create_server(("127.0.0.1", 0)) as server, tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.json")
        job.write_text(json.dumps([server.getsockname()[1], path_of("."), command]))
        python = [os.environ["LINUX_PYTHON"], "-IS", path_of(__file__), path_of(job)]
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        subprocess.run(["start.exe", "/unix", *python], **quiet)
        server.settimeout(_START_SECONDS)
        given, output, errors, status = (server.accept()[0] for _ in range(4))
    threading.Thread(target=_send_input, args=(given,), daemon=True).start()
    copying = threading.Thread(target=_copy, args=(errors, sys.stderr.buffer))
    copying.start()
    _copy(output, sys.stdout.buffer)
    copying.join()
    return int(status.recv(16))


def _send_input(link):
    with suppress(OSError):
        while data := os.read(0, 65536):
            link.sendall(data)
        link.shutdown(socket.SHUT_WR)


def _copy(link, stream):
    with suppress(OSError):
        while data := link.recv(65536):
            stream.write(data)
            stream.flush()


def _run_on_linux(job):
    port, folder, command = json.loads(Path(job).read_text())
    *streams, status = (socket.create_connection(("127.0.0.1", port)) for _ in range(4))
    for link in streams:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    given, output, errors = streams
    variables = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"}
    code = subprocess.call(
        command, cwd=folder, env=variables, stdin=given, stdout=output, stderr=errors
    )
    status.sendall(b"%d" % code)


if __name__ == "__main__":
    if sys.platform == "win32":
        os._exit(run(sys.argv[1:]))  # A thread may still be reading the input.
    _run_on_linux(sys.argv[1])
