from .device import (
    INTEL as INTEL,
    LOCAL as LOCAL,
    NVIDIA as NVIDIA,
    POCL as POCL,
    RUSTICL as RUSTICL,
    Device as Device,
    facts as facts,
    is_board as is_board,
)
from .discovery.crashes import crashed as crashed
from .doctor.checks import Check as Check
from .doctor.diagnosis import Diagnosis as Diagnosis
from .hosts import (
    Board as Board,
    boards as boards,
    forget as forget,
    host_name as host_name,
    remember as remember,
)
from .in_process.arrays import (
    buffer_as_array as buffer_as_array,
    copy_into_buffer as copy_into_buffer,
    is_device_array as is_device_array,
    is_in_context as is_in_context,
    queue_of as queue_of,
    take as take,
    to_device as to_device,
    to_host as to_host,
)
from .in_process.forking import check_not_forked as check_not_forked
from .in_process.loader import load_only_drivers_of as load_only_drivers_of
from .in_process.matching import context_of as context_of
from .limits.measuring import measure_peaks as measure_peaks
from .limits.peaks import Peaks as Peaks, stored_peaks as stored_peaks
from .opening import default_run_timeout as default_run_timeout, opened as opened
from .remote.lost import Lost as Lost
from .selection import DeviceChoice as DeviceChoice, named as named, select as select
from .status import CallFailed as CallFailed, CannotWrite as CannotWrite, errors as errors
from .surveys import (
    diagnose as diagnose,
    discover as discover,
    notices as notices,
    survey as survey,
)
