"""Shorten the names that exporters give to layers, for diagrams."""

import re

_TRACER_NOISE = re.compile(r"__module\.|/(aten|prim)::[^/]*")
"""PyTorch's tracer puts the first before every module's path, and the second after it."""
_OPERATOR = re.compile(r"[A-Z][A-Za-z0-9]*(_\d+)?")
"""Exporters end a layer's name with its operator, such as `Conv` or `BiasAdd_1`."""


def short_name(name: str, within: str = "", is_layer: bool = True) -> str:
    """Return a name without the path of the block that it is `within`, and without its operator.

    `/model.2/cv1/conv/Conv` within `model.2` is `cv1/conv`. A name that is only an operator stays.
    """
    path = _cleaned(name)
    scope = _cleaned(within)
    if scope and path.startswith(f"{scope}/"):
        path = path.removeprefix(f"{scope}/")
    parts = path.split("/")
    if is_layer and len(parts) > 1 and _OPERATOR.fullmatch(parts[-1]):
        parts.pop()
    # `features/features.1` says no more than its second part.
    following = [*parts[1:], ""]
    kept = [a for a, b in zip(parts, following, strict=True) if not b.startswith(f"{a}.")]
    return "/".join(kept) or name


def _cleaned(name: str) -> str:
    """Remove what is the same in all names. TensorFlow joins the names of fused layers with `;`."""
    return _TRACER_NOISE.sub("", name.partition(";")[0]).strip("/")
