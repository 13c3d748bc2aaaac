"""`evaluate` beside `run`, as whole commands on the same pictures: their rate and memory.

    python -m tests.benchmarks.evaluate MODEL INSTANCES.json [--images 5000] [--device pocl]

The pictures of the COCO file are repeated to that many.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from engine.vision import read_dataset


def repeated(file, folder, count):
    document, pictures = json.loads(file.read_bytes()), [i.path for i in read_dataset(file).items]
    images, annotations = [], []
    for number in range(count):
        image = document["images"][number % len(pictures)]
        (folder / (name := f"{number:06}.jpg")).symlink_to(pictures[number % len(pictures)])
        images.append(image | {"id": number, "file_name": name})
        own = (each for each in document["annotations"] if each["image_id"] == image["id"])
        annotations += [each | {"image_id": number} for each in own]
    whole = document | {"images": images, "annotations": annotations}
    (folder / "instances.json").write_text(json.dumps(whole))


def measure(*arguments):
    """Seconds, and the peak resident size in MB."""
    start, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, usage = os.wait4(
        subprocess.Popen([sys.executable, "-m", "app", *arguments], **quiet).pid, 0
    )
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("annotations", type=Path)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--device", default="")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        repeated(given.annotations, Path(folder), given.images)
        common = given.model, folder, "--json", "--device", given.device
        measure("evaluate", *common, "--limit", "2")  # It builds the kernels.
        found = {name: measure(name, *common) for name in ("run", "evaluate")}
    for name, (seconds, size) in found.items():
        print(f"{name:10}{given.images / seconds:8.1f} images/s{size:8.0f} MB")
    print(f"evaluate's rate over run's: {found['run'][0] / found['evaluate'][0]:.2f}")


if __name__ == "__main__":
    main()
