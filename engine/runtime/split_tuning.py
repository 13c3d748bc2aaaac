"""Tune a network that may span two devices."""

from engine.progress import Progress, silent
from engine.runtime.network import Network
from engine.runtime.tuner import Tuning, tune


def tune_parts(network: Network, seconds: float = 40, progress: Progress = silent) -> Tuning:
    """Each device gets an equal share of the time, and keeps its own results."""
    count = len(network.parts)
    done: list[Tuning] = []

    def overall(message: str, share: float | None) -> None:
        progress(message, None if share is None else (len(done) + share) / count)

    for part in network.parts:
        done.append(tune(part, seconds / count, overall))
    return Tuning(
        sum(each.before_ms for each in done),
        sum(each.after_ms for each in done),
        sum(each.tried for each in done),
        sum(each.remaining for each in done),
        tuple(change for each in done for change in each.changes),
        next((each.problem for each in done if each.problem), None),
    )
