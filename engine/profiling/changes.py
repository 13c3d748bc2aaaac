"""Changes that could make a network faster, as a profile proposes them and records their effect.

`engine.variants.changing` applies a change to a variant.
"""

from dataclasses import dataclass

from engine.devices import Device, crashed, discover
from engine.errors import ModelError
from engine.graph import with_size
from engine.graph.ops import Conv, Dense, Size, show
from engine.model import Model, Precision, stores_halves
from engine.planning.targets import has_half_arithmetic
from engine.quantities import Amount, Count, Positive
from engine.runtime.network import Network
from engine.vision.preprocessing.roles import takes_one_file

PROPOSED_BATCH = 8
_SIZE_FACTOR = 0.7
"""Scaling the width and the height by this halves the arithmetic."""
_SIZE_MULTIPLE = 32
"""Most networks halve their feature maps five times, and so need sizes that divide by this."""
_SMALLEST_SIZE = 96


@dataclass(frozen=True)
class Change:
    """The difference between two variants. A field that is None or False changes nothing."""

    title: str
    precision: Precision | None = None
    input_size: tuple[Count, Count] | None = None
    batch: Count | None = None
    device: str | None = None
    """The key of another device on the same host."""
    fuse: bool = False
    tune: bool = False
    quantise: bool = False


QUANTISE = Change("int8", quantise=True)


@dataclass(frozen=True)
class ScoreChange:
    """The main metric on a data set, before and after a change."""

    dataset: str
    images: Count
    metric: str
    before: float
    after: float
    margin: float | None
    """Half the 95% interval of the difference, or None if there are too few images for one."""


@dataclass(frozen=True)
class Tried:
    """The effect of a change, measured in turns with the variant before it."""

    change: Change
    before_ms: Positive
    """The median time for one image, as is `after_ms`."""
    after_ms: Positive
    noise: Amount
    """The change in time, in percent, that the scatter of the runs could cause."""
    compared: Count
    """The number of inputs whose answers were compared."""
    differing: tuple[str, ...]
    """A description of the difference, for each input whose answer differs."""
    account: str = ""
    """Further sentences, such as which layers of a quantised model stay in float."""
    ruined: str = ""
    """Why the changed model cannot be used, if it has lost too many of its answers."""
    score: ScoreChange | None = None
    """The effect on the accuracy, if a data set was at hand."""
    first_stage_only: bool = False
    """Whether the model is a pipeline, of which only the first network was timed."""


def possible_changes(network: Network) -> tuple[Change, ...]:
    """Return the changes that the network's model and this computer allow, useful or not."""
    model = network.model
    graph = model.graph
    options = network.options
    changes = []
    if not options.fuse:
        changes.append(Change("fused layers", fuse=True))
    if not (graph.custom or graph.quantised):
        if not stores_halves(options.precision):
            changes.append(Change("fp16", precision="fp16"))
        if options.precision != "fp16-fast" and has_half_arithmetic(network.device):
            changes.append(Change("fp16-fast", precision="fp16-fast"))
    if can_quantise(model):
        changes.append(QUANTISE)
    size = _smaller_input_size(model)
    if size:
        changes.append(Change(f"an input of {show(size)}", input_size=size))
    has_variable_output = any(None in shape for shape in graph.results.values())
    if network.graph.input_shape[:1] == (1,) and not (has_variable_output or graph.custom):
        changes.append(Change(f"a batch of {PROPOSED_BATCH}", batch=PROPOSED_BATCH))
    other = None if options.split else _another_device(network.device)
    if other:
        title = f"{other.label}, a GPU" if other.kind == "gpu" else other.label
        changes.append(Change(title, device=other.key))
    if not network.tuned_steps:
        changes.append(Change("tuning", tune=True))
    return tuple(changes)


def can_quantise(model: Model) -> bool:
    """Return whether the model is in float, has weights, and can be calibrated on images."""
    graph = model.graph
    has_weights = any(isinstance(node.op, Conv | Dense) for node in graph.nodes)
    knows_every_input = takes_one_file(model)
    return has_weights and knows_every_input and not (graph.quantised or graph.custom)


def _another_device(device: Device) -> Device | None:
    """Return another working device of the same host, and a GPU if there is one."""
    others = [
        other
        for other in discover(host=device.host)
        if other.usable and other.key != device.key and not crashed(other)
    ]
    return min(others, key=lambda other: other.kind != "gpu", default=None)


def _smaller_input_size(model: Model) -> Size | None:
    """Return a size with about half the pixels, if the graph can take one."""
    if not model.image_shape or model.own_size or model.graph.custom:
        return None
    width, height = (
        max(round(length * _SIZE_FACTOR / _SIZE_MULTIPLE), 1) * _SIZE_MULTIPLE
        for length in model.image_shape[:2]
    )
    if min(width, height) < _SMALLEST_SIZE or width >= model.image_shape[0]:
        return None
    shape = model.graph.input_shape
    if model.preprocessing.channels_last:
        shape = (shape[0], height, width, shape[3])
    else:
        shape = (*shape[:-2], height, width)
    try:
        with_size(model.graph, shape)
    except ModelError:
        return None
    return width, height
