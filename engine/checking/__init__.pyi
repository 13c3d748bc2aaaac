from .features import FeatureMap as FeatureMap, Mosaic as Mosaic, Statistics as Statistics
from .reference_runtimes.exported import (
    export_distance as export_distance,
    has_onnx_runtime as has_onnx_runtime,
)
from .reference_runtimes.runtimes import RUNTIMES as RUNTIMES
from .reference_runtimes.verifying import Agreement as Agreement, verify_against as verify_against
from .verdict import ERROR_FLOOR as ERROR_FLOOR, Verdict as Verdict
