"""The IR attributes that an importer need not read, because they do not affect its result."""

from engine.formats.importing.consumption import Harmless, ignoring

_EVERY_LAYER: Harmless = {
    "auto_broadcast": ("numpy", "none", "explicit", "NUMPY", "NONE", "EXPLICIT"),
    # These repeat what the layer's ports say.
    **ignoring("index_element_type num_splits output_type"),
}

# Model Optimizer copied many attributes from the source framework. OpenVINO does not read them.
_CONVOLUTION = ignoring("group kernel output output_padding pad_value")
_TRANSPOSED = ignoring("group kernel output pad_value")
_POOL = ignoring("pool-method pool_method")
_PRIOR_BOX = ignoring("img_h img_size img_w")

_BY_TYPE: dict[str, Harmless] = {
    "AvgPool": _POOL,
    "Convolution": _CONVOLUTION,
    "ConvolutionBackpropData": _TRANSPOSED,
    "Convert": ignoring("precision"),
    "DetectionOutput": {
        **ignoring("objectness_score"),  # It is for the form with five inputs.
        **ignoring("eta height height_scale interp_mode pad_mode pad_value prob resize_mode"),
        **ignoring("label_map_file name_size_file num_test_image output_directory output_format"),
        **ignoring("output_name_prefix save_file visualize visualize_threshold width width_scale"),
        **ignoring("clip"),
    },
    "GroupConvolution": _CONVOLUTION,
    "GroupConvolutionBackpropData": _TRANSPOSED,
    "MaxPool": {
        **_POOL,
        **ignoring("exclude-pad exclude_pad"),
        **ignoring("axis"),  # It is for the indices, which are not supported.
    },
    "PriorBox": {**_PRIOR_BOX, **ignoring("step_h step_w")},
    "PriorBoxClustered": {**_PRIOR_BOX, **ignoring("flip")},
    "RegionYolo": ignoring("anchors"),  # The caller decodes with them.
    "Squeeze": ignoring("allow_axis_skip"),  # It is for dynamic shapes.
    "TopK": ignoring("stable"),  # Ties always go to the first.
}


def harmless_attributes(kind: str) -> Harmless:
    return {**_EVERY_LAYER, **_BY_TYPE.get(kind, {})}
