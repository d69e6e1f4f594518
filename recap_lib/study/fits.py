"""One model trained on one fold: its key, its training, and its stored file."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recap_lib.devices import best_device, describe_device
from recap_lib.outcomes import to_probabilities
from recap_lib.params import Fit, Recap
from recap_lib.store import Store, load_tensors, make_key, save_tensors
from recap_lib.study.examples import BagReader, Example, bag_reader, outcome_of
from recap_lib.study.tokens import read_tokens

if TYPE_CHECKING:
    from recap_lib.mil.bags import Bag
    from recap_lib.mil.base import Network
    from recap_lib.mil.linear import TextClassifier

VERSION = 3

Predictor = Callable[[Sequence[Example]], np.ndarray]
Reader = Callable[[Sequence[Example]], list["Bag"]]
Stored = tuple[dict[str, np.ndarray], dict[str, Any]]


class ZeroShot(NamedTuple):
    prompts: tuple[tuple[str, ...], ...]  # for each class, its prompts' token keys
    top_k: int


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
    zero_shot: ZeroShot | None = None

    @cached_property
    def key(self) -> str:
        people = [
            [[*vars(own).values()] for own in role]
            for role in (self.train, self.validation, self.test)
        ]
        parts = [part.key for part in self.parts]
        settings = self.seed, self.fit, self.recap, self.zero_shot
        return make_key("fit", VERSION, self.model, self.classes, people, settings, parts)


def fit_path(store: Store, key: str) -> Path:
    return store.path("fits", key, ".safetensors")


def load_fit(store: Store, key: str) -> Stored:
    """Tensors `weights.*`, `validation` and `test` (probabilities), and what is known of them."""
    return load_tensors(fit_path(store, key))


def fit_and_store(store: Store, job: Job) -> str:
    reader = bag_reader(store)
    if job.model == "text_only":
        weights, about = _fit_text(job)
    elif job.model == "linear":
        weights, about = _fit_linear(reader, job)
    elif job.model == "recap_fused":
        weights, about = _fit_fusion(store, job)
    elif job.zero_shot:
        weights, about = _class_vectors(store, job.zero_shot)
    else:
        weights, about = _fit_network(reader, job)
    about |= {"model": job.model, "classes": job.classes, "survival": job.test[0].days is not None}
    tensors = {f"weights.{name}": array for name, array in weights.items()}
    for role in ("validation", "test"):
        about[role] = [own.case_id for own in getattr(job, role)]
        if job.parts:  # its parts' predictions are stored already
            image, text = (load_fit(store, part.key)[0][role] for part in job.parts)
            tensors[role] = _fusion((tensors, about)).predict(image, text)
        else:
            tensors[role] = _predictor(reader, (tensors, about))(getattr(job, role))
    save_tensors(fit_path(store, job.key), tensors, about)
    return job.key


def _class_vectors(store: Store, settings: ZeroShot) -> Stored:
    from recap_lib.mil.zero_shot import class_vector

    vectors = [
        class_vector([read_tokens(store, key, pooled=True)[0] for key in keys])
        for keys in settings.prompts
    ]
    return {"classes": np.stack(vectors)}, {"top_k": settings.top_k}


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
        "device": describe_device(),
    }


def _fit_text(job: Job) -> Stored:
    from recap_lib.mil.linear import TextClassifier

    model = TextClassifier.fit(
        [own.prompt for own in job.train], outcome_of(job.train, len(job.classes))
    )
    return {"idf": model.idf, "weights": model.weights, "biases": model.biases}, {
        "vocabulary": model.vocabulary
    }


def _mean_features(bags: Sequence["Bag"]) -> np.ndarray:
    return np.stack([bag.patches().mean(0, dtype=np.float64) for bag in bags])


def _fit_linear(reader: BagReader, job: Job) -> Stored:
    """It has no checkpoint to choose, so it learns from the validation patients too."""
    from recap_lib.mil.linear import fit_ridge

    people = job.train + job.validation
    truth = outcome_of(people, len(job.classes))
    weights, biases = fit_ridge(_mean_features(reader(people)), truth)
    return {"weights": weights, "biases": biases}, {}


def _fit_fusion(store: Store, job: Job) -> Stored:
    from recap_lib.mil.linear import Fusion

    image, text = (load_fit(store, part.key)[0]["validation"] for part in job.parts)
    outcomes = (outcome_of(own, len(job.classes)) for own in (job.validation, job.train))
    fusion = Fusion.fit(image, text, *outcomes)
    weights = {"weights": fusion.weights, "biases": fusion.biases}
    return weights, {"parts": [part.key for part in job.parts]}


def _weights(tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    prefix = "weights."
    return {
        name.removeprefix(prefix): own for name, own in tensors.items() if name.startswith(prefix)
    }


def _fusion(stored: Stored) -> Any:
    from recap_lib.mil.linear import Fusion

    return Fusion(**_weights(stored[0]), survival=stored[1]["survival"])


def load_text_model(stored: Stored) -> "TextClassifier":
    from recap_lib.mil.linear import TextClassifier

    tensors, about = stored
    return TextClassifier(about["vocabulary"], **_weights(tensors), survival=about["survival"])


def load_network(stored: Stored) -> "Network":
    import torch

    from recap_lib.mil.base import Shape
    from recap_lib.mil.training import build

    tensors, about = stored
    settings = Fit.stored(about["fit"]), Recap.stored(about["recap"])
    network = build(about["model"], Shape(**about["shape"]), *settings)
    network.load_state_dict({name: torch.tensor(own) for name, own in _weights(tensors).items()})
    return network.to(best_device()).eval()


def load_predictor(store: Store, key: str) -> Predictor:
    """A stored fit as a function from examples to probabilities."""
    return predictor(store, key, partial(load_fit, store))


def predictor(
    store: Store, key: str, load: Callable[[str], Stored], reader: Reader | None = None
) -> Predictor:
    """The same for a fit that `load` finds elsewhere. `reader` opens the examples into bags."""
    if (stored := load(key))[1]["model"] == "recap_fused":
        image, text = (predictor(store, part, load, reader) for part in stored[1]["parts"])
        return lambda examples: _fusion(stored).predict(
            *np.broadcast_arrays(image(examples), text(examples))
        )
    return _predictor(reader or bag_reader(store), stored)


def _predictor(reader: Reader, stored: Stored) -> Predictor:
    tensors, about = stored
    if about["model"] == "text_only":
        classifier = load_text_model(stored)
        return lambda examples: classifier.predict([own.prompt for own in examples])
    if about["model"] == "linear":
        weights, biases = tensors["weights.weights"], tensors["weights.biases"]
        return lambda examples: to_probabilities(
            _mean_features(reader(examples)) @ weights.T + biases, about["survival"]
        )
    if about["model"] == "mi_zero":
        from recap_lib.mil.zero_shot import slide_logits

        classes, top_k = tensors["weights.classes"], about["top_k"]
        return lambda examples: to_probabilities(
            np.stack([slide_logits(bag.patches(), classes, top_k) for bag in reader(examples)]),
            False,
        )
    from recap_lib.mil.training import predict

    network = load_network(stored)
    return lambda examples: predict(network, reader(examples))
