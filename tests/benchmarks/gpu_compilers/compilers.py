"""Compile programs for GPUs that are not here, and read what each compiler says of them."""

import hashlib
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.gpu_compilers.toolchains import HOME, root_of
from tests.debian import with_own_libraries

_MESA = {
    "mali-g52": ("panfrost", {"PAN_GPU_ID": "7212", "BIFROST_MESA_DEBUG": "shaderdb"}),
    "mali-g610": ("panfrost", {"PAN_GPU_ID": "a867", "BIFROST_MESA_DEBUG": "shaderdb"}),
    "videocore-7": ("v3d", {"V3D_DEBUG": "shaderdb"}),
    "adreno-630": ("freedreno", {"FD_GPU_ID": "630"}),
    "adreno-740": ("freedreno", {"FD_GPU_ID": "740"}),
    "apple-m1": ("asahi", {"AGX_MESA_DEBUG": "shaderdb"}),
}
_ONLY_ON_ARM = "panfrost", "v3d"
_INTEL = {"intel-gen9": ("skl", min), "intel-xe": ("tgllp", max)}
"""Each one's name for ocloc, and whether it needs the oldest or the newest ocloc."""
_AMD = {"amd-gcn": "gfx90c", "amd-rdna": "gfx1100"}
GPUS = sorted([*_MESA, *_INTEL, *_AMD])
_MESA_BATCH = 150
"""Results are stored after so many programs, since Mesa takes 15 s to start under qemu."""


class Statistics(NamedTuple):
    spills: bool
    """Whether the kernel spills registers or uses scratch memory."""
    registers: int | None = None
    cycles: float | None = None
    """On Mali, the busiest unit's cycles for one pass through all of the kernel's code."""
    waves: int | None = None
    """On AMD, the waves that a SIMD holds at once."""
    max_group: int | None = None


def statistics(gpu, programs):
    """Return the statistics of each (source, options). They are cached by both."""
    programs = list(programs)
    missing = [each for each in dict.fromkeys(programs) if not _cache_file(gpu, each).exists()]
    compile_all = _with_mesa if gpu in _MESA else _with_ocloc if gpu in _INTEL else _with_clang
    for program, result in zip(missing, compile_all(gpu, missing), strict=True):
        _cache_file(gpu, program).parent.mkdir(parents=True, exist_ok=True)
        _cache_file(gpu, program).write_text(json.dumps(result))
    return [Statistics(*json.loads(_cache_file(gpu, each).read_text())) for each in programs]


def _cache_file(gpu, program):
    return HOME / "results" / gpu / hashlib.sha256(repr(program).encode()).hexdigest()


def _output(command, **options):
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert done.returncode == 0, done.stdout[-3000:]
    return done.stdout


def _numbers(pattern, text):
    return [float(number) for number in re.findall(pattern, text)]


def _with_mesa(gpu, programs):
    for first in range(0, len(programs), _MESA_BATCH):
        output = _run_mesa(gpu, programs[first : first + _MESA_BATCH])
        for text in output.split("\n@begin\n")[1:]:
            # rusticl compiles a kernel twice, for any global offset and for none. The worse counts.
            memory = _numbers(r"(\d+)(?: private bytes|:\d+ spills| spill cost| scratch)", text)
            registers = max(_numbers(r"(\d+) (?:registers used|max-temps)", text), default=None)
            cycles = max(_numbers(r"([\d.]+) cycles", text), default=None)
            (max_group,) = _numbers(r"(\d+) work-items", text)
            yield Statistics(any(memory), registers, cycles, max_group=int(max_group))


def _run_mesa(gpu, programs):
    driver, variables = _MESA[gpu]
    root = root_of("mesa-arm" if driver in _ONLY_ON_ARM else "mesa")
    variables = variables | {
        "RUSTICL_ENABLE": driver,
        "MESA_SHADER_CACHE_DISABLE": "true",
        "PYTHONHOME": str(root / "usr"),
    }
    shim = f"lib{driver}_noop_drm_shim.so"
    if driver in _ONLY_ON_ARM:
        preload = f"LD_PRELOAD=/usr/lib/aarch64-linux-gnu/{shim}"
        qemu = root_of("qemu") / "usr/bin/qemu-aarch64"
        command = [qemu, "-L", root, "-E", preload, root / "usr/bin/python3"]
    else:
        command = with_own_libraries(root, root / "usr/bin/python3", shim)
    headers = max(root.glob("usr/lib/llvm-*/lib/clang/*/include"))
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump([(source, f"{options} -I{headers}") for source, options in programs], file)
        file.flush()
        script = Path(__file__).with_name("mesa_build.py")
        return _output([*command, "-B", script, file.name], env=os.environ | variables)


def _with_ocloc(gpu, programs):
    device, pick = _INTEL[gpu]
    for source, options in programs:
        root = root_of("intel")
        command = with_own_libraries(root, pick(root.glob("usr/bin/ocloc-*")))
        command += ["compile", "-file", "in.cl", "-device", device, "-options", options]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "in.cl").write_text(source)
            _output([*command, "--format", "zebin", "-output", "out"], cwd=folder)
            # The binary describes its kernels in YAML.
            text = next(Path(folder).glob("out*.bin")).read_text("latin-1")
        (simd_size,) = _numbers(r"simd_size: +(\d+)", text)
        spills = any(_numbers(r"(?:spill|private)_size: +(\d+)", text)) or "per_thread_mem" in text
        yield Statistics(spills, registers=int(1024 / simd_size))


def _with_clang(gpu, programs):
    for source, options in programs:
        root = root_of("amd")
        resources = root / "usr/lib/llvm-21/lib/clang/21"
        command = with_own_libraries(root, root / "usr/lib/llvm-21/bin/clang")
        command += ["-x", "cl", "-cl-std=CL1.2", "-O3", "-S", "-fintegrated-cc1", "-o", "-", "-"]
        command += ["-target", "amdgcn-amd-amdhsa", f"-mcpu={_AMD[gpu]}", *options.split()]
        command += [
            "-resource-dir",
            resources,
            f"--rocm-device-lib-path={resources}/amdgcn/bitcode",
        ]
        text = _output(command, input=source)
        # The first function is the kernel, and the second is an unused copy of it.
        scratch, registers, waves = (
            int(_numbers(rf"; {name}: (\d+)", text)[0])
            for name in ("ScratchSize", "NumVgprs", "Occupancy")
        )
        yield Statistics(scratch > 0, registers, waves=waves)
