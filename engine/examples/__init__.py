"""The models that Layerscope offers by name."""

from engine.examples.catalogue import EXAMPLES, Example, as_path, example_of, match_example

__all__ = ["EXAMPLES", "Example", "as_path", "example_of", "match_example"]
