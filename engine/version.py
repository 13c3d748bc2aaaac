"""The one place that says which Layerscope this is."""

VERSION = "0.1.0"
