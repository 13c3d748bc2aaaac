"""Time every candidate of the five networks' steps on a big GPU, and write the tuning to ship.

    python -m tests.benchmarks.sweep --choices engine/runtime/tuned/H100.json

It does the work of `layerscope tune` with a process on every core, since building the candidates
takes far longer than timing them.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import engine
from engine.devices import handle, select
from engine.graph.reference import relative_error
from engine.kernels.tensor import DTYPES
from engine.planning import timings
from engine.planning.plan import Options
from engine.planning.planner import make_plan
from tests.benchmarks.speed import NAMES, exported

SAMPLE_BYTES = 2**20


def plans(arguments, device):
    models = [engine.load(exported(name)) for name in arguments.models]
    settings = itertools.product(arguments.precision, arguments.batch, models)
    return [
        make_plan(model, device, Options(precision, batch)) for precision, batch, model in settings
    ]


def fill(cl, queue, buffer, values):
    for start in range(0, buffer.size, values.nbytes):
        cl.enqueue_copy(
            queue, buffer, values.view(np.uint8)[: buffer.size - start], dst_offset=start
        )


def time_step(cl, queue, plan, step, count, clock):
    """Milliseconds by label; None for a candidate that fails or disagrees with the first."""
    from engine.runtime.binding import bind

    from engine.runtime.buffers import Buffers
    from engine.runtime.programs import Programs

    programs, buffers = (
        Programs(queue.context, plan.target.device, ""),
        Buffers(queue, replace(plan, steps=())),
    )
    noise = np.random.default_rng(0).random(2**22, np.float32)
    for tensor in step.inputs.values():
        fill(cl, queue, buffers.of(tensor), noise.astype(DTYPES[tensor.storage]))
    output, uploaded, bound, times, first = buffers.of(step.result), {}, [], {}, None
    for candidate in sorted(step.candidates, key=lambda c: c.cost)[:count]:
        try:
            bound.append(bind(candidate, step.flops, programs, buffers, uploaded))
            uploaded |= bound[-1].constants
        except engine.Error as error:
            times[candidate.label] = None
            print(candidate.label, str(error)[-200:], flush=True)
    with clock:
        ballast = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 2**30)
        for rival in bound:
            sample = np.zeros(min(SAMPLE_BYTES, step.result.buffer_bytes), np.uint8)
            cl.enqueue_copy(queue, output, sample)
            # The GPU is kept busy while the host queues, so that only the kernels are timed.
            cl.enqueue_fill_buffer(queue, ballast, np.float32(0), 0, ballast.size)
            runs = [rival.enqueue(queue) for _ in range(7)]
            cl.enqueue_copy(queue, sample, output)
            values = sample.view(DTYPES[step.result.storage]).astype(np.float32)
            first = values if first is None else first
            ms = sorted(run[-1].profile.end - run[0].profile.start for run in runs)[2] / 1e6
            right = relative_error(np.nan_to_num(values), np.nan_to_num(first)) < 5e-3
            times[rival.candidate.label] = ms if right else None
            if not right:
                print("wrong:", step.task.signature, rival.candidate.label, flush=True)
    return times


def work(arguments, turn, clock, results, deadline):
    device = select(arguments.device)
    import pyopencl as cl

    profiling = cl.command_queue_properties.PROFILING_ENABLE
    queue = cl.CommandQueue(cl.Context([handle(device)]), properties=profiling)
    steps = {s.task.signature: (plan, s) for plan in plans(arguments, device) for s in plan.steps}
    jobs = [(key, plan, step) for key, (plan, step) in steps.items() if len(step.candidates) > 1]
    jobs.sort(key=lambda job: (-job[2].flops // job[1].options.batch, job[0]))
    while time.time() < deadline:
        with turn.get_lock():
            index, turn.value = turn.value, turn.value + 1
        if index >= len(jobs):
            break
        key, plan, step = jobs[index]
        results[key] = time_step(cl, queue, plan, step, arguments.candidates, clock)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=NAMES)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--precision", nargs="+", default=["fp32", "fp16"])
    parser.add_argument("--batch", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--candidates", type=int, default=40, help="how many of the best-ranked")
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--choices", type=Path, required=True, help="the file to update")
    parser.add_argument("--times", type=Path, help="also write every time, to fit the ranking by")
    arguments = parser.parse_args()
    for name in arguments.models:
        exported(name)
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager:
        results = manager.dict()
        shared = (
            arguments,
            spawn.Value("i"),
            spawn.Lock(),
            results,
            time.time() + arguments.seconds,
        )
        workers = [spawn.Process(target=work, args=shared) for _ in range(os.cpu_count())]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        times = dict(results)
    stored = json.loads(arguments.choices.read_text())
    stored["choices"] |= {key: label for key in times if (label := timings.best(times[key]))}
    arguments.choices.write_text(json.dumps(stored, indent=0, sort_keys=True) + "\n")
    if arguments.times:
        arguments.times.write_text(json.dumps(times))
    print(f"{len(times)} steps, {sum(map(len, times.values()))} candidates")


if __name__ == "__main__":
    main()
