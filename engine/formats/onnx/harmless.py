"""The ONNX attributes that an importer need not read, because they do not affect its result."""

from engine.formats.importing.consumption import Harmless, ignoring

_NUMERICS = ignoring("saturate round_mode stash_type precision accuracy_level")
"""These choose the precision of a computation, or how it rounds to 8-bit floating types."""

_BY_OPERATOR: dict[str, Harmless] = {
    "BatchNormalization": ignoring("momentum spatial"),  # The parameters' shapes show `spatial`.
    "DequantizeLinear": ignoring("output_dtype"),
    "Dropout": ignoring("ratio seed"),
    "MaxPool": ignoring("storage_order"),  # It is for the indices, which are not supported.
    "QuantizeLinear": ignoring("block_size"),  # Scales for blocks are refused by their shape.
    "Resize": ignoring("extrapolation_value"),  # It is for tf_crop_and_resize, which is refused.
    "TopK": ignoring("sorted"),  # With sorted=0, any order is right.
}


def harmless_attributes(operator: str) -> Harmless:
    return {**_NUMERICS, **_BY_OPERATOR.get(operator, {})}
