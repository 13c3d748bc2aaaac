"""Run a network over a data set, and score it with the field's settings."""

import hashlib
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from engine.analysis.measure import profile
from engine.analysis.predicting import run_sources
from engine.analysis.profile import Profile
from engine.errors import InputError, ModelError
from engine.model import Model, Selection
from engine.progress import Progress, silent
from engine.runtime.network import Network
from engine.vision.accuracy import Confusion, distinct_names
from engine.vision.datasets.dataset import Dataset, Item
from engine.vision.datasets.finding import read_dataset
from engine.vision.datasets.matching import Matching, match_classes
from engine.vision.exports.base import unsuited
from engine.vision.heads import class_count, gives
from engine.vision.metrics.choosing import NEEDS, scorer_for, truth_for
from engine.vision.metrics.score import Score, Scorer, Tally
from engine.vision.parts import Record
from engine.vision.parts.base import EVALUATION
from engine.vision.sources import Source
from engine.wording import listed

PROFILE_SECONDS = 1.0
MOST_PROBLEMS = 200
"""That are named. All are counted."""
LOW = 0.05


@dataclass(frozen=True, eq=False)
class Scored:
    """`tally` and `scorer` know each picture, and are not part of a report."""

    score: Score
    tally: Tally
    scorer: Scorer


@dataclass(frozen=True, eq=False)
class Evaluation:
    profile: Profile
    """With the score, as a report has it."""
    scored: Scored

    @property
    def images(self) -> int:
        return self.scored.score.images

    @property
    def metrics(self) -> dict[str, float]:
        return self.scored.score.metrics

    def as_dict(self) -> Record:
        """The object that `layerscope evaluate --json` prints."""
        record = {
            k: v
            for k, v in asdict(self.scored.score).items()
            if k not in ("left_out", "fingerprint")
        }
        return record | {
            "margin": self.scored.score.margin(),
            "latency_ms": self.profile.latency_ms.median,
        }


def evaluate(
    network: Network,
    dataset: Dataset | Path | str,
    annotations: Path | str | None = None,
    *,
    limit: int | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score a network on labelled pictures in any of the usual layouts, and time it."""
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be at least 1, not {limit}.")
    if not isinstance(dataset, Dataset):
        dataset = read_dataset(dataset, annotations, progress)
    scored = finish(scoring(network, dataset.sampled(limit)), "Evaluating", progress)
    return timed(network, scored, progress)


def timed(network: Network, scored: Scored, progress: Progress) -> Evaluation:
    measured = profile(network, seconds=PROFILE_SECONDS, limits=False, progress=progress)
    return Evaluation(replace(measured, score=scored.score), scored)


def check_dataset(model: Model, dataset: Dataset) -> Matching:
    """Refuse now what could not be scored."""
    needs = NEEDS[(dataset := truth_for(model, dataset)).task]
    if model.undecided:
        raise ModelError(model.undecided)
    if not any(issubclass(part, needs) for part in gives(model)):
        raise InputError(unsuited(f"Evaluating on {dataset.name}", needs, model))
    return match_classes(dataset, model.head, class_count(model), model.assumes("labels"))


def scoring(network: Network, dataset: Dataset) -> Generator[float, None, Scored]:
    """After each picture it yields the share that is done, so that other work can come between."""
    model, dataset = network.model, truth_for(network.model, dataset)
    matching = check_dataset(model, dataset)
    pairs = [(n, name) for n, name in zip(matching.indices, dataset.classes, strict=True) if n >= 0]
    names = distinct_names(model.head)
    if not names or (model.assumes("labels") and matching.by_number):
        names = dict(pairs)
    items, floor = dataset.items, EVALUATION.threshold
    scorer, notes = scorer_for(model, dataset, names, matching.indices)
    if dataset.task == "classes":
        floor = Selection().threshold
        items = tuple(item for item in items if matching.indices[item.classes[0]] >= 0)
    problems, done, seen = list(dataset.problems), 0, list[bytes]()
    items = tuple(sorted(items, key=lambda item: item.path.name))
    with closing(run_sources(network, (Source(item.path) for item in items), floor)) as results:
        for number, (item, result) in enumerate(zip(items, results, strict=True), 1):
            try:
                if result.error:
                    raise InputError(result.error)
                scorer.add(item, result)
                seen.append(_identity(item, dataset, matching))
                done += 1
            except InputError as error:
                problems.append(str(error))
            yield number / len(items)
    if not done:
        raise InputError(f"No picture could be scored. {problems[-1]}")
    tally = scorer.tally()
    score = Score(
        dataset.name, hashlib.sha256(b"".join(seen)).hexdigest(), done, tally.metrics,
        tally.classes, tally.left_out, tally.best[0], tally.best[1], matching.unmatched,
        len(problems), tuple(problems[:MOST_PROBLEMS]), (*dataset.notes, *matching.notes, *notes),
        _doubts(model, tally),
    )  # fmt: skip
    return Scored(score, tally, scorer)


def finish(work: Generator[float, None, Scored], doing: str, progress: Progress) -> Scored:
    with closing(work):
        while True:
            try:
                progress(doing, next(work))
            except StopIteration as end:
                return end.value


def _identity(item: Item, dataset: Dataset, matching: Matching) -> bytes:
    counted = [dataset.classes[n] for n in item.classes if matching.indices[n] >= 0]
    return hashlib.md5(repr((item.path.name, counted, item.rows[:, 1:].tolist())).encode()).digest()


def _doubts(model: Model, tally: Tally) -> tuple[str, ...]:
    """A score near zero is more often the set-up's fault than the model's."""
    if swaps := _swaps(tally.confusion):
        return (
            f"The model tells the classes apart, but under other names: {listed(swaps)}. Its "
            "labels and the data set's numbers are probably in different orders.",
        )
    chance = 1.2 / len(tally.classes) if "top1" in tally.metrics and tally.classes[1:] else 0
    if next(iter(tally.metrics.values())) <= max(LOW, chance):
        cause = (
            "The preprocessing is only assumed"
            if model.assumes("normalisation")
            else "Check the labels and the preprocessing"
        )
        return (f"The score is no better than chance. {cause}; `--try-preprocessing` may help.",)
    return ()


def _swaps(confusion: Confusion) -> list[str]:
    """What the commonest classes are taken for, if a renaming would make most answers right."""
    counts = Counter({
        pair: len(found)
        for pair, found in confusion.cells.items()
        if not any(name.startswith("(") for name in pair)
    })  # fmt: skip
    renamed: dict[str, str] = {}
    for (truth, said), _ in counts.most_common():
        if truth not in renamed and said not in renamed.values():
            renamed[truth] = said
    right = sum(count for (truth, said), count in counts.items() if truth == said)
    after = sum(counts[pair] for pair in renamed.items())
    if after < max(2 * right, 0.7 * counts.total(), 4) or len(renamed) < 2:
        return []
    return [f"{truth} is taken for {said}" for truth, said in renamed.items() if truth != said][:3]
