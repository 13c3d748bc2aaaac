"""Exported C: built with no warnings, run under the address sanitizer, and held to `run`."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import engine
from engine.examples import EXAMPLES
from engine.exporting import write_c
from engine.formats import write_onnx
from engine.graph.reference import relative_error
from engine.planning import Options, plan_for_absent
from engine.planning.persistent import PersistentRun
from engine.reports import read_report
from engine.runtime.execution import persistent_trial
from tests import arm
from tests.building import make
from tests.conftest import KEPT
from tests.engine.formats.onnx.models import save
from tests.engine.kernels import blocks, frames, narrow
from tests.engine.kernels.harness import Net, as_gpu, as_nvidia
from tests.engine.vision import staged
from tests.engine.vision.anchored import DESIGNS, build

PHOTO = EXAMPLES["shapes"].samples[0]
FLAGS = "-O1 -g -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"
ODD = 'a"b\\n*/??/%s\n#error é'


@pytest.fixture
def export(layerscope, tmp_path):
    """Export and build. Returns a function that runs the program."""
    (tmp_path / "leaks").write_text("leak:libpocl\nleak:LLVM\nleak:clang\nleak:libintelocl\n")

    def build(model, *flags, folder="out", checked=FLAGS):
        outcome = layerscope("export", model, folder, "--format", "c", *flags)
        assert outcome.status == 0, outcome.err
        make(folder, checked)

        def run(*arguments, status=0, **variables):
            # The sanitizer's own signal stack does not agree with that of PoCL's compiler.
            usual = {"LSAN_OPTIONS": "suppressions=leaks", "ASAN_OPTIONS": "use_sigaltstack=0"}
            command = [Path(folder, "run"), *map(str, arguments), "--cache", KEPT / "programs"]
            done = subprocess.run(
                command, env=os.environ | usual | variables, capture_output=True, encoding="utf-8"
            )
            assert done.returncode == status, done.stderr
            return done.stderr if status else done.stdout

        return run

    return build


def assert_same_outputs(run, model, device, limit=0, **options):
    with engine.compile(engine.load(model), device, **options) as network:
        x = np.random.default_rng(1).random(network.input.shape, np.float32)
        expected = np.concatenate([y.ravel() for y in network.run(x)])
    x.tofile("in.raw")
    run("in.raw", "out.raw")
    assert relative_error(np.fromfile("out.raw", np.float32), expected) <= limit
    assert "Passed" in run("--self-test")


def assert_same_findings(run, layerscope, model, photo, *flags, score=1e-3):
    Image.open(photo).convert("RGB").save("photo.ppm", comment="x")
    (result,) = layerscope("run", model, "photo.ppm", "--json", *flags).json
    expected, found = (
        result.get("detections") or result["classes"],
        json.loads(run("--picture", "photo.ppm")),
    )
    assert [each["label"] for each in found] == [each["label"] for each in expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours["score"] == pytest.approx(theirs["score"], abs=score)
        assert ours.get("box", []) == pytest.approx(theirs.get("box", []), abs=0.5)
        points = np.ravel(theirs.get("keypoints", []))
        assert np.ravel(ours.get("keypoints", [])) == pytest.approx(points, abs=0.5)


def test_a_float_model_its_report_and_its_faults(export, layerscope, device):
    run = export("shapes")
    assert_same_outputs(run, "shapes", device)
    assert_same_findings(run, layerscope, "shapes", PHOTO)
    run("--report", "report.json")
    profile = read_report("report.json")
    assert profile.device.name == device.name and all(step.ms for step in profile.layers)
    assert "There is no device 'absent'" in run("--self-test", "--device", "absent", status=3)
    assert "No OpenCL device" in run("--self-test", "--library", "absent.so", status=3)
    assert "196608 bytes" in run("photo.ppm", "out.raw", status=2)
    assert "not a whole binary PPM" in run("--picture", "in.raw", status=2)
    weights = Path("out/weights.bin")
    good = weights.read_bytes()
    half = len(good) // 2
    for damaged in good[:half] + bytes(half), good[half:] + good[:half]:
        weights.write_bytes(damaged)
        assert "weights.bin is damaged" in run("--picture", "photo.ppm", status=3)
    weights.write_bytes(good)
    saved = Path("out/self-test.bin")
    saved.write_bytes(saved.read_bytes()[:-400] + np.full(100, 99, "<f4").tobytes())
    run("--self-test", status=1)
    Path("out/kernels/0.cl").write_text("no kernel")
    assert "did not build" in run("--report", "report.json", status=3)
    weights.write_bytes(b"short")
    assert "weights.bin has 5 bytes" in run("--self-test", status=3)


@pytest.mark.rotating(1)
@pytest.mark.parametrize(
    "block", [blocks.shuffle_net, narrow.padded_shortcut, narrow.image_windows]
)
def test_views_that_reach_past_their_tensors_and_tables(block, export, device):
    write_onnx(block(), Path("block.onnx"))
    assert_same_outputs(export("block.onnx"), "block.onnx", device)


def test_an_int8_model(export, layerscope, device):
    assert layerscope("quantize", "shapes", "int8.onnx", PHOTO).status == 0
    assert_same_outputs(run := export("int8.onnx"), "int8.onnx", device)
    assert_same_findings(run, layerscope, "int8.onnx", PHOTO, score=0.02)


@pytest.mark.rotating(1)
@pytest.mark.parametrize(
    ("crops", "flags"),
    [
        ('classes = ["even"]\nmargin = 0.4\nshift = [0.1, -0.2]', ()),
        ("margin = 0.5\nsquare = true", ("--portable",)),
    ],
    ids=["upright", "square"],
)
def test_a_detector_and_then_a_classifier(crops, flags, export, layerscope, device, tmp_path):
    boxes = [(0, 0.01, 0.21, 0.41), (0.31, 0.31, 0.62, 0.51), (0.71, 0.61, 0.99, 1)]
    model = staged.detector(tmp_path, boxes, f'[then]\nmodel = "colours.toml"\n{crops}')
    staged.colours(tmp_path)
    run = export(model, *flags, checked=FLAGS.replace("-O1", "-O0"))
    Image.open(PHOTO).save("photo.ppm")
    expected = layerscope("run", model, "photo.ppm", "--json").json[0]["detections"]
    found = json.loads(run("--picture", "photo.ppm", "--device", device.name))
    assert ["then" in each for each in found] == [True, "classes" not in crops, True]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours["box"] == pytest.approx(theirs["box"], abs=0.02)
        classes = theirs.get("then", {}).get("classes", [])
        wanted = [each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in classes]
        assert ours.get("then", {}).get("classes", []) == wanted
    assert "one of the inputs" in run("--report", "out/then/weights.bin", "--overwrite", status=2)
    Path("out/then/weights.bin").write_bytes(b"short")
    failure = run("--picture", "photo.ppm", "--device", device.name, status=3)
    assert "then/weights.bin has 5 bytes" in failure


def test_other_pipelines_are_refused(layerscope, tmp_path):
    command = "export", staged.detector(tmp_path, [(0, 0, 1, 1)]), "out", "--format", "c"
    for flags, message in (
        (("--then", staged.centroids(tmp_path)), "must be a classifier"),
        (("--then", staged.colours(tmp_path), "--batch", 2), "one image at a time"),
    ):
        outcome = layerscope(*command, "--portable", *flags)
        assert outcome.status == 2 and message in outcome.err and not Path("out").exists()


def test_a_custom_kernel(export, device):
    assert_same_outputs(export("edges"), "edges", device)
    assert "What is left to you" in Path("out/README.md").read_text()


def small(folder):
    text = """(float[1,3,20,24] x) => (float[1,6] y) { f = Flatten(x) y = MatMul(f, w) }"""
    weights = np.random.default_rng(0).standard_normal((1440, 6), np.float32) / 40
    return save(folder, text, w=weights)


@pytest.mark.rotating(2)
@pytest.mark.parametrize(
    "flags",
    [
        "--resize crop --filter bicubic --crop 0.8",
        "--resize letterbox --filter bilinear --channels bgr",
        "--resize letterbox-corner --filter area --channels gray",
        "--resize stretch-crop --filter bilinear-antialias --crop 0.9 --channels gray",
    ],
)
def test_every_way_to_fit_a_picture(flags, export, layerscope, tmp_path):
    model, random = small(tmp_path), np.random.default_rng(0)
    run = export(model, *flags.split())
    sizes = [(47, 101), (300, 31), (9, 14), (20, 24)]
    if "bgr" in flags:
        sizes.append((4000, 5700))  # This is too large to upload.
    for size in sizes:
        Image.fromarray(random.integers(0, 256, (*size, 3), np.uint8)).save("noise.ppm")
        assert_same_findings(run, layerscope, model, "noise.ppm", *flags.split(), score=2e-3)


def test_a_detectors_candidates_are_gathered_on_the_device(export, layerscope):
    write_onnx(frames.table_detector(), Path("table.onnx"))
    Path("net.toml").write_text('network = "table.onnx"\n[results]\nthreshold = 0.05')
    Image.fromarray(frames.harsh_image(np.random.default_rng(1), 90)).save("blocks.png")
    assert_same_findings(export("net.toml"), layerscope, "net.toml", "blocks.png")
    assert "gather_candidates" in Path("out/plan.h").read_text()


@pytest.mark.parametrize("family", DESIGNS)
@pytest.mark.rotating(1)
def test_the_families_of_detectors(family, export, layerscope, tmp_path):
    build(tmp_path, DESIGNS[family], activation="LeakyRelu")
    threshold = 0.1 if "yolo" in family or "blaze" in family else 0.5
    Path("net.toml").write_text(
        f'network = "net.onnx"\n[input]\nscale = 0.01\nmean = 1\nstd = 1\n'
        f"[results]\nthreshold = {threshold}"
    )
    noise = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    Image.fromarray(noise).save("noise.png")
    assert_same_findings(export("net.toml"), layerscope, "net.toml", "noise.png")


@pytest.mark.parametrize("name", ["tflite/blazeface-short", "onnx/yunet", "onnx/ultraface"])
def test_real_face_detectors(name, export, layerscope, shared, exhaustive):
    if not exhaustive:
        pytest.skip("only with --exhaustive")
    photo = shared("datasets/coco-val/images/000000519208.jpg")
    run = export(shared(name), checked="-O2 -Werror")
    assert_same_findings(run, layerscope, shared(name), photo, score=0.01)


def test_portable_halves_in_a_batch_and_an_overflow(export, device, tmp_path):
    text = "(float[1,3,8,8] x) => (float[1,8,4,4] y) { a = Conv(x, w) y = Conv(a, v) }"
    model = save(tmp_path, text, w=(8, 3, 3, 3), v=(8, 8, 3, 3))
    run = export(model, "--portable", "--precision", "fp16", "--batch", 2)
    assert_same_outputs(run, model, device, 2e-3, precision="fp16", batch=2)
    assert 'LIBRARY ""' in Path("out/plan.h").read_text()
    np.full(384, 6e4, np.float32).tofile("in.raw")
    assert "65504" in run("in.raw", "out.raw", status=3)


@pytest.mark.posix("g++")
def test_two_models_link_from_cpp_and_names_stay_text(export, layerscope, tmp_path):
    import onnx

    proto = onnx.load(model := small(tmp_path))
    proto.graph.node[1].name = ODD
    onnx.save(proto, model)
    Path("labels.json").write_text(json.dumps([ODD.replace("\n", " "), *"bcdef"]))
    run = export(model, "--labels", "labels.json", folder="first")
    assert_same_findings(run, layerscope, model, PHOTO, "--labels", "labels.json")
    run("--report", "report.json")
    assert ODD in [step.name for step in read_report("report.json").layers]
    assert layerscope("export", model, "2nd one", "--format", "c").status == 0
    Path("both.cpp").write_text("""
        #include "first.h"
        #include "net_2nd_one.h"
        int main() {
            first_options a = {"first", 0, 0, 0};
            net_2nd_one_options b = {"2nd one", 0, 0, 0};
            first_network *one;
            net_2nd_one_network *other;
            int failed = first_create(&a, &one) | net_2nd_one_create(&b, &other);
            first_destroy(one);
            net_2nd_one_destroy(other);
            return failed;
        }""")
    Path("CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.13)
        project(both C CXX)
        add_subdirectory(first)
        add_subdirectory("2nd one" second)
        add_executable(both both.cpp)
        target_link_libraries(both first_net net_2nd_one_net)""")
    as_cpp = [
        "g++",
        "-xc++",
        "-fsyntax-only",
        "-Wall",
        "-Wextra",
        "-Werror",
        *Path("first").glob("*.c"),
    ]
    for command in as_cpp, ["cmake", "-B", "build"], ["cmake", "--build", "build"], ["build/both"]:
        subprocess.run(command, check=True)


@pytest.mark.parametrize("joined", [False, True])
def test_a_batch_that_goes_up_in_waves(joined, device, monkeypatch, tmp_path):
    """Only NVIDIA has both, so here the plain launches also pose as the joined ones."""
    if joined:
        monkeypatch.setattr(
            persistent_trial,
            "persistent_run",
            lambda bound: PersistentRun(list(bound.commands.calls)),
        )
        monkeypatch.setattr(persistent_trial, "is_faster", lambda executor: True)
    net = Net(8, 3, 18, 7)
    model = net.model(net.conv(net.unary("relu", net.conv(net.x, 12, 3)), 12))
    slow = engine.devices.Peaks(1, 0.01, 0.001, 0.001, 0.01, 1)
    monkeypatch.setattr("engine.runtime.findings.stored.stored_peaks", lambda device: slow)
    with engine.compile(model, as_nvidia(as_gpu(device))) as network:
        write_c(network, tmp_path / "out")
    # The device only posed as one of NVIDIA's.
    plan = (tmp_path / "out/plan.h").read_text()
    (tmp_path / "out/plan.h").write_text(plan.replace('"cl_nv_device_attribute_query", ', ""))
    assert "#define WAVES 4" in plan and joined != ("#define PERSISTENT_LAUNCHES 0" in plan)
    make(tmp_path / "out", "-Werror")
    command = [tmp_path / "out/run", "--self-test", "--device", device.name]
    assert "Passed" in subprocess.check_output(command, text=True)


def test_the_program_replaces_only_its_own_files_and_reads_windows_headers(export, tmp_path):
    run = export(small(tmp_path), "--head", "classify")
    for name, value in ("a.raw", 1), ("b.raw", 2):
        np.full(1440, value, np.float32).tofile(name)
    Path("theirs.json").write_text(theirs := '{"images": []}')
    assert "--overwrite" in run("--report", "theirs.json", status=2)
    assert "--overwrite" in run("a.raw", "theirs.json", status=2)
    for target in "a.raw", "out/weights.bin":
        assert "one of the inputs" in run("a.raw", target, "--overwrite", status=2)
    assert Path("theirs.json").read_text() == theirs and Path("a.raw").stat().st_size == 4 * 1440
    run("a.raw", "y.raw")
    first = np.fromfile("y.raw", np.float32)
    run("b.raw", "y.raw")
    assert np.fromfile("y.raw", np.float32) == pytest.approx(2 * first)
    run("--report", "theirs.json", "--overwrite")
    Path("copy.json").write_bytes(Path("theirs.json").read_bytes().replace(b"\n", b"\r\n"))
    run("--report", "copy.json")
    Path("copy.json").write_text(Path("copy.json").read_text().replace('"median"', '"mine"'))
    assert "--overwrite" in run("--report", "copy.json", status=2)

    pixels = b"\n" + np.random.default_rng(0).bytes(3 * 20 * 24 - 1)
    answers = set()
    for line_end in b"\n", b"\r\n", b"\r":
        Path("a.ppm").write_bytes(line_end.join([b"P6", b"# A comment", b"24 20", b"255", pixels]))
        answers.add(run("--picture", "a.ppm"))
    assert len(answers) == 1
    Path("a.ppm").write_bytes((b"P6\n24 20\n255\n" + pixels).replace(b"\n", b"\r\n"))
    assert "text mode" in run("--picture", "a.ppm", status=2)


def test_a_second_export_keeps_edits_and_else_leaves_no_stale_file(layerscope, tmp_path):
    def contents(folder):
        return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}

    command = "export", small(tmp_path), "det", "--format", "c"
    assert layerscope(*command[:2], "old", *command[3:], "--head", "classify").status == 0
    for path, data in contents("old").items():  # As a checkout on another machine has them.
        copy = "det" / path.relative_to("old")
        copy.parent.mkdir(exist_ok=True, parents=True)
        copy.write_bytes(data)
    Path("det/notes.txt").write_text("mine")
    assert layerscope(*command, "--head", "raw").status == 0
    assert not list(Path("det").glob("old*")) and Path("det/notes.txt").exists()
    for name in "Makefile", "run.c":
        Path("det", name).write_text(Path("det", name).read_text() + "\n")
    Path("det/run.c").chmod(0o444)
    before = contents("det")
    outcome = layerscope(*command, "--precision", "fp16")
    assert outcome.status == 2 and contents("det") == before
    assert "Makefile has changed" in outcome.err and "run.c is write-protected" in outcome.err
    Path("det/weights.bin").unlink()
    Path("det/weights.bin").mkdir()
    before = contents("det")
    assert layerscope(*command, "--overwrite").status == 2 and contents("det") == before


def test_a_folder_of_other_files_is_kept(layerscope):
    Path("mine").mkdir()
    Path("mine/Makefile").write_text("mine")
    outcome = layerscope("export", "shapes", "mine", "--format", "c")
    assert outcome.status == 2 and Path("mine/Makefile").read_text() == "mine"


@pytest.mark.rotating(1)
@pytest.mark.parametrize(
    "name",
    [
        "darknet/yolo-fastest",
        "onnx/yolov8n",
        "onnx/yolov5n-fp16",
        "onnx/yolox-nano",
        "onnx/nanodet-m",
        "tflite/mobilenet-v1-uint8",
        "tflite/ssd-mobilenet-v1-uint8",
    ],
)
def test_real_models(name, export, layerscope, shared):
    run = export(shared(name), checked="-O2 -Werror")
    if "ssd" in name:
        assert (
            "Passed" in run("--self-test")
            and "NonMaxSuppression" in Path("out/README.md").read_text()
        )
    else:
        assert_same_findings(run, layerscope, shared(name), shared("photos/dog.jpg"), score=0.01)


@pytest.mark.posix("qemu")
def test_on_arm_under_qemu(layerscope, exhaustive):
    """It also needs Debian's gcc-aarch64-linux-gnu and libc6-dev-arm64-cross."""
    if not exhaustive:
        pytest.skip("only with --exhaustive")
    assert layerscope("export", "shapes", "out", "--format", "c", "--portable").status == 0
    subprocess.run(
        ["make", "-sC", "out", "CC=aarch64-linux-gnu-gcc", "CFLAGS=-O2 -Werror"], check=True
    )
    run = arm.launcher("run", Path("out/run").absolute())
    assert b"Passed" in subprocess.check_output([run, "--self-test", "--folder", "out"])


@pytest.mark.rotating(1)
@pytest.mark.parametrize("gpu", ["adreno-740", "mali-g610", "intel-xe", "amd-rdna"])
def test_an_export_for_an_absent_gpu_passes_its_self_test_here(gpu, export, device):
    run = export("shapes", "--for", gpu)
    assert "Passed" in run("--self-test", "--device", device.name)
    sources = "".join(file.read_text() for file in Path("out/kernels").glob("*.cl"))
    assert ("read_only image1d_buffer_t weights" in sources) == gpu.startswith("adreno")
    run("--report", "report.json", "--device", device.name)
    kernels = {step["kernel"] for step in json.loads(Path("report.json").read_text())["layers"]}
    planned = plan_for_absent(engine.load("shapes"), gpu, Options())
    assert kernels == {step.candidate.label for step in planned.steps}
