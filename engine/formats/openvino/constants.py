"""Read an IR's constants from its .bin file."""

import math
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

import ml_dtypes
import numpy as np

from engine.errors import ModelError
from engine.formats.identify import reading
from engine.formats.importing.values import unpack_nibbles
from engine.formats.openvino.layer import numpy_type
from engine.graph.graph import MAX_ELEMENTS
from engine.graph.ops import Array, Shape, show


def weights_file(net: Element, path: Path) -> Path | None:
    """Return the .bin beside an IR, after checking that it ends where the IR's weights do."""
    weights = next((x for x in map(path.with_suffix, (".bin", ".BIN")) if x.is_file()), None)
    constants = [each.attrib for each in net.findall(".//layer[@type='Const']/data")]
    if not constants:
        return weights
    if not weights:
        raise ModelError(f"{path.name} needs its weights, {path.stem}.bin. Put that beside it.")
    stored = weights.stat().st_size
    spans = [(int(each["offset"]), int(each["size"])) for each in constants]
    for offset, size in spans:
        if min(offset, size) < 0 or offset + size > stored:
            raise ModelError(
                f"{weights.name} has {stored:,} bytes, and {path.name} has weights at {offset:,} "
                f"to {offset + size:,}. It is truncated, or belongs to another model."
            )
    end = max(offset + size for offset, size in spans)
    if stored > end:
        raise ModelError(
            f"{weights.name} has {stored:,} bytes, but the weights of {path.name} end at {end:,}. "
            "It belongs to another model or precision, or it was downloaded twice into one file."
        )
    return weights


def read_constant(weights: Path, attributes: Mapping[str, str], shape: Shape) -> Array:
    """Read a Const layer. Every floating type becomes float32."""
    name = numpy_type(attributes["element_type"])
    size = int(attributes["size"])
    count = math.prod(shape)
    if not count:  # OpenVINO writes one byte for an empty constant.
        return np.empty(shape, np.int64 if "int" in name else np.float32)
    is_packed = name.endswith("int4")
    dtype = np.dtype(name.replace("int4", "int8") if is_packed else getattr(ml_dtypes, name, name))
    needed = math.ceil(count / 2) if is_packed else count * dtype.itemsize
    if count > MAX_ELEMENTS or needed != size:
        raise ModelError(
            f"the file is damaged: a constant of {show(shape)} in {name} has {size:,} bytes"
        )
    with reading(weights):
        values = np.fromfile(weights, np.uint8, size, offset=int(attributes["offset"])).view(dtype)
    if is_packed:
        values = unpack_nibbles(values, count)
    return (values.astype(np.float32) if "float" in name else values).reshape(shape)
