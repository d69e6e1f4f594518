"""Whether training has improved on a pre-trained start, by a probe that sees no test image."""

import copy
from collections.abc import Iterator
from functools import cache

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from recap_lib.arch.data.dataset import Dataset
from recap_lib.arch.models.batches import Loader, thinned
from recap_lib.arch.models.model import MultiTaskModel
from recap_lib.arch.models.starting import StartingPoint
from recap_lib.arch.models.tasks import indicators

MOST_IMAGES = 1000  # of each set, to fit the probe; and as many to score it
PENALTIES = np.logspace(0, 4, 9)


class Judge:
    def __init__(self, start: StartingPoint) -> None:
        self._start, self._loader = start, cache(Loader)

    def __call__(self, model: MultiTaskModel, step: int) -> Iterator[tuple[float, float]]:
        """Each share of the trained weights, with the mean error of its probes."""
        start, trained = self._start, model.encoder.state_dict()
        candidate = MultiTaskModel(copy.deepcopy(model.encoder), [], model.network)
        for share in start.settings.shares_at(step):
            candidate.encoder.load_state_dict(start.averaged(trained, share))
            loader = self._loader(start.input_px(model.network.image_px, share))
            errors = [probe_error(candidate, data, loader) for data in start.judges]
            yield share, float(np.mean(errors))


def probe_error(model: MultiTaskModel, data: Dataset, loader: Loader) -> float:
    """A ridge regression's Brier score on the validation images: on a few hundred, it moves far
    less by chance than accuracy does."""

    def features_and_truth(role: str) -> tuple[np.ndarray, np.ndarray]:
        examples = thinned(data.having(role), MOST_IMAGES)
        pooled = [maps[-1].mean((2, 3)).cpu() for _, maps in model.look(examples, loader, 16)]
        return np.concatenate(pooled, dtype=float), indicators(examples, data.classes)

    training, (features, truth) = features_and_truth("train"), features_and_truth("validation")
    if not (np.isfinite(training[0]).all() and np.isfinite(features).all()):
        return np.inf
    probe = make_pipeline(StandardScaler(), RidgeCV(PENALTIES)).fit(*training)
    return float(np.square(probe.predict(features).clip(0, 1) - truth).sum(1).mean())
