"""What the planner is told about a device, beyond what the device's driver reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from engine.devices import Peaks
from engine.kernels.target import PORTABLE


@dataclass(frozen=True)
class GpuCalibration:
    """Which of the portable convolution families suits a GPU."""

    winner: str
    """The fastest family, or `architectures.LARGE_TILES`."""
    ms: Mapping[str, float]
    """The time that each contender took for the typical layers."""
    failed: tuple[str, ...] = ()
    """The families that did not build, or gave wrong results."""


@dataclass(frozen=True)
class DeviceFindings:
    """The results of measurements and checks on one device.

    The defaults describe a device on which nothing has been run. The planner reads no file, so
    its callers supply this value, usually from `engine.runtime.stored_findings`.
    """

    peaks: Peaks | None = None
    """The measured limits. Without them, the planner estimates rates from the device's facts."""
    allows_tensor_cores: bool = True
    """False once a device that should have tensor cores has failed their check."""
    dot_instructions: str = PORTABLE
    """The int8 dot-product instructions that passed their check, as named in `integer/dots.cl`."""
    bf16_speed: float = 0.0
    """How many times as fast as in fp32 a large layer ran in bf16, or 0 if that does not work."""
    calibration: GpuCalibration | None = None
    """The outcome of racing the convolution families on a GPU, if that has been done."""
    tuned_labels: Mapping[str, str] = field(default_factory=dict)
    """The label of the candidate that tuning chose, by the signature of each task.

    Unlike a pin, such a label is only a preference: it is ignored where it does not fit.
    """
