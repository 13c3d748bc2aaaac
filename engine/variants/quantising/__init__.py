"""Quantise a float model to int8.

`calibrate` does the slow work once. Its result makes any number of int8 models without a device.
`quantise` is the whole job of the command: it calibrates, chooses, checks and writes a file.
"""

from engine.variants.quantising.calibration import Calibration, calibrate
from engine.variants.quantising.images import read_samples
from engine.variants.quantising.sensitivity import Sensitivity
from engine.variants.quantising.writing import (
    COMPARED_SAMPLES,
    Quantisation,
    quantise,
    write_quantised,
)

__all__ = [
    "COMPARED_SAMPLES",
    "Calibration",
    "Quantisation",
    "Sensitivity",
    "calibrate",
    "quantise",
    "read_samples",
    "write_quantised",
]
