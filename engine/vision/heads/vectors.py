"""The heads that give a network's numbers as they are: `embedding`, and `values` for regression."""

import math
import re
from collections.abc import Sequence

from engine.graph.ops import Array
from engine.input_settings import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from engine.vision.heads.base import Context, Decoder, Misfit, require
from engine.vision.parts import Embedding, Part, Values

EMBEDDING_NAME = re.compile(r"(?i)embed|feat|descriptor|reid|pooler|(?<![a-z])emb(?![a-z])")
"""Matches the names that networks usually give to their embeddings."""
_MAX_VALUES = 1000
_FACE_CROP_SIZES = ((112, 112), (96, 112), (160, 160))
"""The input sizes of ArcFace, SphereFace and FaceNet, which all take pixels from -1 to 1."""


def _length(shape: Sequence[int | None]) -> int:
    """Return the number of values that an output has for one image, or 0 if that varies."""
    return math.prod(length or 0 for length in shape[1:])


def embedding_output(context: Context) -> int:
    """Return the index of the vector whose name says that it is an embedding, or else the first."""
    vectors = [
        index
        for index, shape in enumerate(context.shapes)
        if _length(shape) > 1 and _length(shape) in shape[1:] and not context.is_integer[index]
    ]
    if not vectors:
        raise Misfit
    # CLIP has an embedding in the space that it shares with text, as well as its pooled features.
    by_name = [index for index in vectors if "embed" in context.output_name(index).lower()]
    by_name += [index for index in vectors if EMBEDDING_NAME.search(context.output_name(index))]
    return (by_name or vectors)[0]


def _check_embedding(context: Context) -> None:
    embedding_output(context)


def _decode_embedding(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    return [Embedding(outputs[embedding_output(context)].flatten())]


def _embedding_preprocessing(context: Context) -> Preprocessing:
    if context.size in _FACE_CROP_SIZES:
        return Preprocessing(mean=(0.5,), std=(0.5,))
    return Preprocessing(filter="bilinear-antialias", mean=IMAGENET_MEAN, std=IMAGENET_STD)


def _count_values(context: Context) -> int | None:
    """Return the number of values in a model's only output, since labels can name those."""
    lengths = [_length(shape) for shape in context.shapes]
    require(all(lengths) and sum(lengths) <= _MAX_VALUES)
    return lengths[0] if len(lengths) == 1 else None


def _decode_values(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    labels = context.head.labels
    if len(outputs) == 1 and len(set(labels)) == outputs[0].size:
        return [Values(dict(zip(labels, outputs[0].reshape(-1, 1).copy(), strict=True)))]
    names = context.graph.results
    return [Values({name: y.flatten() for name, y in zip(names, outputs, strict=True)})]


EMBEDDING = Decoder(
    needs="a vector, such as 1x512",
    parts=(Embedding,),
    count_classes=_check_embedding,
    decode=_decode_embedding,
    preprocessing=_embedding_preprocessing,
    settings=(),
)
VALUES = Decoder(
    needs=f"outputs with at most {_MAX_VALUES:,} values in all",
    parts=(Values,),
    count_classes=_count_values,
    decode=_decode_values,
    settings=(),
)
