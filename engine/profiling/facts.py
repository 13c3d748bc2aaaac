"""What a profile records about the model, the device and the memory that it measured."""

from dataclasses import dataclass, field

from engine.quantities import Count

_MAX_IMAGE_CHANNELS = 4


@dataclass(frozen=True)
class ModelFacts:
    name: str
    sha256: str
    """The hash of the layers and weights that ran."""
    files: tuple[str, ...]
    input_shape: tuple[Count, ...]
    parameters: Count
    timing_only: bool
    weights_sha256: str = ""
    """The hash of the weights alone, which is the same for every input size."""
    settings: dict[str, str] = field(default_factory=dict)
    """The preprocessing and the head, as text by heading."""
    notes: tuple[str, ...] = ()
    """Sentences on what was guessed or assumed."""
    file_bytes: Count | None = None
    """The size of the network's and the weights' files together."""

    @property
    def size(self) -> tuple[int, ...]:
        """The width and height of an image input. For other inputs, the shape of one item."""
        if len(self.input_shape) != 4:
            return self.input_shape[1:]
        _, first, second, third = self.input_shape
        is_channels_last = third <= _MAX_IMAGE_CHANNELS < first
        return (second, first) if is_channels_last else (third, second)


@dataclass(frozen=True)
class DeviceFacts:
    name: str
    platform: str
    vendor: str
    kind: str
    version: str
    driver: str
    compute_units: Count


@dataclass(frozen=True)
class MemoryFacts:
    """The device memory in use, in bytes."""

    weights: Count
    activations: Count
    scratch: Count

    @property
    def total(self) -> int:
        return self.weights + self.activations + self.scratch
