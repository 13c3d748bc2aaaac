"""Read the options of a TFLite operator, whether builtin or custom, as attributes by name."""

import struct
from typing import Any

import tflite
from flatbuffers import flexbuffers

from engine.formats.importing.consumption import Attributes, Harmless, ignoring
from engine.formats.tflite.flatbuffer import numbers, stated_fields
from engine.graph.ops.base import require

POST_PROCESS = "TFLite_Detection_PostProcess"
MEDIAPIPE_TRANSPOSED = "Convolution2DTransposeBias"

HARMLESS: Harmless = {
    # These repeat what the shapes and types of the layer's tensors say.
    **ignoring("depth_multiplier num num_splits values_count"),
    **ignoring("in_data_type out_data_type out_type output_type"),
    # These choose among integer kernels that differ only in their rounding.
    **ignoring("asymmetric_quantize_inputs pot_scale_int16 quantized_bias_type"),
    # TensorFlow's converter leaves its own notes among a custom operator's options.
    **ignoring("_output_quantized _output_shapes _output_types T"),
    **ignoring("_support_output_type_float_in_quantized_op"),
}
"""The options that do not affect the result of an operator that does not read them."""

_TABLES = {number: name for name, number in vars(tflite.BuiltinOptions).items() if name[0] != "_"}
_MOST_CUSTOM_BYTES = 4096
_MOST_CUSTOM_OPTIONS = 100


def read_options(operator: Any, kind: str) -> Attributes:
    """Return an operator's options. Builtin ones that are at their defaults are left out."""
    require(not operator.BuiltinOptions2Type(), "its options are of a kind that is not supported")
    if kind == POST_PROCESS:
        return Attributes(_flexbuffer_map(_custom_bytes(operator)))
    if kind == MEDIAPIPE_TRANSPOSED:
        return Attributes(_mediapipe_structure(_custom_bytes(operator)))
    table = operator.BuiltinOptions()
    number = operator.BuiltinOptionsType()
    if not table or not number:
        return Attributes({})
    require(number in _TABLES, "its options are of a kind that is not supported")
    return Attributes(stated_fields(table, _TABLES[number]))


def _custom_bytes(operator: Any) -> bytes:
    return numbers(operator, "CustomOptions", _MOST_CUSTOM_BYTES).tobytes()


def _flexbuffer_map(data: bytes) -> dict[str, Any]:
    root = flexbuffers.GetRoot(data).AsMap
    require(len(root) < _MOST_CUSTOM_OPTIONS, "its options are damaged")
    values = {key.AsKey: root[index] for index, key in enumerate(root.Keys)}
    return {
        key: value.AsFloat if value.IsNumeric or value.IsBool else "set"
        for key, value in values.items()
    }


def _mediapipe_structure(data: bytes) -> dict[str, Any]:
    """Read the C structure TfLiteTransposeConvParams, which later versions have added fields to."""
    names = ["padding", "stride_w", "stride_h", "fused_activation_function"]
    values = struct.unpack_from(f"<{len(data) // 4}i", data)
    options = dict(zip(names, values, strict=False))
    if any(values[len(names) :]):
        options[f"field_{len(names) + 1}"] = "set"
    return options
