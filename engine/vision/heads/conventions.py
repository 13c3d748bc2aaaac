"""Choose a model's preprocessing from the convention for its head and from clues in its graph.

A clue is a set of preprocessing values with their origin. A later clue overrides an earlier one.
"""

from collections.abc import Iterator
from dataclasses import asdict, replace

from engine.graph import ops
from engine.input_settings import Preprocessing
from engine.model import Model, Selection
from engine.origins import DEFAULT, Clue, Origin
from engine.vision.heads import DECODERS, family_of
from engine.vision.heads.base import Context, Misfit
from engine.vision.preprocessing.evidence import range_in_first_weights
from engine.vision.preprocessing.presets import PRESETS, apply_clues

_TENSORFLOW_PRODUCERS = ("tf2onnx", "keras2onnx", "tensorflow")
_FIRST_WEIGHTS = Origin("evidence", "the size of its first layer's weights")


def with_usual_preprocessing(model: Model) -> Model:
    """Return the model with the usual preprocessing for its head, overridden by any clues."""
    convention = _convention(model)
    others = [*_corrections(model), *model.clues]
    usual = apply_clues(model, [convention, *others])
    # RGB is so common that it needs no warning of its own, unless a clue casts doubt on it.
    if convention.origin != DEFAULT or any("channels" in clue.values for clue in others):
        return usual
    origins = dict(usual.origins)
    del origins["channels"]
    return replace(usual, origins=origins)


def usual_selection(model: Model) -> Selection:
    """Return the selection that applies to a model unless the user or a definition changes it."""
    family = family_of(model)
    return Selection(threshold=family.threshold, usual_iou=family.iou) if family else Selection()


def _convention(model: Model) -> Clue:
    """Return the preprocessing that most models with this head were trained with."""
    decoder = DECODERS.get(model.head.kind)
    usual = decoder.preprocessing if decoder else Preprocessing()
    try:
        usual = usual(Context.of(model)) if callable(usual) else usual
    except Misfit:
        usual = Preprocessing()
    origin = DEFAULT
    family = family_of(model)
    if family:
        usual = family.preprocessing
        origin = Origin("evidence", f"the convention of {family.title}")

    if model.image_shape and model.image_shape[2] != 3:
        # The usual crop, mean and std are for colour photos.
        resize = "stretch" if usual.resize == "crop" else usual.resize
        channels = "gray" if model.image_shape[2] == 1 else model.preprocessing.channels
        usual = replace(usual, resize=resize, channels=channels)
        if len(usual.mean) > 1:
            usual = replace(usual, mean=(0.0,), std=(1.0,))
    values = asdict(usual)
    del values["channels_last"], values["white_level"]
    return Clue(values, origin)


def _corrections(model: Model) -> Iterator[Clue]:
    """Yield clues from the framework and the first weights, unless the pixel scale is known."""
    if not model.image_shape or any("scale" in clue.values for clue in model.clues):
        return
    channels = model.image_shape[2]
    classifies = model.head.kind == "classify"
    family = family_of(model)
    pixel_range = range_in_first_weights(model.graph, channels)

    if family and (pixel_range == "0-1" or _keeps_byte_range(family.preprocessing)):
        return
    if pixel_range == "0-1":
        yield Clue(PRESETS["0-1"], _FIRST_WEIGHTS)
    elif pixel_range == "centred 0-255" and classifies and channels == 3:
        # The weights show the scale, but not which mean was subtracted.
        yield Clue(PRESETS["caffe"], DEFAULT)
    elif pixel_range in ("0-255", "centred 0-255"):
        yield Clue(PRESETS["0-255"], _FIRST_WEIGHTS)
        if channels == 3 and not family:
            # Networks that take bytes mostly come from Caffe or OpenCV, or else from TensorFlow.
            order = "rgb" if _comes_from_tensorflow(model) else "bgr"
            yield Clue({"channels": order}, DEFAULT)
    elif classifies and channels == 3 and _comes_from_tensorflow(model):
        basis = "the convention of TensorFlow and Keras classifiers"
        yield Clue(PRESETS["signed"], Origin("evidence", basis))
    elif classifies and channels == 3 and _is_early_caffe_network(model):
        # Their means differ a little, so this stays an assumption.
        yield Clue(PRESETS["caffe"], DEFAULT)


def _keeps_byte_range(preprocessing: Preprocessing) -> bool:
    """Return whether black and white end up about 255 apart, whatever mean is subtracted."""
    return max(preprocessing.scale) / min(preprocessing.std) > 0.5


def _is_early_caffe_network(model: Model) -> bool:
    """Caffe's networks took unscaled bytes until batch norm came. Later ones follow no one rule."""
    has_batch_norm = any(isinstance(node.op, ops.BatchNorm) for node in model.graph.nodes)
    return "caffe" in model.producer.lower() and not has_batch_norm


def _comes_from_tensorflow(model: Model) -> bool:
    producer = model.producer.lower()
    if producer.startswith("pytorch"):
        return False
    if producer.startswith(_TENSORFLOW_PRODUCERS):
        return True
    return model.preprocessing.channels_last and not _pads_as_pytorch_does(model)


def _pads_as_pytorch_does(model: Model) -> bool:
    """Return whether the first strided convolution pads both ends of an even-sized image.

    TensorFlow's SAME pads only the far end there, so such a file was converted from PyTorch.
    """
    for node in model.graph.nodes:
        if isinstance(node.op, ops.Pad):
            return True
        if isinstance(node.op, ops.Conv):
            top, _, bottom, _ = node.op.window.pads
            even = model.graph.shapes[node.inputs[0]][2] % 2 == 0
            return even and node.op.window.stride[0] == 2 and top == bottom > 0
    return False
