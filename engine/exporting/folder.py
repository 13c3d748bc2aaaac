"""Write a C export: the C sources, the kernels, the weights, a self-test and a README."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from engine.devices import POCL, Device
from engine.devices.discovery.installed import cpu_extra
from engine.errors import InputError
from engine.examples import EXAMPLES
from engine.exporting.frames import frame_launches
from engine.exporting.manifest import check_c_folder, write_files
from engine.exporting.pipeline import check_pipeline, classifier_of, pipeline_values
from engine.exporting.reading import reading_of
from engine.exporting.tables import CHECKSUM_STEP, tables_of, weights_checksum
from engine.graph.ops import Array, show
from engine.kernels.architectures import HALF_EXTENSION
from engine.model import Model
from engine.overwriting import Originals
from engine.planning.binding import BoundPlan
from engine.planning.plan import Plan
from engine.profiling.events import untimed_step
from engine.profiling.measure import profile
from engine.progress import Progress, silent
from engine.runtime.compiling import compile
from engine.runtime.inputs import arrays_for, sample_of
from engine.runtime.network import Network
from engine.tolerances import QUANTISED_EXPORT_LIMIT, TOLERANCES
from engine.version import VERSION
from engine.vision.preprocessing.roles import takes_one_file
from engine.vision.preprocessing.taps import ARITHMETIC

_MARK = "/* Written by Layerscope"
_HEADERS = (
    "plan.h", "opencl.h", "operating-system.h", "programs.h", "tensors.h", "report.h", "saving.h",
)  # fmt: skip
_TAKEN = {
    "run",
    "resize",
    "decode",
    "frames",
    "layout",
    "model",
    "cl",
    *(Path(name).stem for name in _HEADERS),
}
"""Names that the export's own files and OpenCL use, so that a network cannot have them."""
_MEASURED = "created", "device", "latency_ms", "first_run", "stages", "layers", "timeline", "run_ms"
"""The keys of a report that `run` writes itself."""


class ExportedStage(NamedTuple):
    """One network of an export."""

    network: Network
    absent: BoundPlan | None = None
    """If set, this plan for an absent GPU is exported, and `network` only makes the self-test."""


def write_c(
    network: Network, folder: Path, overwrite: bool = False, progress: Progress = silent
) -> list[str]:
    """Write a network, and any classifier that follows it, as a folder of C. Return notes.

    Every name in the code starts with the folder's name.
    """
    model = network.model
    if len(network.parts) > 1 or network.options.pixels or network.options.keep:
        raise InputError("A C export is for one device, so it cannot be split.")
    check_pipeline(model, network.options)
    check_c_folder(folder, overwrite)
    stages = [ExportedStage(network)]
    with ExitStack() as stack:
        if model.then:
            second = classifier_of(model)
            options = asdict(network.options.for_stage(second))
            built = compile(second, network.device, **options, progress=progress)
            stages.append(ExportedStage(stack.enter_context(built)))
        return write_stages(stages, folder, overwrite, progress)


def write_stages(
    stages: Sequence[ExportedStage], folder: Path, overwrite: bool, progress: Progress
) -> list[str]:
    """Write the first network into the folder, and a second as a whole export in its `then`."""
    network = stages[0].network
    prefix = _prefix(folder)
    values, contents = _stage_files(stages[0], prefix, progress)
    for second in stages[1:]:
        own_values, own_contents = _stage_files(second, f"{prefix}_then", progress)
        values["then"] = pipeline_values(values, own_values)
        own_contents |= _sources(own_values)
        contents |= {f"then/{name}": chunks for name, chunks in own_contents.items()}
    contents |= _sources(values)
    write_files(folder, contents, Originals(network.model.files.paths), overwrite)
    notes = [f"It is for {values['title']}. `make -C {folder}` builds it."]
    if not values["reading"]:
        notes.append("Its README says what is left to the caller.")
    if network.model.timing_only:
        notes.append("Its weights are random, so only its timings mean anything.")
    if network.model.tile or network.model.track:
        notes.append("It runs each whole image by itself, without the model's tiles or tracks.")
    return notes


def _stage_files(
    stage: ExportedStage, prefix: str, progress: Progress
) -> tuple[dict[str, Any], dict[str, Iterable[bytes]]]:
    """Return the values for a network's templates, and the contents of its other files."""
    network, absent = stage
    (part,) = network.parts
    if not absent:
        network.use_persistent_kernels(progress)
    bound = absent or part.bound
    inputs = _example(network)
    outputs = part.run(inputs)[0]
    values = _values(network, bound.plan, prefix, outputs)
    tables = tables_of(bound, None if absent else part.persistent, values["frames"])
    values |= tables.rows
    values["weights_checksum"] = weights_checksum(tables.weights(progress))
    files = dict(tables.files)
    files["self-test.bin"] = b"".join(x.astype("<f4").tobytes() for x in (*inputs, *outputs))
    alone = network.view(replace(network.model, then=None))
    files["report.txt"] = _report_lines(alone, bound.plan, progress)
    contents: dict[str, Iterable[bytes]] = {name: [data] for name, data in files.items()}
    contents["weights.bin"] = tables.weights(progress)
    return values, contents


def _prefix(folder: Path) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", folder.resolve().name.lower()).strip("_")[:24] or "model"
    return f"net_{name}" if name in _TAKEN or name[0].isdigit() else name


def _example(network: Network) -> list[Array]:
    """Return the self-test's inputs: an image if possible, as noise is a hard case for int8."""
    model = network.model
    shape = model.image_shape
    fits = shape and shape[2] in (1, 3) and takes_one_file(model) and not model.own_size
    sample = sample_of(model, EXAMPLES["shapes"].samples[0] if fits else None)
    return [np.asarray(x, np.float32) for x in arrays_for(network, sample, floats=True)]


def _values(network: Network, plan: Plan, prefix: str, outputs: Sequence[Array]) -> dict[str, Any]:
    """Return the values that the templates take, besides the plan's tables."""
    model = network.model
    device = plan.target.device
    limit = TOLERANCES[plan.options.precision].network
    is_absent = plan is not network.parts[0].plan
    reading = reading_of(model, outputs) if plan.options.batch == 1 else None
    return {
        "p": prefix, "P": prefix.upper(), "model": model, "plan": plan, "device": device,
        "title": plan.target.architecture.title if is_absent else device.label,
        "portable": is_absent, "is_pocl": device.platform == POCL,
        "unlisted": network.device.library if network.device.library in cpu_extra() else "",
        "mark": f"{_MARK} {VERSION}",
        "extensions": _needed_extensions(plan, network.device),
        "reading": reading, "arithmetic": ARITHMETIC[model.preprocessing.filter],
        "frames": frame_launches(model, plan, reading["decoding"]) if reading else None,
        "limit": max(limit, QUANTISED_EXPORT_LIMIT) if plan.graph.quantised else limit,
        "tail": _tail(model), "then": None, "checksum_step": hex(CHECKSUM_STEP),
    }  # fmt: skip


def _needed_extensions(plan: Plan, here: Device) -> list[str]:
    """Return the extensions without which the kernels do not build. The others have fallbacks."""
    custom = "".join(step.launches[0].source for step in plan.steps if step.custom)
    named = re.findall(r"\bcl_\w+", custom)
    needed = [name for name in here.extensions if name in named]
    if plan.target.nvidia:
        needed.append("cl_nv_device_attribute_query")
    if plan.target.half_products:
        needed.append(HALF_EXTENSION)
    return needed


def _tail(model: Model) -> list[str]:
    """Return the layers that run on the host, as lines of text."""
    nodes = model.graph.tail.block.nodes if model.graph.tail else ()
    return [f"{', '.join(n.outputs)} = {n.operator}({', '.join(n.inputs)})" for n in nodes]


def _sources(values: dict[str, Any]) -> dict[str, Iterable[bytes]]:
    from jinja2 import Environment, StrictUndefined

    templates = Environment(
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"text": _literal, "real": _real, "show": show, "size": math.prod}
    templates.filters["code"] = lambda text: json.dumps(str(text))[1:-1].replace("`", "'")
    names = {name: name for name in (*_HEADERS, "run.c", "Makefile", "CMakeLists.txt", "README.md")}
    names |= {"model.h": "{p}.h", "model.c": "{p}.c"}
    if values["reading"]:
        names |= {"vision.c": "{p}_vision.c", "resize.h": "resize.h", "decode.h": "decode.h"}
    if values["frames"]:
        names |= {name: name for name in ("run-frame.h", "frame-layout.h")}
    if values["then"]:
        names |= {"pipeline.h": "{p}_pipeline.h", "pipeline.c": "{p}_pipeline.c"}
    files: dict[str, Iterable[bytes]] = {}
    for template, name in names.items():
        # The templates are plain C for a model called "model".
        source = Path(__file__).with_name("c").joinpath(template).read_text(encoding="utf-8")
        source = re.sub(r"\bMODEL_", "{{ P }}_", re.sub(r"\bmodel_", "{{ p }}_", source))
        files[name.format(**values)] = [templates.from_string(source).render(values).encode()]
    return files


def _literal(text: object) -> str:
    """Return a C string of at most 1,000 bytes, in which all but plain characters are escaped."""
    data = str(text).encode(errors="replace")[:1000]
    plain = re.sub(rb"[^\w .,:;/()+=<>-]", lambda found: b"\\%03o" % found[0][0], data)
    return f'"{plain.decode()}"'


def _real(number: float) -> str:
    return f"{float(number):.9e}f"


def _report_lines(network: Network, plan: Plan, progress: Progress) -> bytes:
    """Return the members of a report that need no run: one line, and then one for each step."""
    known = asdict(profile(network, runs=1, limits=False, progress=progress))
    records = [asdict(untimed_step(step)) for step in plan.steps]
    steps = [{k: v for k, v in record.items() if not k.endswith("ms")} for record in records]
    known["options"]["precision"] = plan.options.precision
    known["memory"] = {key: getattr(plan.memory, key) for key in known["memory"]}
    known["tuned_steps"] = sum(step.tuned for step in plan.steps)
    head = {key: value for key, value in known.items() if key not in _MEASURED}
    head |= {"format": 1, "versions": {"Layerscope": f"{VERSION}, exported to C"}, "host": None}
    head |= {"peaks": None, "warnings": [], "possible": []}
    return "".join(f"{json.dumps(line)[1:-1]}\n" for line in (head, *steps)).encode()
