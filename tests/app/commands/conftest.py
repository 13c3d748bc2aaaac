import json
from dataclasses import dataclass

import pytest

from app.main import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def layerscope(capsys, device, monkeypatch, tmp_path):
    """Run a command line in this process: in `tmp_path`, on the device under test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYOPENCL_CTX", device.id)

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call
