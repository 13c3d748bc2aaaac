"""A depthwise convolution with the pointwise ones around it, as MobileNets are made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from engine.graph.ops import Conv, Window
from engine.kernels import channels_last
from engine.kernels.conv.convolution import Convolution
from engine.kernels.task import Task


@dataclass(frozen=True)
class Block:
    """`expand` is a pointwise convolution or a network's first layer, if there is one at all."""

    expand: Convolution | None
    middle: Task
    window: Window
    project: Convolution

    @classmethod
    def of(cls, task: Task) -> Self | None:
        """The block that a merged task is, if it is one."""
        if not task.before:
            return None
        *front, middle = task.before
        last = replace(task, inputs=(middle.output,), before=())
        op, project = middle.op, Convolution.of(last)
        expand = Convolution.of(front[0]) if front else None
        if not (isinstance(op, Conv) and op.depthwise and project and project.pointwise):
            return None
        if front and not (expand and (expand.pointwise or expand.planar)):
            return None
        for part in (*front, middle, last):
            plain = isinstance(part.op, Conv) and part.op.window.dilation == (1, 1)
            if not plain or (part is not middle and getattr(part.op, "groups", 0) > 1):
                return None
        if any(part.epilogue.operands for part in task.before):
            return None
        return cls(expand, middle, op.window, project)

    def sizes(self, task: Task) -> dict[str, int]:
        """The input's height and width are those of the depthwise convolution's."""
        sizes = channels_last.sizes(task, self.window) | {"channels": task.inputs[0].shape[1]}
        sizes["in_height"], sizes["in_width"] = self.middle.inputs[0].shape[2:]
        return sizes | {"filters": self.project.filters}

    def chains(self) -> str:
        """Return the functions for the layers after each convolution."""
        text = self.project.task.epilogue.source() + self.middle.epilogue.source("filtered")
        return text + (self.expand.task.epilogue.source("expanded") if self.expand else "")


def joined(tasks: Sequence[Task]) -> Task | None:
    """One task for all, if they make a block."""
    task = Task.merged(tasks)
    return task if Block.of(task) else None
