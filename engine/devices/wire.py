"""How messages travel between Layerscope and an agent.

A message is two 32-bit counts, JSON of the first one's length, and as many blocks of bytes as the
second says, each after its 64-bit length. In the JSON, `{"$block": N}` stands for a block.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Callable
from typing import Any

from engine.devices.seam import Memory

GREETING = b"\0Layerscope agent 1\n"
"""An agent's first words. What comes before them is a login script's."""

ALIVE = ["alive"]
"""Tells an agent on a board that the link still stands. It gets no answer."""
_COUNTS, _LENGTH = struct.Struct("<II"), struct.Struct("<Q")
_MOST_JSON, _MOST_BLOCKS = 64 * 2**20, 65536


class Watched:
    """A stream that tells how many bytes have moved, so that a slow link is not a silent one."""

    _PIECE = 1 << 16

    def __init__(self, stream: Any, moved: Callable[[int], None]) -> None:
        self._stream, self._moved, self.flush = stream, moved, stream.flush

    def write(self, data: Memory) -> None:
        whole = memoryview(data)
        for start in range(0, len(whole), self._PIECE):
            self._moved(self._stream.write(whole[start : start + self._PIECE]))

    def readinto(self, memory: memoryview) -> int:
        self._moved(count := self._stream.readinto1(memory))
        return count


def send(stream: Watched, message: Any) -> None:
    blocks: list[memoryview] = []

    def block(value: Memory) -> dict[str, int]:
        blocks.append(memoryview(value).cast("B"))
        return {"$block": len(blocks) - 1}

    text = json.dumps(message, default=block).encode()
    stream.write(_COUNTS.pack(len(text), len(blocks)) + text)
    for each in blocks:
        stream.write(_LENGTH.pack(len(each)))
        stream.write(each)
    stream.flush()


def receive(stream: Watched, room: Callable[[int, int], Memory]) -> Any:
    """`room` gives the memory for a block, by its number and size, or raises `ValueError`.

    So does anything else that is no message. The stream's end raises `EOFError`.
    """
    length, count = _COUNTS.unpack(_fill(stream, bytearray(_COUNTS.size)))
    if length > _MOST_JSON or count > _MOST_BLOCKS:
        raise ValueError("a message is too long")
    text, blocks = _fill(stream, bytearray(length)), []
    for number in range(count):
        (size,) = _LENGTH.unpack(_fill(stream, bytearray(_LENGTH.size)))
        blocks.append(_fill(stream, room(number, size)))
    try:
        return json.loads(text, object_hook=lambda o: blocks[o["$block"]] if "$block" in o else o)
    except (LookupError, TypeError, RecursionError) as error:
        raise ValueError("a message is damaged") from error


def _fill(stream: Watched, memory: Memory) -> Memory:
    rest = memoryview(memory).cast("B")
    while len(rest):
        if not (count := stream.readinto(rest[: 1 << 20])):
            raise EOFError
        rest = rest[count:]
    return memory
