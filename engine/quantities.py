"""The ranges of the numbers in a report, which are checked when the report is read."""

from typing import Annotated

from annotated_types import Interval

Amount = Annotated[float, Interval(ge=0, le=1e12)]
Positive = Annotated[float, Interval(ge=1e-9, le=1e12)]
Count = Annotated[int, Interval(ge=0, lt=2**63)]
