"""The command queues of one context."""

from functools import cached_property

from engine.devices.opencl.backend import Context, Queue


class Queues:
    """Creates each queue when it is first needed."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @cached_property
    def main(self) -> Queue:
        """The queue for ordinary runs. Launches cost about half as much without profiling."""
        return self._context.create_queue(profiling=False)

    @cached_property
    def profiling(self) -> Queue:
        """The queue that records when each command starts and ends."""
        return self._context.create_queue(profiling=True)

    @cached_property
    def uploads(self) -> Queue:
        """The queue for uploads that overlap the kernels of the main queue."""
        return self._context.create_queue(profiling=False)
