"""How the window holds up: stalls, throughput beside the command line, scaling and leaks.

    python -m tests.benchmarks.window [--images 1000] [--switches 200] [--model shapes]
                                      [--data shapes-val] [--seconds 30]

Each part runs in a process of its own. Without a display, Qt draws off screen.
"""

import argparse
import gc
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from engine.examples import EXAMPLE_SET, EXAMPLES

TICK_MS = 5


@contextmanager
def opened(*paths, device):
    """A window that is set up as `layerscope` sets it up, and has come to rest."""
    from PySide6.QtWidgets import QApplication

    from app.window import keep_responsive
    from tests.app import driving

    app = QApplication([])
    with tempfile.TemporaryDirectory() as os.environ["LAYERSCOPE_SETTINGS"]:
        window = driving.start(*paths, device=device)
        keep_responsive(app)
        driving.settle(window)
        yield window
        driving.close(window)


def run_until(window, done):
    """Run the event loop, and return the longest stall in ms and the largest resident size."""
    from PySide6.QtCore import QEventLoop, Qt, QTimer

    loop, process, ticks, sizes = QEventLoop(), psutil.Process(), [time.perf_counter()], []

    def tick():
        ticks.append(time.perf_counter())
        if len(ticks) % 20 == 2:
            sizes.append(process.memory_info().rss)
        if done():
            loop.quit()

    timer = QTimer(interval=TICK_MS, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start()
    loop.exec()
    timer.stop()
    errors = [n.text for n in window.session.notices.posted.values() if n.level == "error"]
    assert not errors, errors
    return np.diff(ticks).max() * 1e3, max(sizes)


def resting(window):
    return all(worker.idle for worker in window.session.workers)


def load_yolov1(weights, device):
    """With an empty cache of programs."""
    from tests.app.driving import drop

    os.environ.update(LAYERSCOPE_CACHE=str(weights.parent / "cache"), POCL_KERNEL_CACHE="0")
    with opened(device=device) as window:
        drop(window, weights)
        stall_ms, _ = run_until(window, lambda: resting(window))
        assert window.session.active.loaded.model.name == "yolov1"
        return stall_ms


def run_folder(model, folder, device):
    from tests.app.driving import drop

    with opened(model, device=device) as window:
        session, began = window.session, time.perf_counter()
        drop(window, folder)
        opening_ms, _ = run_until(window, lambda: resting(window))
        running = time.perf_counter()
        session.run_all()
        stall_ms, size = run_until(window, lambda: not session.batch.running)
        ended = time.perf_counter()
        counting_ms, _ = run_until(window, lambda: resting(window))
        assert not session.gallery.waiting
        assert not any(answer.error for answer in session.gallery.answers.values())
        rate = session.batch.runs / (ended - running)
        return max(opening_ms, stall_ms, counting_ms), rate, ended - began, size


def optimize(model, data, seconds, cache, device):
    """The longest stall of a search for twice the speed, and the number of its variants."""
    os.environ["LAYERSCOPE_CACHE"] = str(cache)  # An earlier search would be resumed.
    with opened(model, device=device) as window:
        optimizer = window.session.optimizer
        optimizer.open_dataset(Path(data))
        window.reveal("Goal")
        run_until(window, lambda: resting(window))
        optimizer.seconds = seconds
        optimizer.start()
        stall_ms, _ = run_until(window, lambda: resting(window))
        return stall_ms, len(optimizer.result.measured)


def big_graph(folder, device):
    """Of 2,000 layers in no blocks: the seconds to lay it out, and the longest stall and frame."""
    from tests.engine.checking.networks import tangle

    with opened(tangle(folder / "tangle.onnx", 2000), device=device) as window:
        canvas, began = window.graph.canvas, time.perf_counter()
        window.reveal("Graph")
        stall_ms, _ = run_until(window, lambda: canvas.diagram and resting(window))
        seconds, frames = time.perf_counter() - began, []
        assert len(canvas.diagram.tree.listing) > 2000
        for zoom in 1, 0.45, 0.04:
            canvas.zoom_by(zoom / canvas.zoom)
            for share in np.linspace(0, 1, 30):
                canvas.centerOn(canvas.diagram.width / 2, share * canvas.diagram.height)
                began = time.perf_counter()
                canvas.viewport().repaint()
                frames.append(1e3 * (time.perf_counter() - began))
        return seconds, stall_ms, max(frames)


def switch(count, device):
    """Threads, bytes in OpenCL buffers and resident size, after one round and after `count`."""
    from engine.devices import discover
    from engine.devices.opencl.buffers import Buffers

    devices = [found for found in discover() if found.usable]
    states = list(itertools.product(devices, ["shapes", "parking-mobilenet"]))
    with opened(device=device) as window:

        def go_round(rounds):
            for chosen, model in states * rounds:
                window.session.devices.choose(chosen)
                window.session.models.open(model)
                run_until(window, lambda: resting(window))
            gc.collect()
            process = psutil.Process()
            threads = threading.active_count(), process.num_threads()
            owners = [each for each in gc.get_objects() if type(each) is Buffers]
            held = sum(buffer.size for owner in owners for buffer in owner.by_name.values())
            return threads, held, process.memory_info().rss

        return go_round(2), go_round(-(-count // len(states)))


def command_line_rate(model, folder, device):
    """Images a second, from the first result that it prints to the last."""
    command = [sys.executable, "-u", "-m", "app", "run", model, folder, "--json"]
    command += ["--device", device] * bool(device)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        times = [time.perf_counter() for line in process.stdout if b'"input"' in line]
    assert process.returncode == 0
    return (len(times) - 2) / (times[-2] - times[0])  # It prints the last two together.


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def fill(folder, count):
    folder.mkdir()
    pictures = itertools.cycle(path.read_bytes() for path in EXAMPLES["shapes"].samples)
    for number, data in zip(range(count), pictures, strict=False):
        (folder / f"{number:06}.jpg").write_bytes(data)
    return folder


def report(what, figure, target):
    print(f"{what:48}{figure:46}{target}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--switches", type=int, default=200)
    parser.add_argument("--model", default="shapes")
    parser.add_argument("--data", default=EXAMPLE_SET)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--device")
    parser.add_argument("--only", choices=["load", "graph", "search", "images", "switches"])
    given = parser.parse_args()
    if (
        not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
        and sys.platform == "linux"
    ):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    report("", "measured", "target")
    with tempfile.TemporaryDirectory() as scratch:
        if given.only in (None, "load"):
            values = np.random.default_rng(0).random(EXAMPLES["yolov1"].bin_floats, np.float32)
            (values / 100).tofile(weights := Path(scratch, "trained.bin"))
            del values
            stall_ms = apart(load_yolov1, weights, given.device)
            report("Longest stall, YOLOv1 loading and building", f"{stall_ms:.0f} ms", "100 ms")
        if given.only in (None, "graph"):
            seconds, stall_ms, frame_ms = apart(big_graph, Path(scratch), given.device)
            report("A graph of 2,000 layers appears in", f"{seconds:.2f} s", "3 s")
            report("Longest stall meanwhile", f"{stall_ms:.0f} ms", "100 ms")
            report("Slowest frame while it pans", f"{frame_ms:.0f} ms", "33 ms")
        if given.only in (None, "search"):
            arguments = given.model, given.data, given.seconds, Path(scratch, "search")
            stall_ms, count = apart(optimize, *arguments, given.device)
            report(f"Longest stall, a search of {count} variants", f"{stall_ms:.0f} ms", "100 ms")
        if given.only in (None, "images"):
            few, many = (fill(Path(scratch, str(n)), n) for n in (given.images, 10 * given.images))
            peer = command_line_rate(given.model, few, given.device)
            stall_ms, rate, seconds, size = apart(run_folder, given.model, few, given.device)
            report(f"Longest stall, {given.images:,} images", f"{stall_ms:.0f} ms", "100 ms")
            report(
                "Images/s, window / command line",
                f"{rate:.1f} / {peer:.1f} = {rate / peer:.2f}",
                "0.8",
            )
            stall_ms, _, longer, larger = apart(run_folder, given.model, many, given.device)
            report(f"Longest stall, {10 * given.images:,} images", f"{stall_ms:.0f} ms", "100 ms")
            report(
                "Time for ten times the images",
                f"{longer:.1f} / {seconds:.1f} s = {longer / seconds:.1f}",
                "11",
            )
            report(
                "Memory for ten times the images",
                f"{larger >> 20} / {size >> 20} MB = {larger / size:.2f}",
                "1.2",
            )
        if given.only in (None, "switches"):
            before, after = apart(switch, given.switches, given.device)
            what = f"over {given.switches} switches"
            report(f"Threads (Python's, all) {what}", f"{before[0]} to {after[0]}", "no more")
            report(f"OpenCL buffers {what}", f"{before[1]:,} to {after[1]:,} bytes", "no more")
            report(f"Resident size {what}", f"{before[2] >> 20} to {after[2] >> 20} MB", "")


if __name__ == "__main__":
    main()
