"""The models that Layerscope offers by name."""

from engine.examples.catalogue import EXAMPLES, Example, as_path, example_of, match_example
from engine.examples.labelled import EXAMPLE_SET, EXAMPLE_SET_IMAGES, dataset_path

__all__ = [
    "EXAMPLES",
    "EXAMPLE_SET",
    "EXAMPLE_SET_IMAGES",
    "Example",
    "as_path",
    "dataset_path",
    "example_of",
    "match_example",
]
