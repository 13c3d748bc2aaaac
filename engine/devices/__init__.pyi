from .connection import Lost as Lost
from .device import (
    INTEL as INTEL,
    NVIDIA as NVIDIA,
    POCL as POCL,
    RUSTICL as RUSTICL,
    Device as Device,
    facts as facts,
)
from .discovery.crashes import crashed as crashed
from .doctor.checks import Check as Check, notices as notices
from .doctor.diagnosis import Diagnosis as Diagnosis, diagnose as diagnose
from .limits.measuring import measure_peaks as measure_peaks
from .limits.peaks import Peaks as Peaks, stored_peaks as stored_peaks
from .opencl.api import check_not_forked as check_not_forked
from .opening import opened as opened
from .selection import discover as discover, named as named, select as select
from .status import CallFailed as CallFailed, errors as errors
