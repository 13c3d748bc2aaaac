"""A board for tests: a real sshd on loopback, behind a link that can be slowed, frozen and cut."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from engine.devices import Board, remember, surveys

HOST = "board"
PYTHON = shlex.join([os.environ.get("BOARD_PYTHON") or os.path.realpath(sys.executable), "-IS"])
"""It sees no package."""


class Link:
    """`sent` counts the bytes to the board."""

    def __init__(self, port):
        self.delay, self.frozen, self.sent, self._ends = 0, False, 0, []
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def cut(self):
        for end in self._ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def close(self):
        self._ends.append(self._server)
        self.cut()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                near = self._server.accept()[0]
                self._ends += [near, far := socket.create_connection(("127.0.0.1", port))]
                for ends in (near, far, True), (far, near, False):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target, outward):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                self.sent += len(data) * outward
                time.sleep(self.delay)
                if not self.frozen:
                    target.sendall(data)
            if not self.frozen:
                target.shutdown(socket.SHUT_WR)


class Server:
    def __init__(self, folder, process, link):
        self.folder, self.process, self.link = folder, process, link

    def agents(self):
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [child] * (child.name().startswith("python") and bool(child.cmdline()))
        return found

    def configure(self, **changes):
        """Write the desktop's ssh configuration."""
        settings = {
            "HostName": "127.0.0.1", "Port": self.link.port, "User": getpass.getuser(),
            "IdentityFile": self.folder / "key", "IdentitiesOnly": "yes", "HostKeyAlias": HOST,
            "UserKnownHostsFile": self.folder / "known", "GlobalKnownHostsFile": os.devnull,
        } | changes  # fmt: skip
        (self.folder / "config").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(folder, monkeypatch, library="", python=PYTHON):
    """`HOST` names it. Its cache is `folder / "cache"`."""
    if not (sshd := shutil.which("sshd", path="/usr/sbin")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "it needs OpenSSH's server"
        )
    with suppress(OSError):
        Path("/run/sshd").mkdir(exist_ok=True)
    for name in "host", "key":
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
    (folder / "known").write_text(f"{HOST} {(folder / 'host.pub').read_text()}")
    options = {
        "ListenAddress": f"127.0.0.1:{(port := free_port())}", "StrictModes": "no", "UsePAM": "no",
        "AuthorizedKeysFile": folder / "key.pub", "PidFile": "none", "PasswordAuthentication": "no",
        "SetEnv": f"LAYERSCOPE_CACHE={folder / 'cache'} HOME={folder}",
    }  # fmt: skip
    command = [sshd, "-De", "-oLogLevel=INFO", "-f", os.devnull, "-h", folder / "host"]
    command += [f"-o{name}={value}" for name, value in options.items()]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        assert b"listening" in process.stderr.readline()
        server = Server(folder, process, Link(port))
        server.configure()
        monkeypatch.setenv("LAYERSCOPE_SSH", shlex.join(["ssh", "-F", str(folder / "config")]))
        monkeypatch.setattr(surveys, "_surveys", {})
        remember(HOST, Board(library, python))
        try:
            yield server
        finally:
            server.link.close()
            process.terminate()


def ends(processes):
    """Whether they all do, given ample time."""
    return bool(processes) and not psutil.wait_procs(processes, 60)[1]
