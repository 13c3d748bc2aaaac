"""The totals that `run` prints for each video, stream or tracked folder of frames."""

import sys
from collections import defaultdict
from collections.abc import Hashable
from contextlib import redirect_stdout

from app.commands.console import say
from app.commands.printing import print_table
from engine.model import Model, Selection
from engine.vision import Result, Totals, countable, sequence_of
from engine.wording import counted


class VideoTotals:
    def __init__(self, model: Model, selection: Selection) -> None:
        self._is_tracked = model.track
        self._selection = selection
        self._totals: dict[Hashable, Totals] = defaultdict(Totals)

    def add(self, result: Result) -> None:
        is_frame = self._is_tracked or result.source.kind in ("video", "live")
        if is_frame and result.prediction and result.prediction.parts[0].row_fields:
            self._totals[sequence_of(result.source)].add(countable(result, self._selection))

    def print(self) -> None:
        """Print the totals among the messages, so that the standard output holds only results."""
        for name, totals in self._totals.items():
            if totals.frames < 2:
                continue
            say(f"{name}, {counted(totals.frames, 'frame')}: {totals.summary()}")
            if totals.classes:
                with redirect_stdout(sys.stderr):
                    print_table(totals.table())
