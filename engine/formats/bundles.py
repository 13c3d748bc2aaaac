"""Open MediaPipe's `.task` files, which are zip archives of TFLite models.

`FILE.task/NAME.tflite` names one of the models. A model is read from a copy in the cache folder, so
that other runtimes can open it too.
"""

import hashlib
import io
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from engine.errors import ModelError
from engine.formats.identify import reading
from engine.graph.ops import Size
from engine.model import Model
from engine.progress import Progress
from engine.storage import cache_folder, replacing
from engine.wording import listed

SUFFIX = ".task"
_MAX_BYTES = 2**30
"""The limit for the bundle, and for all that it unpacks to."""
_DAMAGE = zipfile.BadZipFile, zlib.error, NotImplementedError, EOFError, RuntimeError, ValueError


def bundle_of(path: Path) -> Path | None:
    """Return the bundle that a path is, or that it names a model in."""
    bundles = (each for each in (path, path.parent) if each.suffix.lower() == SUFFIX)
    return next((each for each in bundles if each.is_file()), None)


def read_bundle(path: Path, size: Size | None, progress: Progress) -> Model:
    """Read the model that `path` names. For a whole bundle, that is the one which runs first."""
    from engine.formats.tflite import read_tflite

    bundle = bundle_of(path) or path
    members = _members(bundle)
    name = path.name if path != bundle else min(members, key=_stage)
    if name not in members:
        raise ModelError(f"{bundle.name} holds no {name}. It has {listed(list(members))}.")
    copy = cache_folder() / "bundles" / hashlib.sha256(members[name]).hexdigest()[:32] / name
    if not (copy.is_file() and copy.read_bytes() == members[name]):
        with replacing(copy, make_folder=True) as draft:
            draft.write_bytes(members[name])

    model = read_tflite(copy, size, progress)
    remarks = model.remarks
    others = [f"{bundle.name}/{other}" for other in members if other != name]
    if others and path == bundle:
        remarks = (f"This is the bundle's {name}. It also holds {listed(others)}.", *remarks)
    return replace(model, remarks=remarks, files=replace(model.files, bundle=bundle))


def _stage(name: str) -> tuple[bool, bool, str]:
    """Sort the detector first, and then the model of landmarks, as MediaPipe runs them."""
    return "detector" not in name, "landmark" in name, name


def _members(bundle: Path) -> dict[str, bytes]:
    """Return the contents of a bundle's models by name, including those of bundles within it."""
    with reading(bundle):
        if bundle.stat().st_size > _MAX_BYTES:
            raise ModelError(f"{bundle.name} is over 1 GiB, which is the limit.")
        data = bundle.read_bytes()
    try:
        files = _unpacked(data, _MAX_BYTES)
        for name in [name for name in files if name.lower().endswith(SUFFIX)]:
            files |= _unpacked(files.pop(name), _MAX_BYTES - sum(map(len, files.values())))
    except _DAMAGE as error:
        raise ModelError(f"{bundle.name} is not a whole MediaPipe bundle: {error}.") from None
    models = {name: data for name, data in files.items() if name.lower().endswith(".tflite")}
    if not models:
        raise ModelError(f"{bundle.name} holds no .tflite model.")
    return models


def _unpacked(data: bytes, room: int) -> dict[str, bytes]:
    """Return an archive's files by their names without folders, so that none can lead elsewhere."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > room:
            raise ValueError("it unpacks to over 1 GiB")
        return {_bare_name(each.filename): archive.read(each) for each in archive.infolist()}


def _bare_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2].replace(":", "_")
