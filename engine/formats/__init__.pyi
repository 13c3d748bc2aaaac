from .definition import save_definition as save_definition
from .definition.appraisal import (
    Appraisal as Appraisal,
    Key as Key,
    appraise as appraise,
    keys_of as keys_of,
)
from .definition.draft import Draft as Draft
from .definition.layers import LAYERS as LAYERS
from .definition.saving import check_definition_file as check_definition_file
from .discovery.sorting import Sorted as Sorted, sort_paths as sort_paths
from .labels import LABELS as LABELS
from .loading import load_outline as load_outline
from .onnx import ONNX_EXPORT as ONNX_EXPORT, write_onnx as write_onnx
from .problems import Refusal as Refusal, refuse as refuse
from .registry import (
    DEFINITION as DEFINITION,
    FORMATS as FORMATS,
    MODELS as MODELS,
    WEIGHTS as WEIGHTS,
    model_suffixes as model_suffixes,
)
from .settings import Settings as Settings, adjust as adjust
