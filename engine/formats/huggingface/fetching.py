"""`hf:OWNER/NAME`: a Hugging Face repository's ONNX file and its configuration, fetched once."""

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


def is_hub_name(name: object) -> bool:
    return str(name).startswith("hf:")


def how_to_export(model: str) -> str:
    return (
        f"{model} holds no ONNX file. This command exports one, and then its folder opens: "
        f"optimum-cli export onnx --model {shlex.quote(model)} exported"
    )


def fetch(name: str, progress: Progress) -> Path:
    """The network's file. What has been fetched whole is used without asking the hub again."""
    if not (parts := _NAME.fullmatch(name)):
        raise ModelError(f"'{name}' is not hf:OWNER/NAME, or that followed by /FILE.onnx.")
    repository, wanted = parts.groups()
    folder = cache_folder() / "downloads" / "hub" / repository
    receipt = folder / ".fetched" / (wanted or "default")
    if receipt.is_file() and (file := folder / receipt.read_text(encoding="utf-8")).is_file():
        return file
    progress(f"Looking into {repository}", None)
    try:
        from huggingface_hub import model_info

        about = model_info(repository, timeout=TIMEOUT_S)
        files = [each.rfilename for each in about.siblings or ()]
        network = _choose(repository, files, wanted)
        data = [
            file for file in files if re.fullmatch(rf"{re.escape(network)}[._]data(_\d+)?", file)
        ]
        for needed in (*(file for file in files if file in _CONFIGS), *data, network):
            HubFile(repository, about.sha or "main", needed).fetch(folder, progress)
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


def _choose(repository: str, files: list[str], wanted: str | None) -> str:
    networks = [f for f in files if f.endswith(".onnx") and _NAME.fullmatch(f"hf:{repository}/{f}")]
    if not networks:
        raise ModelError(how_to_export(repository))
    usual = (
        [wanted] if wanted else ["onnx/model.onnx", "model.onnx", *networks[: len(networks) == 1]]
    )
    if found := [name for name in usual if name in networks]:
        return found[0]
    names = listed([f"hf:{repository}/{name}" for name in networks[:6]], "or")
    raise ModelError(f"Name one of its files: {names}.")
