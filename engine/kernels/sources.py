"""The `.cl` files, and those that each needs."""

import re
from functools import cache
from pathlib import Path

_INCLUDE = re.compile(r'^#include "(\w+)\.cl"\n+', re.MULTILINE)
_DEFINITION = re.compile(
    r"^(?:INLINE|NOINLINE) \w+ (\w+)\(|^KERNEL\w*\((\w+)|^constant \w+ (\w+)\["
    r"|^typedef .*? (\w+)(?: __attribute__.*)?;$",
    re.MULTILINE,
)
_STAMPED = re.compile(r"DEFINE_(READ|WRITE)\((\w+)\)")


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


@cache
def symbols(*names: str) -> tuple[str, ...]:
    """The kernels, functions, types and tables that these files and their includes define."""
    text = "\n".join(map(whole_text, names))
    stamped = (f"{verb.lower()}_{kind}" for verb, kind in _STAMPED.findall(text) if kind != "type")
    return *defined_in(text), *stamped


def defined_in(text: str) -> list[str]:
    return ["".join(groups) for groups in _DEFINITION.findall(text)]


def whole_text(name: str) -> str:
    return "\n".join(_INCLUDE.sub("", kernel_text(file)) for file in with_includes(name))
