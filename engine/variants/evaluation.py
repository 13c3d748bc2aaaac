"""Evaluate a network: score it on a data set and time it, so that variants can be compared."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from engine.checking.error_analysis import analysed
from engine.checking.scoring import Scored, score_network
from engine.errors import InputError
from engine.examples import dataset_path
from engine.profiling.measure import profile
from engine.profiling.profile import Profile
from engine.progress import Progress, silent
from engine.runtime.network import Network
from engine.vision.datasets.dataset import Dataset
from engine.vision.datasets.finding import read_dataset
from engine.vision.metrics.choosing import truth_wanted
from engine.vision.parts import Record

PROFILE_SECONDS = 1.0
_NOT_PRINTED = "left_out", "fingerprint", "box_sums"
"""The fields of a score that only `compare` needs."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The score of a network on a data set, and its speed."""

    profile: Profile
    """The network's profile. It includes the score, as a report does."""
    scored: Scored

    @property
    def images(self) -> int:
        return self.scored.score.images

    @property
    def metrics(self) -> dict[str, float]:
        return self.scored.score.metrics

    def as_dict(self) -> Record:
        """Return the object that `layerscope evaluate --json` prints."""
        score = self.scored.score
        record = {key: value for key, value in asdict(score).items() if key not in _NOT_PRINTED}
        return record | {"margin": score.margin(), "latency_ms": self.profile.whole_ms}


def evaluate(
    network: Network,
    dataset: Dataset | Path | str,
    annotations: Path | str | None = None,
    *,
    subset: str | None = None,
    limit: int | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score a network on labelled images in any of the usual layouts, and time it.

    If a data set has several subsets, `subset` names the one to score. The default is validation.
    """
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be at least 1, not {limit}.")
    wanted = truth_wanted(network.model)
    if not isinstance(dataset, Dataset):
        path = dataset_path(dataset, progress)
        dataset = read_dataset(path, annotations, progress, subset=subset, wanted=wanted)
    elif subset:
        raise InputError("This data set is read already. Give its path to choose a subset.")
    scored = score_network(network, dataset.sampled(limit), "Evaluating", progress)
    return with_timing(network, scored, progress)


def with_timing(network: Network, scored: Scored, progress: Progress) -> Evaluation:
    """Complete an evaluation by analysing its errors, and timing the network that was scored."""
    progress("Analysing the mistakes", None)
    scored = analysed(scored, network.model)
    image, objects = scored.typical or (None, None)
    measured = profile(
        network, image, seconds=PROFILE_SECONDS, limits=False, objects=objects, progress=progress
    )
    return Evaluation(replace(measured, score=scored.score), scored)
