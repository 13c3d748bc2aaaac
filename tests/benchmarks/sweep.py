"""Time the candidates of many networks' steps on a GPU, to hold the predictions against.

    python -m tests.benchmarks.sweep five --times times.json

It uses a process on every core, since building the candidates takes far longer than timing them.
"""

import argparse
import itertools
import json
import multiprocessing
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import engine
from engine.devices import opened, select
from engine.devices.interface import Commands
from engine.graph.reference import relative_error
from engine.kernels import families
from engine.kernels.tensor import DTYPES
from engine.machine import cores
from engine.planning.binding import BoundPlan, buffer_of, program_of
from engine.planning.limits import obstacle
from engine.planning.plan import Options
from engine.planning.planner import make_plan
from engine.runtime.execution.buffers import Buffers
from engine.runtime.execution.programs import Programs
from engine.runtime.findings.stored import stored_findings
from tests.benchmarks.speed import FIVE, WIDE, exported, processes

SAMPLE_BYTES = 2**18


def time_step(driver, plan, step, count, clock):
    """Microseconds by label; None for a candidate that fails or disagrees with the first."""
    programs, buffers, bound, times = Programs(driver), Buffers(driver), [], {}
    rivals = [c for c in families.candidates(step.task) if not obstacle(c)][:count]
    wanted = {(p := program_of(plan, x)).name: p for c in rivals for x in c.launches}
    programs.built.update(zip(wanted, driver.build(list(wanted.values())), strict=True))
    for candidate in rivals:
        try:
            bound.append(programs.bind_step(plan, 0, replace(step, candidate=candidate)))
            buffers.provide(bound[-1].scratch, bound[-1].constants)
        except engine.Error as error:
            times[candidate.label] = None
            print(candidate.label, str(error)[:300], flush=True)
    names = {name for each in bound for call in each.calls for name in call.arguments}
    slots = {f"slot {slot}": size for slot, size in enumerate(plan.slot_bytes)}
    tables = {k: v for k, v in BoundPlan(plan, ()).constants.items() if k in names}
    buffers.provide({name: size for name, size in slots.items() if name in names}, tables)
    noise = np.random.default_rng(0).random(2**22, np.float32)
    for tensor in step.inputs.values():
        if tensor.buffer not in plan.constants:
            values = noise.astype(DTYPES[tensor.storage]).view(np.uint8)
            for start in range(0, tensor.buffer_bytes, len(values)):
                driver.write(buffer_of(plan, tensor), values[: tensor.buffer_bytes - start], start)
    output, first = buffer_of(plan, step.result), None
    with clock:
        for each in bound:
            sample = np.zeros(min(SAMPLE_BYTES, step.result.buffer_bytes), np.uint8)
            driver.write(output, sample)
            driver.bind("race", Commands((), each.calls * 5, ()))
            (run,) = driver.time("race", (), (), 1, events=True, gated=True)
            driver.read(output, sample)
            values = np.nan_to_num(sample.view(DTYPES[step.result.storage]).astype(np.float32))
            first = values if first is None else first
            spans = np.array(run.events).reshape(5, -1)
            label, error = each.step.candidate.label, relative_error(values, first)
            times[label] = (
                float(np.median(spans[:, -1] - spans[:, 0])) / 1e3 if error < 2e-2 else None
            )
    driver.release(["race"])
    buffers.keep_only(None)
    return times


def work(name, precision, batch, share, arguments, claimed, clock, deadline):
    """The plan's steps that no other process has taken, the slowest first."""
    device, results = select(arguments.device), {}
    plan = make_plan(
        engine.load(exported(name)), device, Options(precision, batch), stored_findings(device)
    )
    with opened(device) as driver:
        for step in sorted(plan.steps, key=lambda step: -step.candidate.predicted_us):
            key, own = f"{precision} {step.task.signature}", (name, batch, share)
            if (
                time.time() < deadline
                and key not in results
                and claimed.setdefault(key, own) == own
            ):
                results[key] = time_step(driver, plan, step, arguments.candidates, clock)
                claimed[key] = results[key]
    return [(f"{precision} {s.task.signature}", s.candidate.label) for s in plan.steps]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "cases", nargs="+", help="MODEL[:PRECISION[:BATCH]]; five and wide are sets"
    )
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--candidates", type=int, default=16, help="how many of the best-ranked")
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--times", type=Path, required=True, help="a JSON file for every time")
    arguments = parser.parse_args()
    cases = []
    for word, precision, batch in (f"{case}::".split(":")[:3] for case in arguments.cases):
        names, batches = (
            {"five": FIVE, "wide": WIDE}.get(word, [word]),
            [int(batch)] if batch else [32, 1],
        )
        cases += itertools.product(names, [precision or "fp16"], batches)
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, processes(cores()) as pool:
        list(pool.map(exported, {name for name, _, _ in cases}))
        shared = (
            arguments,
            (claimed := manager.dict()),
            manager.Lock(),
            time.time() + arguments.seconds,
        )
        jobs = [pool.submit(work, *case, share, *shared) for share in (0, 1) for case in cases]
        failures = [job.exception() for job in jobs]
        times = {key: each for key, each in claimed.items() if isinstance(each, dict)}
    arguments.times.write_text(json.dumps(times))
    losses = []
    for case, job, failure in zip(cases, jobs, failures, strict=False):
        steps = [
            (times[k], label)
            for k, label in ([] if failure else job.result())
            if times.get(k, {}).get(label)
        ]
        best = sum(min(filter(None, each.values())) for each, _ in steps)
        losses += [sum(each[label] for each, label in steps) / best] if best else []
        print(
            *case,
            failure or f"{len(steps)} steps, at best {best:.0f} us",
            *[f"{losses[-1]:.2f}"] * bool(best),
        )
    print(f"The rules' choices take {statistics.geometric_mean(losses):.2f} times the best.")


if __name__ == "__main__":
    main()
