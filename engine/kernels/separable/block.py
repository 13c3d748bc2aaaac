"""Recognise the block that MobileNets are made of: expand, depthwise convolution, and project."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from engine.graph.ops import Conv, Window
from engine.kernels import channels_last
from engine.kernels.conv.convolution import Convolution
from engine.kernels.task import Task


@dataclass(frozen=True)
class Block:
    """Two or three convolutions in a row. The channels between them are the hidden channels."""

    expand: Convolution | None
    """The first convolution, if there are three. It is pointwise, or a network's first layer."""
    depthwise: Task
    window: Window
    """The depthwise convolution's window."""
    project: Convolution
    """The last convolution, which is pointwise."""

    @classmethod
    def of(cls, task: Task) -> Self | None:
        """Return a merged task as a block, or None if it is not one."""
        if not task.producers:
            return None
        *expanding, depthwise = task.producers
        projecting = replace(task, inputs=(depthwise.output,), producers=())
        op = depthwise.op
        project = Convolution.of(projecting)
        expand = Convolution.of(expanding[0]) if expanding else None
        if not (isinstance(op, Conv) and op.depthwise and project and project.pointwise):
            return None
        if expanding and not (expand and (expand.pointwise or expand.planar)):
            return None
        for part in (*expanding, depthwise, projecting):
            if not isinstance(part.op, Conv) or part.op.window.dilation != (1, 1):
                return None
            if part is not depthwise and part.op.groups > 1:
                return None
        if any(part.epilogue.operands for part in task.producers):
            return None
        return cls(expand, depthwise, op.window, project)

    def sizes(self, task: Task) -> dict[str, int]:
        """Return the common sizes. `in_height` and `in_width` are those of the depthwise input."""
        sizes = channels_last.sizes(task, self.window) | {"channels": task.inputs[0].shape[1]}
        sizes["in_height"], sizes["in_width"] = self.depthwise.inputs[0].shape[2:]
        return sizes | {"filters": self.project.filters}

    def epilogue_sources(self) -> str:
        """Return the functions `epilogue`, `depthwise_epilogue` and `expand_epilogue`."""
        source = self.project.task.epilogue.source()
        source += self.depthwise.epilogue.source("depthwise_epilogue")
        if self.expand:
            source += self.expand.task.epilogue.source("expand_epilogue")
        return source


def merge_block(tasks: Sequence[Task]) -> Task | None:
    """Merge the tasks into one, if they form a block."""
    task = Task.merged(tasks)
    return task if Block.of(task) else None
