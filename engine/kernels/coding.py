"""Spell a step's quantising out as simple layers: from the codes that it reads to those it writes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from engine.graph import Node
from engine.graph.ops import Array, Op, Quantize, Unary
from engine.graph.types import TensorType
from engine.kernels.chain import Chain

_CLIPS = {"relu": (0.0, np.inf), "relu6": (0.0, 6.0), "identity": (-np.inf, np.inf)}


@dataclass
class Spelling:
    """Links without `Quantize`, and the constants that they read."""

    rank: int
    """Of the step's own output."""
    channel_axis: int | None
    """On which all its vectors lie, if it has such an axis."""
    links: list[Node] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)
    divisor: Array | None = None
    """See `Task.divisor`."""

    def spell(
        self,
        value: str,
        links: Sequence[Node],
        codings: Mapping[str, TensorType],
        output: TensorType,
        divides: bool = False,
    ) -> "Spelling":
        """`codings` are of the value and the operands. With `divides`, the head takes a divisor."""
        if output.quantised and codings.get(value) == output and not _computes(links):
            self._add("recode", value)
            return self
        links, last = _with_bounds(links), links[-1].output if links else value
        if output.quantised and not (links and _rounds_to(links[-1].op, output)):
            links.append(Node("", Quantize.to(output), (last,), f"{last}\0stored"))
        readers = Counter(name for link in links for name in link.inputs)
        names = {
            name: self._add("decode", name, self._vector(kind.zero), self._vector(kind.scale))
            for name, kind in codings.items()
            if kind.quantised
        }
        for link in links:
            op, inputs = link.op, tuple(names.get(name, name) for name in link.inputs)
            if not isinstance(op, Quantize):
                self.links.append(replace(link, inputs=inputs))
                continue
            (x,) = inputs
            if divides and x == value and readers[value] == 1:
                self.divisor = op.scale
            else:
                x = self._add("mul", x, self._vector(1 / op.scale, op.axis))
            bounds = [self._vector(end - op.zero, op.axis) for end in (op.low, op.high)]
            if output.quantised and link is links[-1]:
                self._add("encode", x, *bounds, self._vector(output.zero))
            else:
                steps = self._add("nearest", x, *bounds)
                names[link.output] = self._add("mul", steps, self._vector(op.scale, op.axis))
        return self

    def _add(self, function: str, *inputs: str) -> str:
        self.links.append(Node("", Unary(function), inputs, f"\0link {len(self.links)}"))
        return self.links[-1].output

    def _vector(self, values: Sequence[float] | Array, axis: int = 1) -> str:
        array, name = np.asarray(values, np.float32), f"\0constant {len(self.constants)}"
        after = self.rank - 1 - (axis if self.channel_axis is None else self.channel_axis)
        same = (array == array[0]).all()
        self.constants[name] = array[:1] if same else array.reshape(-1, *[1] * after)
        return name


def conversion(source: TensorType, goal: TensorType) -> Chain:
    """For a copy between two tensors, neither of which has a scale for each channel."""
    spelling = Spelling(0, None).spell("x", (), {"x": source}, goal)
    numbers = {name: float(value.item()) for name, value in spelling.constants.items()}
    return Chain.of("x", spelling.links, numbers)


def _computes(links: Sequence[Node]) -> bool:
    return any(link.op.kind != "identity" for link in links)


def _rounds_to(op: Op, kind: TensorType) -> bool:
    """Only the distance of its bounds from its zero point counts, so int8 is as good as uint8."""
    if not isinstance(op, Quantize) or tuple(op.scale.tolist()) != kind.scale:
        return False
    shift = np.array(kind.zero) - op.zero
    return bool((op.low + shift).min() >= 0 and (op.high + shift).max() <= 255)


def _with_bounds(links: Sequence[Node]) -> list[Node]:
    """A clip just before rounding becomes narrower bounds, and a view just after it goes."""
    readers, kept = Counter(name for link in links for name in link.inputs), list[Node]()
    for link in links:
        op = link.op
        while kept and link.inputs == (kept[-1].output,) and readers[kept[-1].output] == 1:
            before = kept[-1].op
            if op.kind == "identity" and isinstance(before, Quantize):
                link, op = replace(kept.pop(), output=link.output), before
            elif isinstance(op, Quantize) and op.scale.size == 1 and (ends := _ends(before)):
                low, high = op.unclipped(np.array(ends)).clip(op.low, op.high).astype(int).tolist()
                op = replace(op, low=low, high=high)
                link = replace(link, op=op, inputs=kept.pop().inputs)
            else:
                break
        kept.append(link)
    return kept


def _ends(op: Op) -> tuple[float, float] | None:
    if isinstance(op, Unary) and op.kind == "clip" and op.alpha <= op.beta:
        return op.alpha, op.beta
    return _CLIPS.get(op.kind)
