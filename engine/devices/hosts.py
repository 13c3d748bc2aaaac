"""Check the names of hosts, and remember each board's settings in hosts.json."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from engine.devices.device import LOCAL, is_board
from engine.errors import InputError
from engine.storage import settings_folder, store_json

_FORMAT = 1
_HOST_NAME = re.compile(r"(?:\w[\w.@\\+-]*@)?[\w:][\w.:%-]{0,254}")


@dataclass(frozen=True)
class Board:
    """The user's settings for one board."""

    library: str = ""
    """The OpenCL library to use in place of those that are found."""
    python: str = "python3"
    """The command that starts its Python, split as a shell would."""


def host_name(text: str | None) -> str:
    """Check a host's name, and return it as `Device.host` holds it: empty for this process."""
    name = (text or "").strip()
    if name and not _HOST_NAME.fullmatch(name):
        raise InputError(
            f"{name!r} is not a host. Give NAME or USER@NAME, as for ssh, or {LOCAL}. A port or a "
            "key goes into ~/.ssh/config."
        )
    return name


def boards() -> dict[str, Board]:
    """Return the boards that have been reached or configured, by their host names."""
    from pydantic import TypeAdapter

    try:
        stored = json.loads(_file().read_bytes())
        if stored["format"] != _FORMAT:
            raise ValueError("it is from a later Layerscope")
        return TypeAdapter(dict[str, Board]).validate_python(stored["hosts"])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"Cannot read the hosts in {_file()}: {error}. Correct or delete it."
        ) from None


def remember(host: str, board: Board) -> None:
    """Store a board's settings."""
    if not is_board(host_name(host)):
        raise InputError("A library or a Python can be named only for a board. Give its --host.")
    known = boards()
    if known.get(host) != board:
        _store(known | {host: board})


def forget(host: str) -> None:
    """Remove a board's settings."""
    _store({name: board for name, board in boards().items() if name != host})


def _store(known: dict[str, Board]) -> None:
    hosts = {name: asdict(board) for name, board in known.items()}
    store_json(_file(), {"format": _FORMAT, "hosts": hosts})


def _file() -> Path:
    return settings_folder() / "hosts.json"
