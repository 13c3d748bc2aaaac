"""The layer that names the user's own kernel, and how it joins another format's network."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from engine.errors import InputError, ModelError
from engine.formats.definition.layers import INPUT, Layer, Site
from engine.formats.definition.values import Count, Text, resolve
from engine.formats.identify import read_text, reading, require_genuine
from engine.graph import Graph, ops
from engine.graph.ops.custom import SAME
from engine.graph.passes.editing import find_layer, with_layer
from engine.model import Model

OUTPUT = "output"
MAX_BINARY_BYTES = 2**30
LARGEST_FLOAT = 3.4028234e38


def _size(size: int) -> int:
    if size < 1 and size != SAME:
        raise ValueError("A size is at least 1, or -1 for the input's")
    return size


def _number(value: object) -> object:
    if type(value) is int and -(2**31) <= value < 2**31:
        return value
    if type(value) is float and abs(value) <= LARGEST_FLOAT:
        return value
    raise ValueError("An argument is a 32-bit int, such as 2, or a finite float, such as 2.0")


Sizes = tuple[Annotated[int, Field(strict=True), AfterValidator(_size)], ...]


class Custom(Layer):
    reads_many = True

    source: Text | None = None
    binary: Text | None = None
    kernel: Text
    arguments: tuple[Annotated[object, AfterValidator(_number)], ...] = ()
    shape: Annotated[Sizes, Field(min_length=1)] | None = None
    range: Annotated[Sizes, Field(min_length=1)] | None = None
    group: Count | None = None
    after: Text | None = None

    def build(self, site: Site) -> str:
        return site.add(self.read(site.folder))

    def read(self, folder: Path) -> ops.Custom:
        file = resolve(self.source or self.binary or "", folder)
        code = read_text(file).encode() if self.source else _read_binary(file)
        numbers = tuple(n for n in self.arguments if isinstance(n, int | float))
        return ops.Custom(
            file, code, not self.source, self.kernel, numbers, self.shape, self.range, self.group
        )


def _read_binary(file: Path) -> bytes:
    require_genuine(file)
    with reading(file):
        if file.suffix.lower() == ".cl":
            raise ModelError(f"{file.name} is source, so its key is 'source', not 'binary'.")
        if (size := file.stat().st_size) > MAX_BINARY_BYTES:
            raise ModelError(f"{file.name} has {size:,} bytes; the limit for a binary is 1 GiB.")
        return file.read_bytes()


def with_kernels(model: Model, layers: Mapping[str, Layer], folder: Path) -> Model:
    """Put each kernel where its `after` says. Those with the same place run in their order."""
    graph = model.graph
    latest: dict[str, str] = {}
    for name, layer in layers.items():
        assert isinstance(layer, Custom) and layer.after
        if name in graph.shapes or any(node.name == name for node in graph.nodes):
            raise ModelError(f"Layer '{name}': the network has that name too. Choose another.")
        try:
            place = _place(graph, layer.after)
        except InputError as error:
            raise ModelError(
                f"Layer '{name}': 'after' cannot be '{layer.after}'. {error}"
            ) from None
        while place in latest:
            place = latest[place]
        graph, latest[place] = with_layer(graph, name, layer.read(folder), place), name
    return replace(model, graph=graph)


def _place(graph: Graph, after: str) -> str:
    if after == INPUT:
        return graph.inputs[0]
    if after != OUTPUT:
        return after if after in graph.inputs else find_layer(graph, after).output
    if graph.tail or len(graph.outputs) > 1:
        why = "ends on the host" if graph.tail else "has several outputs"
        raise InputError(f"The network {why}, so name one of {', '.join(graph.outputs)}.")
    return graph.outputs[0]
