"""What the user wants of a variant: a speed, the accuracy that may be lost, both, or neither."""

import math
from dataclasses import dataclass

from engine.errors import InputError

USUAL_MAX_DROP = 0.01
"""With no goal at all, the winner is the fastest variant that loses no more than this."""
_ROUNDING = 1e-9
"""A loss of exactly the allowed amount passes, even if its subtraction is rounded upwards."""


@dataclass(frozen=True)
class Goal:
    target_ms: float | None = None
    """The longest acceptable latency for one image."""
    speed_up: float | None = None
    """The smallest acceptable ratio of the original's latency to the variant's."""
    max_drop: float | None = None
    """The largest acceptable loss in the main metric, in that metric's own unit."""

    def __post_init__(self) -> None:
        if self.target_ms is not None and self.speed_up is not None:
            raise InputError("Give a target latency or a speed-up, and not both.")
        if self.target_ms is not None and not 0 < self.target_ms < math.inf:
            raise InputError(f"The target is in milliseconds, such as 33, not {self.target_ms:g}.")
        if self.speed_up is not None and not 0 < self.speed_up < math.inf:
            raise InputError(f"The speed-up is a factor, such as 2, not {self.speed_up:g}.")
        if self.max_drop is not None and not 0 <= self.max_drop <= 1:
            raise InputError(
                f"The accuracy that may be lost is from 0 to 1, such as 0.01 for one point, not "
                f"{self.max_drop:g}."
            )

    @property
    def has_speed(self) -> bool:
        return self.target_ms is not None or self.speed_up is not None

    @property
    def is_empty(self) -> bool:
        return not self.has_speed and self.max_drop is None

    @property
    def allowed_drop(self) -> float:
        """The loss that the winner may have. With only a speed goal, there is no limit."""
        if self.max_drop is not None:
            return self.max_drop
        return math.inf if self.has_speed else USUAL_MAX_DROP

    def allows(self, change: float) -> bool:
        """Return whether this change of the main metric is acceptable."""
        return -change <= self.allowed_drop + _ROUNDING

    def needed_speed_up(self, original_ms: float) -> float:
        """Return the speed-up that meets the goal, or 0 if any speed does."""
        if self.target_ms is not None:
            return original_ms / self.target_ms
        return self.speed_up or 0.0

    def __str__(self) -> str:
        parts = []
        if self.target_ms is not None:
            parts.append(f"at most {self.target_ms:g} ms")
        if self.speed_up is not None:
            parts.append(f"{self.speed_up:g} times the speed")
        if math.isfinite(self.allowed_drop):
            parts.append(f"a loss of at most {self.allowed_drop:g}")
        return " with ".join(parts)
