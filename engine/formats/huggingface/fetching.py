"""Download the ONNX file and the configuration of a model that is named as `hf:OWNER/NAME`."""

import re
import shlex
from pathlib import Path

from engine.errors import Cancelled, ModelError
from engine.examples.downloads import TIMEOUT_S, HubFile
from engine.progress import Progress
from engine.storage import cache_folder, replacing
from engine.wording import listed

_NAME = re.compile(r"hf:(\w[\w.-]*/\w[\w.-]*)(?:/((?:\w[\w.-]*/)*\w[\w.-]*\.onnx))?")
_CONFIGS = "config.json", "preprocessor_config.json"
_USUAL_NETWORKS = "onnx/model.onnx", "model.onnx"
_MAX_FILES_NAMED = 6


def is_hub_name(name: object) -> bool:
    """Return whether a model's name refers to the Hugging Face Hub."""
    return str(name).startswith("hf:")


def how_to_export(model: str) -> str:
    """Return the message for a Hugging Face repository or folder that has no ONNX file."""
    return (
        f"{model} holds no ONNX file. This command exports one, and then its folder opens: "
        f"optimum-cli export onnx --model {shlex.quote(model)} exported"
    )


def fetch(name: str, progress: Progress) -> Path:
    """Return the path of the ONNX file in the cache, downloading it if it is not there.

    A complete download leaves a receipt with the file's name, so the hub is not asked again.
    """
    parts = _NAME.fullmatch(name)
    if not parts:
        raise ModelError(f"'{name}' is not hf:OWNER/NAME, or that followed by /FILE.onnx.")
    repository, wanted = parts.groups()
    folder = cache_folder() / "downloads" / "hub" / repository
    receipt = folder / ".fetched" / (wanted or "default")
    if receipt.is_file():
        cached = folder / receipt.read_text(encoding="utf-8")
        if cached.is_file():
            return cached
    progress(f"Looking into {repository}", None)
    try:
        from huggingface_hub import model_info

        info = model_info(repository, timeout=TIMEOUT_S)
        files = [each.rfilename for each in info.siblings or ()]
        network = _choose_network(repository, files, wanted)
        configs = [file for file in files if file in _CONFIGS]
        data_name = re.compile(rf"{re.escape(network)}[._]data(_\d+)?")
        external_data = [file for file in files if data_name.fullmatch(file)]
        for file in *configs, *external_data, network:
            HubFile(repository, info.sha or "main", file).fetch(folder, progress)
    except (Cancelled, ModelError):
        raise
    except Exception as error:  # The hub's client and its HTTP library have no common base.
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"Cannot fetch {repository}: {cause} Check its name and the connection."
        ) from error
    with replacing(receipt, make_folder=True) as draft:
        draft.write_text(network, encoding="utf-8")
    return folder / network


def _choose_network(repository: str, files: list[str], wanted: str | None) -> str:
    """Return the ONNX file that the user named, or else the usual one, or else the only one."""
    networks = [
        file
        for file in files
        if file.endswith(".onnx") and _NAME.fullmatch(f"hf:{repository}/{file}")
    ]
    if not networks:
        raise ModelError(how_to_export(repository))
    for name in [wanted] if wanted else _USUAL_NETWORKS:
        if name in networks:
            return name
    if not wanted and len(networks) == 1:
        return networks[0]
    names = listed([f"hf:{repository}/{name}" for name in networks[:_MAX_FILES_NAMED]], "or")
    raise ModelError(f"Name one of its files: {names}.")
