"""One model trained on one fold: its key, its training, and its stored file."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from recap_lib.params import Fit, Recap
from recap_lib.steps.examples import BagReader, Example
from recap_lib.store import Store, load_tensors, make_key, save_tensors

if TYPE_CHECKING:
    from recap_lib.mil.base import Network

VERSION = 2

Predictor = Callable[[Sequence[Example]], np.ndarray]
Stored = tuple[dict[str, np.ndarray], dict[str, Any]]


@dataclass(frozen=True)
class Job:
    """Everything that a fit depends on. Settings that its model does not use are None."""

    model: str
    classes: tuple[str, ...]
    train: tuple[Example, ...]
    validation: tuple[Example, ...]
    test: tuple[Example, ...]
    seed: int | None = None
    fit: Fit | None = None
    recap: Recap | None = None
    parts: tuple["Job", ...] = ()  # the image and the text model that `recap_fused` joins

    @cached_property
    def key(self) -> str:
        people = [
            [astuple(own) for own in role] for role in (self.train, self.validation, self.test)
        ]
        parts = [part.key for part in self.parts]
        return make_key(
            "fit", VERSION, self.model, self.classes, people, self.seed, self.fit, self.recap, parts
        )


def fit_path(store: Store, key: str) -> Path:
    return store.path("fits", key, ".safetensors")


def load_fit(store: Store, key: str) -> Stored:
    """Tensors `weights.*`, `validation` and `test` (probabilities), and what is known of them."""
    return load_tensors(fit_path(store, key))


def fit_and_store(store: Store, job: Job) -> str:
    reader = BagReader(store)
    if job.model == "text_only":
        weights, about = _fit_text(job)
    elif job.model == "recap_fused":
        weights, about = _fit_fusion(store, job)
    else:
        weights, about = _fit_network(reader, job)
    about |= {"model": job.model, "classes": job.classes}
    tensors = {f"weights.{name}": array for name, array in weights.items()}
    for role in ("validation", "test"):
        about[role] = [own.case_id for own in getattr(job, role)]
        if job.parts:  # its parts' predictions are stored already
            image, text = (load_fit(store, part.key)[0][role] for part in job.parts)
            tensors[role] = _fusion(tensors).predict(image, text)
        else:
            tensors[role] = _predictor(store, reader, (tensors, about))(getattr(job, role))
    save_tensors(fit_path(store, job.key), tensors, about)
    return job.key


def _labels(examples: Sequence[Example]) -> np.ndarray:
    return np.array([own.label for own in examples])


def _fit_network(reader: BagReader, job: Job) -> Stored:
    from recap_lib.mil.training import train

    assert job.fit is not None and job.seed is not None
    recap = job.recap or Recap()
    bags = reader(job.train), reader(job.validation)
    trained = train(job.model, *bags, len(job.classes), job.fit, recap, job.seed)
    weights = {name: own.cpu().numpy() for name, own in trained.network.state_dict().items()}
    return weights, {
        "shape": asdict(trained.shape),
        "fit": job.fit.model_dump(),
        "recap": recap.model_dump(),
        "best_step": trained.best_step,
        "history": trained.history,
    }


def _fit_text(job: Job) -> Stored:
    from recap_lib.mil.linear import TextClassifier

    model = TextClassifier.fit(
        [own.prompt for own in job.train], _labels(job.train), len(job.classes)
    )
    return {"idf": model.idf, "weights": model.weights, "biases": model.biases}, {
        "vocabulary": model.vocabulary
    }


def _fit_fusion(store: Store, job: Job) -> Stored:
    from recap_lib.mil.linear import Fusion

    image, text = (load_fit(store, part.key)[0]["validation"] for part in job.parts)
    return asdict(Fusion.fit(image, text, _labels(job.validation), _labels(job.train))), {
        "parts": [part.key for part in job.parts]
    }


def _weights(tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    prefix = "weights."
    return {
        name.removeprefix(prefix): own for name, own in tensors.items() if name.startswith(prefix)
    }


def _fusion(tensors: dict[str, np.ndarray]) -> Any:
    from recap_lib.mil.linear import Fusion

    return Fusion(**_weights(tensors))


def load_network(stored: Stored) -> "Network":
    import torch

    from recap_lib.devices import best_device
    from recap_lib.mil.base import Shape
    from recap_lib.mil.training import build

    tensors, about = stored
    network = build(
        about["model"], Shape(**about["shape"]), Fit(**about["fit"]), Recap(**about["recap"])
    )
    network.load_state_dict({name: torch.tensor(own) for name, own in _weights(tensors).items()})
    return network.to(best_device()).eval()


def load_predictor(store: Store, key: str) -> Predictor:
    """A stored fit as a function from examples to class probabilities."""
    return _predictor(store, BagReader(store), load_fit(store, key))


def _predictor(store: Store, reader: BagReader, stored: Stored) -> Predictor:
    tensors, about = stored
    if about["model"] == "text_only":
        from recap_lib.mil.linear import TextClassifier

        classifier = TextClassifier(about["vocabulary"], **_weights(tensors))
        return lambda examples: classifier.predict([own.prompt for own in examples])
    if about["model"] == "recap_fused":
        image, text = (load_predictor(store, key) for key in about["parts"])
        return lambda examples: _fusion(tensors).predict(image(examples), text(examples))
    from recap_lib.mil.training import predict

    network = load_network(stored)
    return lambda examples: predict(network, reader(examples))
