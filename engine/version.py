"""The version of Layerscope. The package metadata and all reports take it from here."""

VERSION = "0.2.0"
