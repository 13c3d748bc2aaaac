"""The `.cl` files, and those that each needs."""

import re
from functools import cache
from pathlib import Path

_INCLUDE = re.compile(r'^#include "(\w+)\.cl"\n+', re.MULTILINE)


@cache
def kernel_files() -> dict[str, Path]:
    """Every `.cl` file by its name, which is also that of the kernel in it."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*/*.cl"))}


@cache
def kernel_text(name: str) -> str:
    return kernel_files()[name].read_text(encoding="utf-8")


@cache
def with_includes(name: str) -> list[str]:
    """The files that `name` needs, each once, and then itself. A driver could not find them."""
    needed = (
        file for other in _INCLUDE.findall(kernel_text(name)) for file in with_includes(other)
    )
    return [*dict.fromkeys(needed), name]


def whole_text(name: str) -> str:
    return "\n".join(_INCLUDE.sub("", kernel_text(file)) for file in with_includes(name))
