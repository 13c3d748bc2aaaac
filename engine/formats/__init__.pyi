from .definition import save_definition as save_definition
from .labels import LABELS as LABELS
from .loading import load_outline as load_outline
from .onnx import write_onnx as write_onnx
from .problems import refuse as refuse
from .registry import (
    DEFINITION as DEFINITION,
    FORMATS as FORMATS,
    MODELS as MODELS,
    WEIGHTS as WEIGHTS,
    model_suffixes as model_suffixes,
)
from .settings import Settings as Settings, adjust as adjust
from .sorting import Sorted as Sorted, sort_paths as sort_paths
