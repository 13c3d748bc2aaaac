"""Check that memory grows neither with an image's tiles nor with a video's frames.

`tiles` runs one large image with few and with many tiles, each in a process of its own, and gives
the peak memory. `timeline` counts and paints a minute and an hour of made-up detections.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from engine.model import Selection
from engine.vision import Frames, Timeline
from tests.engine.vision import labelled
from tests.engine.vision.test_tracking import frame

FPS = 30
OBJECTS = 10


def peak_mb(*arguments):
    """Run a command line, and return its process's peak memory."""
    command = [sys.executable, "-m", "app", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_maxrss / 1024


def tiles(megapixels):
    side = round((megapixels * 1e6) ** 0.5)
    piece, _ = labelled.mosaic(0, 6, 8)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.jpg")
        small = Path(folder, "small.jpg")
        Image.fromarray(np.tile(piece, (2, 2, 1))).save(small)
        repeats = -(-side // len(piece))
        Image.fromarray(np.tile(piece, (repeats, repeats, 1))[:side, :side]).save(path)
        for model in "shapes", "edges":
            peak_mb("run", model, small, "--tile", 256)  # This builds the kernels.
            few, many = (peak_mb("run", model, path, "--tile", tile) for tile in (1024, 256))
            print(f"{model}: {few:.0f} MB at 1024, {many:.0f} MB at 256, ratio {many / few:.2f}")


def timeline():
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PySide6.QtWidgets import QApplication

    from app.widgets.lanes import Lanes

    _application = QApplication([])
    lanes = Lanes()
    lanes.resize(1200, 60)
    rng = np.random.default_rng(0)
    frames = Frames()
    counted = Timeline(frames, Selection(threshold=0.5), track=True)
    start_bytes = psutil.Process().memory_info().rss
    paint_ms = []
    for minutes in 1, 60:
        for number in range(len(frames), minutes * 60 * FPS):
            scores = rng.uniform(0.3, 1, OBJECTS)  # The counts change in nearly every frame.
            frames.add(frame(number, *((150 * n, each, n % 2) for n, each in enumerate(scores))))
        start = time.process_time()
        counted.advance()
        count_s = time.process_time() - start
        megabytes = (psutil.Process().memory_info().rss - start_bytes) / 2**20
        lanes.show_timeline(counted, len(frames), FPS, 0)
        times = []
        for position in range(0, len(frames), len(frames) // 50):
            start = time.process_time()
            lanes.set_position(position)
            lanes.grab()
            times.append(1e3 * (time.process_time() - start))
        paint_ms.append(np.median(times))
        print(
            f"{minutes} min: {megabytes:.1f} MB more, {count_s:.1f} s to track and count, "
            f"{times[0]:.1f} ms for the first paint and {paint_ms[-1]:.2f} ms for the others"
        )
    print(f"An hour's paint takes {paint_ms[1] / paint_ms[0]:.2f} of a minute's.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["tiles", "timeline"])
    parser.add_argument("--megapixels", type=float, default=240)
    options = parser.parse_args()
    tiles(options.megapixels) if options.part == "tiles" else timeline()
