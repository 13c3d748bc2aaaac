"""Every error that the library raises on purpose. A message names the mistake and the way out."""

import sys


class Error(Exception):
    """The base of all of Layerscope's errors."""


class ModelError(Error):
    """A definition, network, weight or label file cannot be used."""


class TooLarge(ModelError):
    """A tensor is larger than Layerscope allows."""


class Overflow(ModelError):
    """A value left the range of fp16, so the run's outputs mean nothing."""


class KernelFault(ModelError):
    """A custom kernel crashed, or did not end. The device is not to blame."""


class InputError(Error):
    """An image, a tensor, a report or an option cannot be used."""


class OutputError(Error):
    """A file cannot be written."""


class WouldReplace(OutputError):
    """Writing would replace a file of the user's, and `overwrite` was not given."""

    ADVICE = " Choose another name, or pass --overwrite."

    def __init__(self, cause: str) -> None:
        self.cause = cause.replace(self.ADVICE, "")
        super().__init__(self.cause + self.ADVICE)


class InUse(OutputError):
    """Another program has a file open, so Windows does not let it be replaced."""


class NothingToSave(OutputError):
    """Every input failed, so the results were not written over an earlier file."""


class DeviceError(Error):
    """The requested device is absent, no device is usable, or an OpenCL call failed."""


class Cancelled(Error):
    """Raised by a progress callback to stop the work that called it."""


def why_unreadable(error: OSError) -> str:
    """Return the system's reason for a failed read, as the end of a sentence."""
    if sys.platform == "win32" and isinstance(error, PermissionError):
        return "another program has locked it, or you may not read it"
    return error.strerror or str(error)
