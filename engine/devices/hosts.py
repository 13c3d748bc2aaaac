"""Where a device may be: in this process, in an agent beside it, or on a board."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from engine.devices.device import LOCAL, is_board
from engine.errors import InputError
from engine.storage import settings_folder, store_json

_FORMAT = 1
_NAME = re.compile(r"(?:\w[\w.@\\+-]*@)?[\w:][\w.:%-]{0,254}")


@dataclass(frozen=True)
class Board:
    """What the user has said of one."""

    library: str = ""
    """Its OpenCL library, in place of those that are found."""
    python: str = "python3"
    """The command that starts its Python, split as a shell would."""


def host_name(text: str | None) -> str:
    """As a `Device` has it, which is empty for this process."""
    if (name := (text or "").strip()) and not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} is not a host. Give NAME or USER@NAME, as for ssh, or {LOCAL}. A port or a "
            "key goes into ~/.ssh/config."
        )
    return name


def boards() -> dict[str, Board]:
    """Those that have been reached or described, by their hosts' names."""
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
            f"Cannot read the hosts in {_file()}: {error}. Mend or delete it."
        ) from None


def remember(host: str, board: Board) -> None:
    if not is_board(host_name(host)):
        raise InputError("A library or a Python can be named only for a board. Give its --host.")
    if (known := boards()).get(host) != board:
        _store(known | {host: board})


def forget(host: str) -> None:
    _store({name: board for name, board in boards().items() if name != host})


def _store(known: dict[str, Board]) -> None:
    store_json(_file(), {"format": _FORMAT, "hosts": {k: asdict(v) for k, v in known.items()}})


def _file() -> Path:
    return settings_folder() / "hosts.json"
