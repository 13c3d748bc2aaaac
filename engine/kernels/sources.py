"""Read the `.cl` files, resolve their `#include` lines, and list the names that they define."""

import re
from functools import cache
from pathlib import Path

_INCLUDE = re.compile(r'^#include "(\w+)\.cl"\n+', re.MULTILINE)
_DEFINITION = re.compile(
    r"^(?:INLINE|NOINLINE) \w+ (\w+)\(|^KERNEL\w*\((\w+)|^constant \w+ (\w+)\["
    r"|^typedef .*? (\w+)(?: __attribute__.*)?;$",
    re.MULTILINE,
)
_DEFINED_BY_MACRO = re.compile(r"DEFINE_(READ|WRITE)\((\w+)\)")


@cache
def kernel_files() -> dict[str, Path]:
    """Return every `.cl` file by its stem, which is also the name of its kernel if it has one."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*/*.cl"))}


@cache
def kernel_text(name: str) -> str:
    return kernel_files()[name].read_text(encoding="utf-8")


@cache
def with_includes(name: str) -> list[str]:
    """Return the files that `name` includes, directly or not and each once, followed by `name`."""
    needed = (
        file for other in _INCLUDE.findall(kernel_text(name)) for file in with_includes(other)
    )
    return [*dict.fromkeys(needed), name]


@cache
def symbols(*names: str) -> tuple[str, ...]:
    """Return the kernels, functions, types and tables defined by these files or their includes."""
    text = "\n".join(map(whole_text, names))
    generated = [
        f"{verb.lower()}_{storage}"
        for verb, storage in _DEFINED_BY_MACRO.findall(text)
        if storage != "type"  # That match is the macro's own definition.
    ]
    return *defined_in(text), *generated


def defined_in(text: str) -> list[str]:
    return ["".join(groups) for groups in _DEFINITION.findall(text)]


def whole_text(*names: str) -> str:
    """Return the files' text after that of their includes, which a driver could not find itself."""
    files = dict.fromkeys(file for name in names for file in with_includes(name))
    return "\n".join(_INCLUDE.sub("", kernel_text(file)) for file in files)
