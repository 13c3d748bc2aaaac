"""The `custom` layer, which runs the user's own kernel, and its insertion into a network."""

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
"""The name by which `after` refers to the network's output."""
MAX_BINARY_BYTES = 2**30
_MAX_FLOAT32 = 3.4028234e38


def _check_size(size: int) -> int:
    if size < 1 and size != SAME:
        raise ValueError("A size is at least 1, or -1 for the input's")
    return size


def _check_argument(value: object) -> object:
    if type(value) is int and -(2**31) <= value < 2**31:
        return value
    if type(value) is float and abs(value) <= _MAX_FLOAT32:
        return value
    raise ValueError("An argument is a 32-bit int, such as 2, or a finite float, such as 2.0")


Sizes = tuple[Annotated[int, Field(strict=True), AfterValidator(_check_size)], ...]


class Custom(Layer):
    """A kernel from a source file or a device binary. docs/custom-kernels.md explains the keys."""

    reads_many = True

    source: Text | None = None
    binary: Text | None = None
    kernel: Text
    arguments: tuple[Annotated[object, AfterValidator(_check_argument)], ...] = ()
    shape: Annotated[Sizes, Field(min_length=1)] | None = None
    range: Annotated[Sizes, Field(min_length=1)] | None = None
    group: Count | None = None
    after: Text | None = None

    def build(self, site: Site) -> str:
        return site.add(self.read(site.folder))

    def read(self, folder: Path) -> ops.Custom:
        """Read the kernel's file, which is relative to `folder`, and return the operator."""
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
    """Return the model with each custom layer inserted where its `after` says.

    Layers that name the same position run in the order in which they are listed.
    """
    graph = model.graph
    inserted_after: dict[str, str] = {}
    for name, layer in layers.items():
        assert isinstance(layer, Custom) and layer.after
        if name in graph.shapes or any(node.name == name for node in graph.nodes):
            raise ModelError(f"Layer '{name}': the network has that name too. Choose another.")
        try:
            tensor = _tensor_named(graph, layer.after)
        except InputError as error:
            raise ModelError(
                f"Layer '{name}': 'after' cannot be '{layer.after}'. {error}"
            ) from None
        while tensor in inserted_after:
            tensor = inserted_after[tensor]
        graph = with_layer(graph, name, layer.read(folder), tensor)
        inserted_after[tensor] = name
    return replace(model, graph=graph)


def _tensor_named(graph: Graph, after: str) -> str:
    """Return the tensor that a value of `after` refers to."""
    if after == INPUT:
        return graph.inputs[0]
    if after != OUTPUT:
        return after if after in graph.inputs else find_layer(graph, after).output
    if graph.tail or len(graph.outputs) > 1:
        why = "ends on the host" if graph.tail else "has several outputs"
        raise InputError(f"The network {why}, so name one of {', '.join(graph.outputs)}.")
    return graph.outputs[0]
