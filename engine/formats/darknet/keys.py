"""The keys of a cfg's layers that the reader does not use, by whether they affect inference.

Any other key is refused. Darknet would ignore it, but a fork of Darknet may give it a meaning.
"""

from engine.formats.importing.consumption import Harmless, ignoring

_SWITCHES = """antialiasing background binary coordconv dontload dontloadscales extra flatten
    flipped maxpool_depth maxpool_zero_nonmax numload reverse xnor"""

FIXED_KEYS: dict[str, int | None] = {
    **dict.fromkeys(_SWITCHES.split(), 0),
    "alpha": 1,
    "beta": 1,
    "coords": 4,
    "share_index": None,
    "tree": None,
}
"""Keys that change the result, each with the one value that is supported, if there is one."""

_EVERY_LAYER = {
    **ignoring(" ".join(FIXED_KEYS)),  # They are checked before any layer is built.
    **ignoring("burnin_update clip dont_update dontsave learning_rate onlyforward smooth"),
    **ignoring("stopbackward train_only_bn truth"),
    **ignoring("stream wait_stream"),  # They schedule the layer on a GPU.
}
_DETECTION_LOSS = ignoring(
    """absolute bias_match class_scale classfix cls_normalizer coord_scale counters_per_class
    delta_normalizer focal_loss forced ignore_thresh iou_loss iou_normalizer iou_thresh
    iou_thresh_kind jitter label_smooth_eps log map mask_scale max max_delta noobject_scale
    obj_normalizer object_scale objectness_smooth random rescore resize show_details thresh
    truth_thresh uc_normalizer"""
)
_TRACKING = ignoring(
    "dets_for_show dets_for_track embedding_layer sim_thresh track_ciou_norm track_history_size"
)
_BY_KIND: dict[str, Harmless] = {
    "convolutional": {
        **ignoring("angle assisted_excitation dot grad_centr rotate stretch stretch_sway sway"),
        **ignoring("bin_output"),  # It is for XNOR layers, which are refused.
    },
    "cost": ignoring("noobj ratio scale thresh type"),
    "crop": ignoring("angle exposure flip saturation shift"),
    "detection": {**_DETECTION_LOSS, "reorg": ("0",)},
    "dropout": ignoring("dropblock dropblock_size_abs dropblock_size_rel probability"),
    "maxpool": ignoring("out_channels"),  # It is for maxpool_depth, which is refused.
    "region": {**_DETECTION_LOSS, **ignoring("sqrt")},
    "softmax": ignoring("noloss"),
    "yolo": {**_DETECTION_LOSS, **_TRACKING},
}


def harmless_keys(kind: str) -> Harmless:
    """Return the keys of a kind of section that need not be read. Most are for training."""
    return {**_EVERY_LAYER, **_BY_KIND.get(kind, {})}
