"""A Kalman filter that predicts where boxes will be, assuming constant velocities.

A box is its centre's x and y, its width and its height. The four are filtered independently, so
each has a covariance of only three numbers, and all boxes are filtered at once.
"""

import numpy as np

from engine.graph.ops import Array

MOTION = np.dtype(
    [
        (name, "f8", 4)
        for name in ("value", "velocity", "value_variance", "covariance", "velocity_variance")
    ]
)
"""The state of one box."""

# These standard deviations are ByteTrack's, as fractions of a box's size.
_VALUE_NOISE = 1 / 20
_VELOCITY_NOISE = 1 / 160
_FIRST_VALUE_NOISE = 2 * _VALUE_NOISE
_FIRST_VELOCITY_NOISE = 10 * _VELOCITY_NOISE
_SMALLEST_SIZE = 1.0


def start(boxes: Array) -> Array:
    """Return the states of boxes that have been seen once."""
    states = np.zeros(len(boxes), MOTION)
    states["value"] = _centres_and_sizes(boxes)
    states["value_variance"] = (_FIRST_VALUE_NOISE * _sizes(states)) ** 2
    states["velocity_variance"] = (_FIRST_VELOCITY_NOISE * _sizes(states)) ** 2
    return states


def predict(states: Array, frames: int) -> None:
    """Move the states so many frames ahead, in place."""
    squared_sizes = _sizes(states) ** 2
    covariance = states["covariance"]
    velocity_variance = states["velocity_variance"]
    states["value"] += frames * states["velocity"]
    states["value_variance"] += frames * (
        2 * covariance + frames * velocity_variance + _VALUE_NOISE**2 * squared_sizes
    )
    covariance += frames * velocity_variance
    velocity_variance += frames * _VELOCITY_NOISE**2 * squared_sizes


def corrected(states: Array, boxes: Array) -> Array:
    """Return the states after the Kalman update, with one box as each state's measurement."""
    states = states.copy()
    total_variance = states["value_variance"] + (_VALUE_NOISE * _sizes(states)) ** 2
    value_gain = states["value_variance"] / total_variance
    velocity_gain = states["covariance"] / total_variance
    surprise = _centres_and_sizes(boxes) - states["value"]
    states["value"] += value_gain * surprise
    states["velocity"] += velocity_gain * surprise
    states["velocity_variance"] -= velocity_gain * states["covariance"]
    states["covariance"] *= 1 - value_gain
    states["value_variance"] *= 1 - value_gain
    return states


def boxes_of(states: Array) -> Array:
    """Return the left, top, right and bottom of each state's box."""
    centres = states["value"][:, :2]
    halves = _sizes(states)[:, :2] / 2
    return np.concatenate([centres - halves, centres + halves], axis=1)


def _centres_and_sizes(boxes: Array) -> Array:
    low = boxes[:, :2]
    high = boxes[:, 2:]
    return np.concatenate([(low + high) / 2, high - low], axis=1)


def _sizes(states: Array) -> Array:
    """Return the width, height, width and height, which scale the noise of the four values."""
    return np.maximum(states["value"][:, [2, 3, 2, 3]], _SMALLEST_SIZE)
