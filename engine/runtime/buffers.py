"""A network's memory on the device, and the host's arrays that copies go through."""

from typing import Any

import numpy as np
import pyopencl as cl

from engine.graph.ops import Array
from engine.kernels.launch import Constant
from engine.kernels.tensor import DTYPES, WIDEST_VECTOR, Tensor, round_up
from engine.planning.plan import Plan

PAGE = 4096


class Buffers:
    """On a CPU the device works in the host's own arrays, so nothing is held or copied twice."""

    def __init__(self, queue: Any, plan: Plan) -> None:
        self._queue, self._in_host = queue, plan.target.cpu
        slots = [self._allocate(size) for size in plan.slot_bytes]
        self._named = {name: slots[slot] for name, slot in plan.slots.items()}
        self._named |= {name: self._allocate(size) for name, size in plan.scratch_bytes.items()}
        for name, values in plan.constants.items():
            whole = np.zeros(round_up(values.size, WIDEST_VECTOR), np.float32)
            whole[: values.size] = values.ravel()
            self._named[name] = self.upload(Constant.table(name, whole))

    def of(self, tensor: Tensor) -> Any:
        """The buffer that holds a tensor. Scratch space grows when a new candidate needs more."""
        buffer = self._named.get(tensor.buffer)
        if tensor.scratch and (buffer is None or buffer.size < tensor.buffer_bytes):
            self._named[tensor.buffer] = self._allocate(tensor.buffer_bytes)
        return self._named[tensor.buffer]

    def upload(self, constant: Constant) -> Any:
        size, dtype = constant.buffer_bytes, DTYPES[constant.storage]
        buffer = self._allocate(size)
        host = buffer.hostbuf[:size] if self._in_host else np.empty(size, np.uint8)
        with np.errstate(over="ignore"):
            np.copyto(host.view(dtype).reshape(constant.shape), constant.make(), casting="unsafe")
        cl.enqueue_copy(self._queue, buffer, host)
        return buffer

    def pinned(self, tensor: Tensor) -> Array:
        """The host's bytes for a tensor's buffer, which the device reaches without a detour."""
        if self._in_host:
            return self.of(tensor).hostbuf[: tensor.buffer_bytes]
        size, access = tensor.buffer_bytes, cl.map_flags.READ | cl.map_flags.WRITE
        staging = cl.Buffer(self._queue.context, cl.mem_flags.ALLOC_HOST_PTR, size)
        return cl.enqueue_map_buffer(self._queue, staging, access, 0, (size,), np.uint8)[0]

    def read(self, tensor: Tensor) -> Array:
        """A tensor in the model's own layout, once the queue has got there."""
        raw = np.empty(tensor.buffer_bytes, np.uint8)
        cl.enqueue_copy(self._queue, raw, self.of(tensor))
        return np.array(tensor.view(raw), np.float32, order="C")

    def spoil(self, tensor: Tensor) -> None:
        """Fill a tensor with NaN, and leave the rest of its buffer alone."""
        raw = np.empty(tensor.buffer_bytes, np.uint8)
        cl.enqueue_copy(self._queue, raw, self.of(tensor))
        tensor.view(raw)[...] = np.nan
        cl.enqueue_copy(self._queue, self.of(tensor), raw)

    def _allocate(self, size: int) -> Any:
        if not self._in_host:
            return cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, size)
        spacious = np.zeros(size + PAGE, np.uint8)
        start = -spacious.ctypes.data % PAGE
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        return cl.Buffer(self._queue.context, flags, hostbuf=spacious[start : start + size])
