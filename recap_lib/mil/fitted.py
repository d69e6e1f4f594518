"""A model fitted on one fold, whether by gradient steps or in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from recap_lib.core.errors import RecapError, format_list
from recap_lib.mil.bags import Bag
from recap_lib.mil.model import Method, Model
from recap_lib.tasks import Task


@dataclass(eq=False)
class Fitted(Method):
    """The `weights` and `details` are all that is stored. A model without a network subclasses
    this, and gives `fit` and `logits`."""

    scores_patches: ClassVar[bool] = False

    task: Task
    weights: dict[str, np.ndarray] = field(repr=False)
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    fitted_parts: Sequence["Fitted"] = field(default=(), repr=False)

    @classmethod
    def fit(cls, task: Task, training: Sequence[Bag], validation: Sequence[Bag], **_: Any) -> Self:
        raise NotImplementedError

    def logits(self, bags: Sequence[Bag]) -> np.ndarray:
        raise NotImplementedError

    def predict(self, bags: Sequence[Bag]) -> np.ndarray:
        """[bags, outputs]: for subtypes, each class's probability."""
        logits = self.logits(bags)
        if len(broken := np.flatnonzero(np.isnan(logits).any(1))):
            names = format_list(bags[i].case_id or f"bag {i}" for i in broken.tolist())
            raise RecapError(
                f"The prediction for {names} is NaN. Check their features for NaN or huge values, "
                "and that the model can take a bag of that size."
            )
        return self.task.predict(logits)

    def embed(self, bags: Sequence[Bag]) -> np.ndarray:
        """[bags, W]: what the last layer reads."""
        return self.logits(bags)

    @property
    def network(self) -> Model | None:
        """The module that weighs its patches, if one does."""
        return next((part.network for part in self.fitted_parts if part.network is not None), None)


def targets(bags: Sequence[Bag]) -> np.ndarray:
    return np.array([bag.target for bag in bags])
