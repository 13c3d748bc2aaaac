"""Say what a file really is when it is not what it was taken for, and read text files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine.errors import ModelError, why_unreadable

MAX_TEXT_BYTES = 16 * 2**20

_PYTORCH = (
    "a PyTorch checkpoint. That is a pickle, which can run code, so Layerscope never opens one. "
    "Export the model with `torch.onnx.export` (Ultralytics: `yolo export format=onnx`), or write "
    "its state_dict as .safetensors or a flat .bin to go with a definition"
)
_TENSORFLOW = (
    "a TensorFlow model. Convert it to TFLite, or to ONNX with `python -m tf2onnx.convert`"
    ", and open that"
)
_SNPE = (
    "a Qualcomm SNPE model (.dlc). Open the ONNX file that it was converted from, "
    "or export the original model to ONNX or as a flat .bin"
)
_NCNN = (
    "an ncnn model. Open the ONNX file that it was converted from, or export the original model "
    "with `torch.onnx.export` (Ultralytics: `yolo export format=onnx`)"
)
_CAFFE = (
    "a Caffe model. Convert its .prototxt and .caffemodel to ONNX, for example with the "
    "caffe2onnx package, and open that"
)
_MNN = (
    "an MNN model. Open the ONNX or TFLite file that MNNConvert was given, or export the "
    "original model to ONNX"
)
_ORT = (
    "a model in ONNX Runtime's own format (.ort). Open the ONNX file that "
    "`convert_onnx_models_to_ort` was given, or export the original model to ONNX"
)
_BY_CONTENT = {
    rb"version https://git-lfs": "a Git LFS pointer, not the file itself. "
    "Run `git lfs pull`, or download the file, and open it again",
    rb"(?i)(\xef\xbb\xbf)?\s*(<!--.*?-->\s*|<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)": (
        "an HTML page, not the file itself. Download it again from the site's raw or download link"
    ),
    rb"PK\x03\x04.*data\.pkl|\x80[\x02-\x05](\x95.{8})?\x8a\x0al\xfc\x9cF": _PYTORCH,
    rb"PK\x03\x04.*dlc\.metadata": _SNPE,
    rb"\x89HDF\r\n|\x0a.{1,4}\x0a.{1,80}\x12\x0bPlaceholder": _TENSORFLOW,
    rb"\s*node\s*\{\s*name:": _TENSORFLOW,
    rb"(\xef\xbb\xbf)?7767517\s+\d+ +\d+\s+[A-Z]|\xdd\x85\x76\x00": _NCNN,
    rb".{4}ORTM": _ORT,
}
_MISNAMED = {
    rb".{4}TFL3": (".tflite", "a TFLite model"),
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<net\s": (".xml", "an OpenVINO model"),
}
_BY_SUFFIX = {
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".torchscript", ".pt2"), _PYTORCH),
    **dict.fromkeys((".pb", ".h5", ".hdf5", ".keras"), _TENSORFLOW),
    **dict.fromkeys((".caffemodel", ".prototxt"), _CAFFE),
    ".dlc": _SNPE,
    ".mnn": _MNN,
    ".ort": _ORT,
    ".param": _NCNN,
}


def impostor(path: Path) -> str | None:
    """Return a sentence on what a file is, if Layerscope recognises it and cannot use it."""
    with reading(path):
        if path.is_dir():
            return _foreign_folder(path)
        with path.open("rb") as file:
            start = file.read(1024)
    if not start:
        return f"{path.name} is empty. If it was downloaded or copied, that did not finish."
    known = (what for pattern, what in _BY_CONTENT.items() if re.match(pattern, start, re.DOTALL))
    what = next(known, _BY_SUFFIX.get(path.suffix.lower()))
    if not what and _is_ncnn_weights(path):
        what = f"the weights of {_NCNN}"
    for pattern, (suffix, model) in _MISNAMED.items():
        if not what and path.suffix.lower() != suffix and re.match(pattern, start, re.DOTALL):
            what = f"{model}. Give it the suffix {suffix}"
    return what and f"{path.name} is {what}."


def _foreign_folder(folder: Path) -> str | None:
    if (folder / "saved_model.pb").exists():
        return f"{folder.name} is {_TENSORFLOW}."
    if (folder / "model.ncnn.param").exists() and not any(folder.glob("*.onnx")):
        return f"{folder.name} is {_NCNN}."
    return None


def _is_ncnn_weights(path: Path) -> bool:
    """Return whether a .bin lies beside ncnn's .param, and beside no other model of its name."""
    if path.suffix.lower() != ".bin" or not path.with_suffix(".param").is_file():
        return False
    return not any(path.with_suffix(suffix).is_file() for suffix in (".toml", ".xml"))


def is_other_xml(path: Path) -> bool:
    """Return whether a file is XML but no OpenVINO model, such as an annotation beside one."""
    with suppress(OSError), path.open("rb") as file:
        return path.suffix.lower() == ".xml" and b"<net" not in file.read(1024).replace(b"\0", b"")
    return False


def require_genuine(path: Path) -> None:
    """Refuse a file that `impostor` recognises."""
    if sentence := impostor(path):
        raise ModelError(sentence)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the ways in which opening and reading `path` can fail into a `ModelError`."""
    try:
        yield
    except FileNotFoundError:
        raise ModelError(f"{path} does not exist.") from None
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {why_unreadable(error)}.") from error
    except UnicodeDecodeError:
        raise ModelError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    require_genuine(path)
    with reading(path):
        size = path.stat().st_size
        if size > MAX_TEXT_BYTES:
            limit = f"the limit for a text file is {MAX_TEXT_BYTES:,}"
            raise ModelError(f"{path.name} has {size:,} bytes; {limit}.")
        return path.read_text(encoding=encoding)
