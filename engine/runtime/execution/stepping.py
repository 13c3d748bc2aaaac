"""Run an executor one step at a time, in order to look at the tensors between the steps."""

from collections.abc import Iterator, Sequence

from engine.graph.ops import Array
from engine.runtime.execution.executor import Executor
from engine.runtime.execution.records import Visit


def walk(executor: Executor, arrays: Sequence[Array]) -> Iterator[Visit]:
    """Yield each step with host copies of the tensors that it read and wrote."""
    executor.run_until(0, arrays)
    plan = executor.plan
    buffers = executor.buffers
    constants = plan.graph.constants
    for index, step in enumerate(plan.steps):
        this_step = range(index, index + 1)
        with executor.doing(f"running {step.name}", this_step):
            names = (name for node in step.nodes for name in node.inputs)
            inputs = {name: constants[name] for name in names if name in constants}
            inputs |= {name: buffers.read(plan, tensor) for name, tensor in step.inputs.items()}
            if step.custom:  # An element that the kernel fails to write then shows as NaN.
                buffers.poison(plan, step.result)
                buffers.set_guard(plan, step.result)
            executor.run_steps(this_step)
            outputs = {name: buffers.read(plan, tensor) for name, tensor in step.results.items()}
            overrun = buffers.overrun(plan, step.result) if step.custom else 0
        yield Visit(step, inputs, outputs, overrun)


def first_overflow(executor: Executor, arrays: Sequence[Array]) -> str | None:
    """Return the name of the first step in which a half overflows, if there is one."""
    executor.run_until(0, arrays)
    for index, step in enumerate(executor.plan.steps):
        executor.run_steps(range(index, index + 1))
        with executor.doing(f"running {step.name}"):
            if executor.buffers.take_overflow_flag(executor.plan):
                return step.name
    return None
