"""Recognising GPUs from what their drivers report, and planning for those that are absent."""

from dataclasses import replace

import pytest

from engine.benchmark import networks
from engine.errors import InputError
from engine.kernels.architectures import ARCHITECTURES, architecture_of
from engine.planning import DeviceFindings, Options, plan_for_absent
from engine.planning.findings import GpuCalibration
from engine.planning.planner import make_plan
from tests.engine.planning.devices import GPU, NVIDIA_GPU

INTEL = "Intel(R) Corporation"
AMD = "Advanced Micro Devices, Inc."
REPORTED = [
    ("ARM", "Mali-G52 r1p0", "OpenCL 3.0 v1.r32p1", "mali-g52"),
    ("ARM", "Mali-T860", "OpenCL 1.2", "mali-g52"),
    ("ARM", "Mali-G710 r0p0", "OpenCL 3.0", "mali-g610"),
    ("ARM", "Mali-G57 r0p1", "OpenCL 3.0", "mali-g610"),
    ("ARM", "Mali-LODX r0p0", "OpenCL 2.1", "mali-g610"),
    ("Arm", "Mali-G610 MC4 (Panfrost)", "OpenCL 3.0", "mali-g610"),
    ("QUALCOMM", "QUALCOMM Adreno(TM)", "OpenCL 2.0 Adreno(TM) 640", "adreno-630"),
    ("QUALCOMM", "QUALCOMM Adreno(TM)", "OpenCL 3.0 Adreno(TM) 740", "adreno-740"),
    ("Qualcomm", "FD630", "OpenCL 3.1", "adreno-630"),
    ("Qualcomm", "FD740", "OpenCL 3.1", "adreno-740"),
    (INTEL, "Intel(R) UHD Graphics 620", "OpenCL 3.0 NEO", "intel-gen9"),
    (INTEL, "Intel(R) Gen9 HD Graphics NEO", "OpenCL 2.1 NEO", "intel-gen9"),
    (INTEL, "Intel(R) Iris(R) Xe Graphics", "OpenCL 3.0 NEO", "intel-xe"),
    (INTEL, "Intel(R) Arc(TM) A770 Graphics", "OpenCL 3.0 NEO", "intel-xe"),
    ("Intel", "Mesa Intel(R) UHD Graphics (TGL GT1)", "OpenCL 3.0", "intel-xe"),
    (AMD, "gfx90c:xnack-", "OpenCL 2.0", "amd-gcn"),
    (AMD, "Ellesmere", "OpenCL 2.0 AMD-APP (3444.0)", "amd-gcn"),
    (AMD, "gfx1103", "OpenCL 2.0", "amd-rdna"),
    ("AMD", "AMD Radeon RX 580 Series (radeonsi, polaris10)", "OpenCL 3.0", "amd-gcn"),
    ("AMD", "AMD Radeon RX 6800 (radeonsi, navi21)", "OpenCL 3.0", "amd-rdna"),
    ("Apple", "Apple M1 (G13G A0)", "OpenCL 3.1", "apple-m1"),
    ("Broadcom", "V3D 7.1.7.0", "OpenCL 3.0", "videocore-7"),
    ("Imagination Technologies", "PowerVR B-Series BXE-4-32", "OpenCL 3.0", "unknown"),
]


def real_gpu(vendor, name, version="OpenCL 3.0", **facts):
    return replace(GPU, vendor=vendor, name=name, version=version, architecture="", **facts)


def launches_of(plan):
    return [launch for step in plan.steps for launch in step.launches]


@pytest.mark.parametrize(("vendor", "name", "version", "expected"), REPORTED)
def test_a_gpu_is_recognised(vendor, name, version, expected):
    assert architecture_of(real_gpu(vendor, name, version)).name == expected


def test_nvidia_is_recognised_by_its_extension():
    assert architecture_of(replace(NVIDIA_GPU, architecture="")).name == "nvidia"


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_plan_for_an_absent_gpu_keeps_to_its_limits(name):
    architecture = ARCHITECTURES[name]
    for model in networks.mobile_net(), networks.transformer():
        for launch in launches_of(plan_for_absent(model, name, Options())):
            assert launch.group <= architecture.max_work_group
            assert launch.local_bytes <= architecture.local_memory
            assert f"#define GROUP_ITEMS {launch.group}\n" in launch.source
            if launch.kernel.startswith(("conv_", "separable")):
                assert launch.group >= min(32, architecture.simd_width)
                assert bool(launch.local_bytes) == (architecture.convolution == "tiled")


def test_a_gpus_name_may_be_typed_loosely_and_a_wrong_one_lists_the_others():
    model = networks.two_convolutions()
    assert plan_for_absent(model, " Mali_G610", Options()).target.architecture.name == "mali-g610"
    with pytest.raises(InputError, match=r"no GPU 'mali'.*adreno-740"):
        plan_for_absent(model, "mali", Options())


def test_images_are_planned_only_after_the_calibration_has_checked_them():
    adreno = real_gpu("QUALCOMM", "Adreno(TM) 740", max_image_texels=2**27)

    def reads_images(calibration):
        findings = DeviceFindings(calibration=calibration)
        plan = make_plan(networks.mobile_net(), adreno, Options(), findings)
        return any(launch.images for launch in launches_of(plan))

    assert reads_images(GpuCalibration("image", {}))
    assert not reads_images(None)
    assert not reads_images(GpuCalibration("direct", {}, failed=("image",)))


def test_a_tensor_past_the_longest_image_is_read_as_a_buffer():
    adreno = replace(GPU, architecture="adreno-630", max_image_texels=65536)
    launches = launches_of(make_plan(networks.mobile_net(), adreno))
    lengths = [launch.texel_count(name) for launch in launches for name in launch.images]
    assert lengths and max(lengths) <= 65536
