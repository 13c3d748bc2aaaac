"""`engine.optimize`: search for the best variant of a model that a program has loaded."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.devices import DeviceChoice, select
from engine.errors import InputError
from engine.formats.definition.saving import save_definition
from engine.model import Model
from engine.planning.plan import Options
from engine.profiling.provenance import graph_hashes
from engine.progress import Progress, silent
from engine.storage import cache_file, replacing
from engine.variants.optimizing.goal import Goal
from engine.variants.optimizing.images import Inputs, read_images
from engine.variants.optimizing.result import Optimization
from engine.variants.optimizing.saving import check_result_folder, save_result
from engine.variants.optimizing.search import check_searchable, search
from engine.variants.variant import LoadedVariant, Variant, source_name
from engine.vision.datasets.dataset import Dataset
from engine.vision.inputs.samples import takes_pixels


def optimize(
    model: Model | str | os.PathLike[str],
    data: Inputs | Dataset,
    folder: Path | str | None = None,
    *,
    target: float | None = None,
    speed_up: float | None = None,
    max_drop: float | None = None,
    calibrate: Inputs = (),
    seconds: float | None = None,
    device: DeviceChoice | None = None,
    host: str | None = None,
    annotations: Path | str | None = None,
    subset: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    on_update: Callable[[Optimization], None] | None = None,
) -> Optimization:
    """Find the input size, precision, quantisation and kernels that best meet a goal.

    `data` is a data set, or images and videos without labels. The goal is a `target` in
    milliseconds or a `speed_up`, and the `max_drop` of the main metric. The result's `best` is None
    if no variant meets it. With a `folder`, the winner is saved there as `best.toml`.
    `on_update` gets the result so far after each variant.
    """
    goal = Goal(target, speed_up, max_drop)
    variant, loaded_model = _variant_of(model, progress)
    options = Options(*loaded_model.run.resolve(), pixels=takes_pixels(loaded_model))
    chosen = select(device, host)
    variant = replace(variant, options=options, device=chosen.key)
    original = LoadedVariant(variant, loaded_model, chosen)
    check_searchable(original, seconds)
    images = read_images(
        loaded_model, data, calibrate, progress, annotations=annotations, subset=subset
    )
    if folder is not None:
        own_files = model.files.paths if isinstance(model, Model) else loaded_model.files.paths
        check_result_folder(Path(folder), [*own_files, *images.files], overwrite)
    result = search(original, images, goal, seconds, progress, on_update)
    if folder is not None:
        save_result(result, folder, overwrite)
    return result


def _variant_of(model: Model | str | os.PathLike[str], progress: Progress) -> tuple[Variant, Model]:
    """Return a variant that can be read again at other sizes, and its model.

    A loaded model does not record the keywords that it was loaded with, so its settings are saved
    as a definition in the cache. The same settings give the same file, so a search can resume.
    """
    if not isinstance(model, Model):
        return Variant(source_name(os.fspath(model))).load(progress)
    with TemporaryDirectory(prefix="layerscope-") as temporary:
        draft_path = Path(temporary, "inner", "model.toml")
        draft_path.parent.mkdir()
        save_definition(model, draft_path)  # From this folder, every file has an absolute path.
        text = draft_path.read_bytes()
    path = cache_file("definitions", text, ".toml")
    if not (path.is_file() and path.read_bytes() == text):
        with replacing(path, make_folder=True) as draft:
            draft.write_bytes(text)
    variant, again = Variant(str(path)).load(progress)
    if not model.timing_only and graph_hashes(again.graph) != graph_hashes(model.graph):
        raise InputError(
            f"{model.name} is no longer what its files hold, so its variants could not be saved. "
            "Load it again, or export it and load that file."
        )
    return variant, again
