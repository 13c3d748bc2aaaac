from .changing import quantised as quantised
from .evaluation import (
    Evaluation as Evaluation,
    with_timing as with_timing,
)
from .experiments import (
    Experiment as Experiment,
    try_change as try_change,
    try_quantised as try_quantised,
)
from .presets import (
    Candidate as Candidate,
    presets_table as presets_table,
    presets_verdict as presets_verdict,
    try_presets as try_presets,
)
from .quantising import (
    COMPARED_SAMPLES as COMPARED_SAMPLES,
    Calibration as Calibration,
    Quantisation as Quantisation,
    Sensitivity as Sensitivity,
    calibrate as calibrate,
    quantise as quantise,
    read_samples as read_samples,
    write_quantised as write_quantised,
)
from .serialising import (
    settings_as_json as settings_as_json,
    with_json_settings as with_json_settings,
)
from .store import (
    KEPT_CLASSES as KEPT_CLASSES,
    Answer as Answer,
    Measurement as Measurement,
    MeasurementStore as MeasurementStore,
    read_measurement as read_measurement,
)
from .variant import (
    LoadedVariant as LoadedVariant,
    Variant as Variant,
    file_state as file_state,
    source_name as source_name,
)
