"""The format of the messages between Layerscope and an agent.

A message is two 32-bit counts, then JSON whose length is the first count, then as many blocks of
bytes as the second count says, each after its 64-bit length. In the JSON, `{"$block": N}` stands
for block N.

A library such as execnet is not used, because a login script may print before the agent starts, and
every length that arrives must be checked.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Callable
from typing import Any

from engine.devices.interface import Memory

GREETING = b"\0Layerscope agent 1\n"
"""The first bytes that an agent sends. Anything before them was printed by a login script."""

KEEP_ALIVE = ["alive"]
"""The message that tells an agent on a board that the link is still up. It gets no answer."""

PYTHON_ERROR_STATUS = 70
"""The exit status of an agent that has printed the traceback of an unexpected exception."""

_HEADER = struct.Struct("<II")
_BLOCK_LENGTH = struct.Struct("<Q")
_MAX_JSON_BYTES = 64 * 2**20
_MAX_BLOCKS = 65536
_WRITE_CHUNK_BYTES = 1 << 16
_READ_CHUNK_BYTES = 1 << 20


class CountingStream:
    """A stream that reports each chunk's size, so that a slow link is not taken for a dead one."""

    def __init__(self, stream: Any, on_chunk: Callable[[int], None] = lambda size: None) -> None:
        self._stream = stream
        self._on_chunk = on_chunk

    def write(self, data: Memory) -> None:
        whole = memoryview(data)
        for start in range(0, len(whole), _WRITE_CHUNK_BYTES):
            self._on_chunk(self._stream.write(whole[start : start + _WRITE_CHUNK_BYTES]))

    def flush(self) -> None:
        self._stream.flush()

    def fill(self, memory: Memory) -> Memory:
        """Read until `memory` is full, and return it. The end of the stream raises `EOFError`."""
        rest = memoryview(memory).cast("B")
        while len(rest):
            count = self._stream.readinto1(rest[:_READ_CHUNK_BYTES])
            if not count:
                raise EOFError
            self._on_chunk(count)
            rest = rest[count:]
        return memory


def send(stream: CountingStream, message: Any) -> None:
    """Send JSON data, in which any object with the buffer protocol travels as a block."""
    blocks: list[memoryview] = []

    def add_block(value: Memory) -> dict[str, int]:
        blocks.append(memoryview(value).cast("B"))
        return {"$block": len(blocks) - 1}

    text = json.dumps(message, default=add_block).encode()
    stream.write(_HEADER.pack(len(text), len(blocks)) + text)
    for block in blocks:
        stream.write(_BLOCK_LENGTH.pack(len(block)))
        stream.write(block)
    stream.flush()


def receive(stream: CountingStream, memory_for: Callable[[int, int], Memory]) -> Any:
    """Receive one message. `memory_for` returns the memory for a block, given its index and size.

    Anything that is not a message raises `ValueError`, and the end of the stream `EOFError`.
    """
    length, count = _HEADER.unpack(stream.fill(bytearray(_HEADER.size)))
    if length > _MAX_JSON_BYTES or count > _MAX_BLOCKS:
        raise ValueError("a message is too long")
    text = stream.fill(bytearray(length))
    blocks = []
    for index in range(count):
        (size,) = _BLOCK_LENGTH.unpack(stream.fill(bytearray(_BLOCK_LENGTH.size)))
        blocks.append(stream.fill(memory_for(index, size)))

    def resolve(fields: dict[str, Any]) -> Any:
        return blocks[fields["$block"]] if "$block" in fields else fields

    try:
        return json.loads(text, object_hook=resolve)
    except (LookupError, TypeError, RecursionError) as error:
        raise ValueError("a message is damaged") from error
