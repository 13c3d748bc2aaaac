"""Combine a device's facts, what was found on it, and a precision into the kernels' `Target`."""

from dataclasses import replace
from typing import get_args

from engine.devices import Device
from engine.errors import InputError
from engine.kernels import architectures
from engine.kernels.architectures import HALF_EXTENSION, Architecture, is_nvidia
from engine.kernels.target import Rates, Target, uses_cpu_kernels
from engine.model import Precision, stores_halves
from engine.planning.findings import DeviceFindings
from engine.wording import listed

ANY_GPU = architectures.UNKNOWN.name
"""The name under which a portable export is planned."""
GPU_TITLES = {name: each.title for name, each in architectures.ARCHITECTURES.items()}
"""What each name of `--for` stands for."""


def gpu_title(device: Device) -> str | None:
    """Return the architecture as which a GPU is planned, in words. A CPU has none."""
    if uses_cpu_kernels(device):
        return None
    architecture = architectures.architecture_of(device)
    return f"{architecture.title} ({architecture.name})"


def target_for(device: Device, precision: Precision, findings: DeviceFindings) -> Target:
    if precision not in get_args(Precision):
        names = listed(get_args(Precision), "or")
        raise InputError(f"There is no precision '{precision}'. Use {names}.")
    if precision == "bf16" and not findings.bf16_speed:
        raise InputError(
            f"{device.name} cannot multiply in bf16. That needs PoCL on an x86 CPU with the "
            "AVX512_BF16 instructions, such as AMD's from Zen 4 on. Use fp32, or fp16 on a GPU."
        )
    architecture = _architecture(device, findings)
    return Target(
        device,
        architecture,
        Rates.of(device, architecture, findings.peaks),
        storage="half" if stores_halves(precision) else "float",
        tensor_cores=precision != "fp32" and is_nvidia(device) and findings.allows_tensor_cores,
        dot_instructions=findings.dot_instructions,
        half_products=precision == "fp16-fast" and has_half_arithmetic(device),
        bf16_speed=findings.bf16_speed if precision == "bf16" else 0.0,
        failed_families=frozenset(findings.calibration.failed if findings.calibration else ()),
    )


def has_half_arithmetic(device: Device) -> bool:
    """Say whether `fp16-fast` gives the device other kernels than `fp16` does."""
    has_portable_gpu_kernels = not (uses_cpu_kernels(device) or is_nvidia(device))
    return has_portable_gpu_kernels and HALF_EXTENSION in device.extensions


def precision_warning(target: Target, precision: Precision) -> str | None:
    """Return a sentence if the device cannot multiply in the precision that was asked for."""
    name = target.device.name
    if precision == "tf32" and not target.tensor_cores:
        return f"tf32 needs NVIDIA's tensor cores, so {name} multiplies in fp32."
    if precision == "bf16" and target.bf16_speed <= 1:
        return f"{name} multiplies no faster in bf16 than in fp32, so most layers stay in fp32."
    if precision == "fp16-fast" and not (target.half_products or target.tensor_cores):
        return (
            f"fp16-fast needs a GPU with half arithmetic ({HALF_EXTENSION}), so {name} stores "
            "halves and multiplies in fp32, as with fp16."
        )
    return None


def _architecture(device: Device, findings: DeviceFindings) -> Architecture:
    described = architectures.architecture_of(device)
    if findings.calibration:
        return architectures.corrected(described, findings.calibration.winner)
    if described.convolution in ("image", "sub-group") and not device.architecture:
        # A real device uses these families only after its calibration has checked their results.
        return replace(described, convolution="direct")
    return described
