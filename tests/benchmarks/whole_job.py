"""Time the whole job, from an image to its answer, beside the network alone.

    python -m tests.benchmarks.whole_job PHOTO MODEL ... --device pocl
    python -m tests.benchmarks.whole_job PHOTO yolov8n.onnx --device gpu --precision fp16

The frame is PHOTO stretched to 1920x1080, and the file is PHOTO itself. For an ONNX file with
YOLOv8's head, the peer is the usual script: OpenCV reads and letterboxes the file, ONNX Runtime
runs the network, and NumPy and OpenCV's NMS find the boxes.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import engine
from engine.timing import by_wall_clock, time_in_turns
from engine.vision.preprocessing.fitting import fit_image, normalise

PADDING = 114


def usual_script(model_path, photo, size, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])
    input_name = session.get_inputs()[0].name

    def boxes():
        image = cv2.imread(str(photo))
        ratio = min(size[0] / image.shape[1], size[1] / image.shape[0])
        resized = cv2.resize(image, None, fx=ratio, fy=ratio)
        height, width = resized.shape[:2]
        left, top = (size[0] - width) // 2, (size[1] - height) // 2
        canvas = np.full((size[1], size[0], 3), PADDING, np.uint8)
        canvas[top : top + height, left : left + width] = resized
        blob = cv2.dnn.blobFromImage(canvas, 1 / 255, swapRB=True)
        table = session.run(None, {input_name: blob})[0][0]
        likely = table[:, table[4:].max(axis=0) > 0.25].T
        corners = (likely[:, :2] - likely[:, 2:4] / 2 - (left, top)) / ratio
        found = np.hstack([corners, likely[:, 2:4] / ratio])
        scores, classes = likely[:, 4:].max(axis=1), likely[:, 4:].argmax(axis=1)
        return found[cv2.dnn.NMSBoxesBatched(found, scores, classes, 0.25, 0.45)]

    return boxes


def images_a_second(name, photo, count, flags):
    """The rate that `layerscope run` states for a folder of copies of the photo."""
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            shutil.copy(photo, Path(folder, f"{number}{photo.suffix}"))
        command = [sys.executable, "-m", "app", "run", name, folder, *flags]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    return float(re.search(r"([\d,.]+) a second", done.stderr)[1].replace(",", ""))


def measure(name, arguments):
    photo = arguments.photo
    model = engine.load(name)
    frame = cv2.resize(cv2.imread(str(photo), cv2.IMREAD_COLOR_RGB), (1920, 1080))
    with engine.compile(model, arguments.device, precision=arguments.precision) as network:
        x = normalise(fit_image(frame, model)[0], model)
        is_quantised = network.input.dtype != np.float32
        network.input[...] = network.parts[0].take([x]).inputs[0] if is_quantised else x

        def answer(given):
            return next(engine.predict(network, given)).as_dict()

        runners = {
            "network": lambda: network.run(network.input),
            "frame": lambda: answer(frame),
            "file": lambda: answer(photo),
        }
        onnx_files = [
            path for path in [Path(name), *Path(name).glob("*")] if path.suffix == ".onnx"
        ]
        if model.head.kind == "yolov8" and onnx_files and network.device.kind == "cpu":
            threads = network.device.compute_units
            runners["script"] = usual_script(onnx_files[0], photo, model.image_shape, threads)
            assert len(runners["script"]()) == len(answer(photo)["detections"])
        for _ in range(3):
            answer(frame)
        contenders = list(map(by_wall_clock, runners.values()))
        pause_s = 0.1 if "script" in runners else 0  # ONNX Runtime's threads spin after a run.
        times = time_in_turns(contenders, arguments.seconds, rounds=6, pause_s=pause_s)
        key = network.device.key
    ms = {label: each.median_ms for label, each in zip(runners, times, strict=True)}
    line = (
        f"{model.name}: network {ms['network']:.2f} ms; frame {ms['frame']:.2f} ms "
        f"({ms['frame'] / ms['network']:.2f} times, +{ms['frame'] - ms['network']:.2f} ms); "
        f"file {ms['file']:.2f} ms"
    )
    if "script" in ms:
        line += f" ({ms['file'] / ms['script']:.2f} of the script's {ms['script']:.2f} ms)"
    if arguments.folder:
        flags = "--device", key, "--precision", arguments.precision
        line += f"; folder {images_a_second(name, photo, arguments.folder, flags):,.0f} images/s"
    print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photo", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--device")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--seconds", type=float, default=4, help="for each model")
    parser.add_argument("--folder", type=int, metavar="N", help="also time `run` on N copies")
    arguments = parser.parse_args()
    for name in arguments.models:
        measure(name, arguments)


if __name__ == "__main__":
    main()
