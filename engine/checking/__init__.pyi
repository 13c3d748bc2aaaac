from .error_analysis import mistakes_in as mistakes_in
from .features import FeatureMap as FeatureMap, Mosaic as Mosaic, Statistics as Statistics
from .heat_maps import (
    HeatMap as HeatMap,
    best_answer as best_answer,
    check_explainable as check_explainable,
    heat_map as heat_map,
)
from .reference_runtimes.exported import check_export as check_export
from .reference_runtimes.runtimes import RUNTIMES as RUNTIMES, has_onnx_runtime as has_onnx_runtime
from .reference_runtimes.verdict import RuntimeVerdict as RuntimeVerdict
from .reference_runtimes.verifying import verify_against as verify_against
from .scoring import (
    NO_BETTER_THAN_CHANCE as NO_BETTER_THAN_CHANCE,
    Scored as Scored,
    check_dataset as check_dataset,
    score_stepwise as score_stepwise,
)
from .verdict import ERROR_FLOOR as ERROR_FLOOR, Verdict as Verdict
