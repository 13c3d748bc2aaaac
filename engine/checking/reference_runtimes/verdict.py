"""The result of comparing a network with another runtime or with saved tensors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from engine.figures import KeyFigure, Status
from engine.tables import NUMBER, Column, Table
from engine.tolerances import QUANTISED_NOISE_LIMIT, TOLERANCES, TensorAgreement
from engine.wording import counted

PREPROCESSED_INPUT = "the preprocessed input"
"""The name under which the network's input is listed among the layers."""
_STATUSES: dict[str, Status] = {"Passed": "good", "Inconclusive": "warning", "Failed": "error"}


@dataclass(frozen=True)
class RuntimeVerdict:
    """Whether a network agrees with another implementation of its model."""

    other: str
    """The name of the runtime, or of the file of saved tensors."""
    layers: Mapping[str, TensorAgreement]
    """The worst error and the limit of each layer that both sides have, in running order."""
    outputs: tuple[str, ...]
    """The layers that decide the verdict. The others only show where a difference starts."""
    changes: tuple[str, ...] = ()
    """A sentence for each difference between the two predictions."""
    notes: tuple[str, ...] = ()

    @property
    def first_wrong(self) -> int | None:
        """The index of the first layer whose error is over its limit."""
        checks = enumerate(self.layers.values())
        return next((index for index, check in checks if not check.passed), None)

    @property
    def passed(self) -> bool:
        return self.outcome == "Passed"

    @property
    def outcome(self) -> Literal["Passed", "Failed", "Inconclusive"]:
        if self.changes or not all(self.layers[name].passed for name in self.outputs):
            return "Failed"
        return "Inconclusive" if self._undecided_outputs() else "Passed"

    def figures(self) -> list[KeyFigure]:
        """Return the outcome, and how many tensors agree."""
        agreeing = sum(check.passed for check in self.layers.values())
        return [
            KeyFigure(self.outcome, f"against {self.other}", status=_STATUSES[self.outcome]),
            KeyFigure(f"{agreeing:,} of {len(self.layers):,}", "tensors agree"),
        ]

    def sentences(self) -> list[str]:
        """Return the verdict in words."""
        if self.outcome == "Failed":
            difference = f"It differs from {self.other}. {self._first_difference()}"
            return [difference.strip(), *self.changes, *self.notes]
        if self.outcome == "Inconclusive":
            name = self._undecided_outputs()[0]
            check = self.layers[name]
            return [
                f"The comparison is inconclusive: on {name}, the two paths of {self.other} differ "
                f"from each other by {check.limit / 2:.2g}, and we differ by {check.error:.2g}. "
                "Verifying without another runtime checks each step exactly."
            ]
        names = [name for name in self.outputs if name != PREPROCESSED_INPUT] or self.outputs
        worst = max((self.layers[name] for name in names), key=lambda c: c.error / c.limit)
        return [
            f"It agrees with {self.other}: the error is {worst.error:.1e} (limit "
            f"{worst.limit:.1e}), with {counted(len(self.layers), 'tensor')} compared.",
            *self.notes,
        ]

    def table(self) -> Table:
        """Return a row for each layer."""
        columns = NUMBER, Column("Layer"), Column("Error", ".1e", "Relative L2 error"), Column("")
        rows = [
            (number, name, check.error, "" if check.passed else "differs")
            for number, (name, check) in enumerate(self.layers.items(), 1)
        ]
        return Table(columns, rows)

    def _undecided_outputs(self) -> list[str]:
        """Return the outputs that pass only because their limit is too wide to mean anything."""
        return [
            name
            for name in self.outputs
            if self.layers[name].limit > QUANTISED_NOISE_LIMIT
            and self.layers[name].error > TOLERANCES["int8"].network
        ]

    def _first_difference(self) -> str:
        index = self.first_wrong
        if index is None:
            return ""
        names = list(self.layers)
        check = self.layers[names[index]]
        if names[index] == PREPROCESSED_INPUT:
            return f"The preprocessing does: the inputs differ by {check.error:.1e}."
        how = "in its shape, or by NaN"
        if math.isfinite(check.error):
            how = f"by {check.error:.1e} (limit {check.limit:.1e})"
        earlier = [name for name in names[:index] if name != PREPROCESSED_INPUT]
        before = f"{earlier[-1]} still agrees." if earlier else "No earlier one was compared."
        return f"The first layer that differs is {names[index]}, {how}. {before}"
