"""Read a Darknet .cfg as a model, whose weight slots are in the order of its .weights file."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from engine.errors import ModelError
from engine.formats.darknet.cfg import Section, read_sections
from engine.formats.darknet.keys import FIXED_KEYS, harmless_keys
from engine.formats.darknet.layers import LAYERS
from engine.formats.darknet.net import ACTIVATIONS, Net
from engine.formats.problems import Refusal
from engine.formats.weights.slots import Slots
from engine.graph import Graph
from engine.graph.listing import INPUT, Lister, Listing
from engine.graph.ops import Size
from engine.input_settings import Preprocessing, ResizeMode
from engine.model import Files, Model
from engine.origins import FILE
from engine.output_settings import Head, Suppression

_IMAGENET_ORDER = (
    "Darknet numbers the ImageNet classes in its own order. "
    "Its weights need its imagenet.shortnames.list as labels."
)


def read_darknet(path: Path, input_size: Size | None, slots: Slots) -> Model:
    """Build the network that a cfg describes. Its weights are added to `slots`, still empty."""
    settings, *sections = read_sections(path)
    unsupported = Counter(what for section in sections for what in _unsupported(section))
    if unsupported:
        uses = (f"{path.name} uses {what} ({n}x)" for what, n in unsupported.items())
        classes = {s.integer("classes", None) for s in sections if "classes" in s.values}
        problems = [f"{use}, which is not supported." for use in uses]
        raise Refusal(problems, sorted(classes), _refused_listing(sections, {}))
    width, height = input_size or (settings.integer(key, None) for key in ("width", "height"))
    channels = settings.integer("channels", 3)
    slots.darknet = True
    net = Net((1, channels, height, width), slots)
    for section in sections:
        net.section = section
        try:
            net.tensors.append(LAYERS[section.kind](net))
        except ModelError as error:
            if section.kind == "route" and input_size and (width % 32 or height % 32):
                raise ModelError(f"{error} Try an input size of multiples of 32.") from error
            _refuse_unknown_keys(sections[: len(net.tensors)], sections)  # They may be the cause.
            raise
    _refuse_unknown_keys(sections, sections)
    graph = net.builder.build(net.outputs or [net.previous])
    head = _head(net, graph)
    usual: ResizeMode = "crop" if head.kind == "classify" else "stretch"
    preprocessing = Preprocessing(
        resize="letterbox" if settings.flag("letter_box") else usual,
        channels="gray" if channels == 1 else "rgb",
        fill=127,
    )
    imagenet = head.kind == "classify" and graph.shapes[graph.outputs[0]][1] == 1000
    notes = (_IMAGENET_ORDER,) if imagenet else ()
    return Model(
        path.stem,
        graph,
        preprocessing,
        head,
        remarks=notes,
        origins={"head": FILE, "resize": FILE, "channels": FILE, "normalisation": FILE},
        files=Files(network=path),
        takes_first_labels=True,
    )


def _unsupported(section: Section) -> Iterator[str]:
    """Yield the parts of a section that are known not to be supported."""
    if section.kind not in LAYERS:
        yield f"the layer [{section.kind}]"
        return
    activation = section.values.get("activation", "linear")
    if activation not in ACTIVATIONS:
        yield f"the activation '{activation}'"
    for key, fixed in FIXED_KEYS.items():
        if key in section.values and (fixed is None or section.number(key, fixed) != fixed):
            yield f"{key}={section.values[key]} in [{section.kind}]"


def _refuse_unknown_keys(built: list[Section], sections: list[Section]) -> None:
    """Refuse the keys that the layers in `built` did not read, unless they are harmless."""
    unknown = {section.location: _unknown_keys(section) for section in built}
    problems = [
        f"{location}: {key} is not a key that Layerscope knows for this layer. Correct it, or "
        "remove it if it does not affect inference."
        for location, keys in unknown.items()
        for key in keys
    ]
    if problems:
        raise Refusal(problems, listing=_refused_listing(sections, unknown))


def _unknown_keys(section: Section) -> list[str]:
    return section.keys.unconsumed(harmless_keys(section.kind))


def _refused_listing(sections: list[Section], unknown: Mapping[str, list[str]]) -> Listing:
    """List a refused cfg's layers. `unknown` has the unknown keys by each section's location."""
    lister = Lister()
    lister.add(INPUT, INPUT, (), ["-1"])
    for number, section in enumerate(sections):
        sources = section.values.get("layers", section.values.get("from", ""))
        named = [int(text) for text in re.findall(r"-?\d{1,6}", sources)]
        reads = [number + index if index < 0 else index for index in named]
        if section.kind != "route":
            reads.insert(0, number - 1)
        unsupported = [*_unsupported(section), *unknown.get(section.location, ())]
        lister.add(
            f"{section.kind.replace('convolutional', 'conv')}_{number}",
            section.kind,
            map(str, reads),
            [str(number)],
            attributes=", ".join(f"{key} {value}" for key, value in section.values.items()),
            problem=", ".join(f"{what} is not supported" for what in unsupported),
        )
    return lister.listing


def _head(net: Net, graph: Graph) -> Head:
    """Return the head that the network's last sections call for."""
    if net.cells:
        return Head("yolov1", cells=net.cells)
    if net.anchors:
        nms: Suppression | None = None if net.nms_beta is None else "diou"
        return Head("darknet", anchors=tuple(net.anchors), nms=nms, nms_beta=net.nms_beta or 0.6)
    if graph.nodes and graph.nodes[-1].op.kind == "softmax" and len(net.shape(net.previous)) == 2:
        return Head("classify", probabilities=True)
    return Head()
