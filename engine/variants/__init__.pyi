from .answers import KEPT_CLASSES as KEPT_CLASSES, AllResults as AllResults, Answer as Answer
from .changing import quantised as quantised
from .comparing import (
    ComparedVariant as ComparedVariant,
    comparable as comparable,
    compare_variants as compare_variants,
    metric_title as metric_title,
    pareto_front as pareto_front,
    variants_table as variants_table,
)
from .evaluation import (
    Evaluation as Evaluation,
    with_timing as with_timing,
)
from .experiments import (
    Experiment as Experiment,
    try_change as try_change,
    try_quantised as try_quantised,
)
from .optimizing.goal import Goal as Goal
from .optimizing.images import read_images as read_images
from .optimizing.report import (
    TradeOff as TradeOff,
    draw_trade_off as draw_trade_off,
    point_of as point_of,
    write_search_report as write_search_report,
)
from .optimizing.result import Optimization as Optimization
from .optimizing.saving import (
    DEFINITION_NAME as DEFINITION_NAME,
    check_result_folder as check_result_folder,
    save_result as save_result,
)
from .optimizing.search import check_searchable as check_searchable, search as search
from .presets import (
    Candidate as Candidate,
    presets_figure as presets_figure,
    presets_table as presets_table,
    presets_verdict as presets_verdict,
    try_presets as try_presets,
)
from .quantising import (
    COMPARED_SAMPLES as COMPARED_SAMPLES,
    Calibration as Calibration,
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
