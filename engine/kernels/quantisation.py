"""A step's quantising as simple layers: from the codes that it reads to those that it writes."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from engine.graph import Node
from engine.graph.ops import Array, Op, Quantize, Unary
from engine.graph.reference import compute
from engine.graph.types import TensorType
from engine.kernels.epilogue import SLOW, Epilogue

_CLIPS = {"relu": (0.0, np.inf), "relu6": (0.0, 6.0), "identity": (-np.inf, np.inf)}
_WHOLE_BITS = 12582912.0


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
    known: Mapping[str, float] | None = None
    """The operands that are numbers, if the device gains by looking slow layers up in a table."""
    table: list[float] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=itertools.count)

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
        while links:
            link = links.pop(0)
            op, inputs = link.op, tuple(names.get(name, name) for name in link.inputs)
            products = [
                each for each in self.links if each.op.kind == "mul" and each.output in inputs
            ]
            if (
                op.kind == "add"
                and products
                and readers[link.inputs[inputs.index(products[0].output)]] == 1
            ):
                self.links.remove(product := products[0])
                other = inputs[1 - inputs.index(product.output)]
                self.links.append(replace(link, op=Unary("mad"), inputs=(*product.inputs, other)))
                continue
            if not isinstance(op, Quantize):
                self.links.append(replace(link, inputs=inputs))
                continue
            (x,) = inputs
            if divides and x == value and readers[value] == 1:
                self.divisor = op.scale
            else:
                x = self._add("mul", x, self._vector(1 / op.scale, op.axis))
            bounds = [self._vector(end - op.zero, op.axis) for end in (op.low, op.high)]
            if run := self._tabled(link, links):
                last, links = run[-1].output, links[len(run) :]
                if output.quantised and not links:  # As `quantised_bits` would leave them.
                    self.table = (output.quantise(np.array(self.table)) + _WHOLE_BITS).tolist()
                names[last] = self._add("look up", x, *bounds)
            elif output.quantised and not links:
                self._add("encode", x, *bounds, self._vector(output.zero))
            else:
                steps = self._add("nearest", x, *bounds)
                names[link.output] = self._add("mul", steps, self._vector(op.scale, op.axis))
        return self

    def _tabled(self, rounding: Node, rest: Sequence[Node]) -> Sequence[Node]:
        """The longest run of links that depends on this rounding alone, if it is now in `table`."""
        op = rounding.op
        if (
            self.known is None
            or self.table
            or not (isinstance(op, Quantize) and op.type.per_tensor)
        ):
            return ()
        values = {name: np.array(number, np.float32) for name, number in self.known.items()}
        values[rounding.output] = ((np.arange(op.low, op.high + 1) - op.zero) * op.scale).astype(
            np.float32
        )
        run: Sequence[Node] = ()
        for count, link in enumerate(rest, 1):
            per_channel = isinstance(link.op, Quantize) and link.op.scale.size > 1
            if per_channel or not values.keys() >= set(link.inputs):
                break
            compute(link, values)
            inner = values.keys() - self.known.keys() - {link.output}
            if not any(inner.intersection(later.inputs) for later in rest[count:]):
                run = rest[:count]
        if not any(link.op.kind in SLOW for link in run):
            return ()
        self.table = np.broadcast_to(values[run[-1].output], op.high + 1 - op.low).tolist()
        return run

    def _add(self, function: str, *inputs: str) -> str:
        self.links.append(Node("", Unary(function), inputs, f"\0link {next(self._numbers)}"))
        return self.links[-1].output

    def _vector(self, values: Sequence[float] | Array, axis: int = 1) -> str:
        array, name = np.asarray(values, np.float32), f"\0constant {len(self.constants)}"
        after = self.rank - 1 - (axis if self.channel_axis is None else self.channel_axis)
        same = (array == array[0]).all()
        self.constants[name] = array[:1] if same else array.reshape(-1, *[1] * after)
        return name


def conversion(source: TensorType, goal: TensorType) -> Epilogue:
    """For a copy between two tensors, neither of which has a scale for each channel."""
    spelling = Spelling(0, None).spell("x", (), {"x": source}, goal)
    numbers = {name: float(value.item()) for name, value in spelling.constants.items()}
    return Epilogue.of("x", spelling.links, numbers)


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
                low, high = (
                    op.unsaturated(np.array(ends)).clip(op.low, op.high).astype(int).tolist()
                )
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
