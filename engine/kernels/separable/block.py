"""Recognise the block that MobileNets are made of: expand, depthwise convolution, and project."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.graph.ops import Conv, Window
from engine.kernels import channels_last
from engine.kernels.conv.convolution import Convolution
from engine.kernels.task import Task


@dataclass(frozen=True)
class Front:
    """A depthwise convolution and what precedes it. Its channels are the hidden channels."""

    expand: Convolution | None
    """The convolution before it, if any, which is pointwise or a network's first layer."""
    depthwise: Task
    window: Window
    """The depthwise convolution's window."""

    @staticmethod
    def of_merged(task: Task) -> "Front | None":
        """Return a merged task's block, or its front if it ends with the depthwise convolution."""
        if len(task.producers) != 1 or not _is_depthwise(task):
            return Block.of(task)
        (expanding,) = task.producers
        return _front([expanding], replace(task, inputs=(expanding.output,), producers=()))

    def sizes(self, task: Task) -> dict[str, int]:
        """Return the common sizes. `in_height` and `in_width` are those of the depthwise input."""
        sizes = channels_last.sizes(task, self.window) | {"channels": task.inputs[0].shape[1]}
        sizes["in_height"], sizes["in_width"] = self.depthwise.inputs[0].shape[2:]
        return sizes | {"filters": task.output.shape[1]}

    def epilogue_sources(self, task: Task) -> str:
        """Return the function `epilogue`, and those of the layers before the last one."""
        source = task.epilogue.source()
        if not _is_depthwise(task):
            source += self.depthwise.epilogue.source("depthwise_epilogue")
        if self.expand:
            source += self.expand.task.epilogue.source("expand_epilogue")
        return source


@dataclass(frozen=True)
class Block(Front):
    """Two or three convolutions in a row."""

    project: Convolution
    """The last convolution, which is pointwise."""

    @staticmethod
    def of(task: Task) -> "Block | None":
        """Return a merged task as a block, or None if it is not one."""
        if not task.producers:
            return None
        *expanding, depthwise = task.producers
        front = _front(expanding, depthwise)
        project = Convolution.of(replace(task, inputs=(depthwise.output,), producers=()))
        if not (front and project and project.pointwise and _is_ungrouped(project)):
            return None
        if depthwise.epilogue.operands:
            return None
        return Block(front.expand, depthwise, front.window, project)


def merge_block(tasks: Sequence[Task]) -> Task | None:
    """Merge the tasks into one, if they form a block or the front of one."""
    task = Task.merged(tasks)
    return task if Front.of_merged(task) else None


def _front(expanding: Sequence[Task], depthwise: Task) -> Front | None:
    op = depthwise.op
    if not (isinstance(op, Conv) and op.depthwise and op.window.dilation == (1, 1)):
        return None
    if not expanding:
        return Front(None, depthwise, op.window)
    expand = Convolution.of(expanding[0])
    if not (expand and (expand.pointwise or expand.planar) and _is_ungrouped(expand)):
        return None
    return None if expand.task.epilogue.operands else Front(expand, depthwise, op.window)


def _is_depthwise(task: Task) -> bool:
    return isinstance(task.op, Conv) and task.op.depthwise


def _is_ungrouped(conv: Convolution) -> bool:
    op = conv.op
    return isinstance(op, Conv) and op.groups == 1 and op.window.dilation == (1, 1)
