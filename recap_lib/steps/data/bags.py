"""The patients with a usable slide, and what each model reads of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.step import step
from recap_lib.core.store import Store
from recap_lib.steps.data.bag_reader import Example, bag_reader
from recap_lib.steps.data.covariates import Covariates, covariates
from recap_lib.steps.data.features import Features, features
from recap_lib.steps.data.patients import Patients
from recap_lib.steps.data.prompts import Prompts
from recap_lib.steps.data.tokens import Tokens, tokens

if TYPE_CHECKING:
    from recap_lib.mil.bags import Bag
    from recap_lib.mil.model import Method


@dataclass(frozen=True)
class Bags:
    covariates: Covariates
    features: Features
    tokens: Tokens
    # Beside covariates, a model reads the description alone. Or the age, sex and site that open
    # a prompt would count as the report's gain.
    description_alone: bool = True

    @property
    def patients(self) -> Patients:
        return self.covariates.patients

    @property
    def prompts(self) -> Prompts:
        return self.tokens.prompts

    @property
    def store(self) -> Store:
        return self.features.store

    @cached_property
    def slides(self) -> pd.DataFrame:
        """The usable slides with their `case_id`, in the order in which they fill each bag."""
        cases = self.patients.slides[["slide_id", "case_id"]]
        return self.features.usable.reset_index().merge(cases)

    @cached_property
    def everyone(self) -> dict[str, Example]:
        """With their slides, and their target if they have one."""
        task, table = self.patients.task, self.patients.table
        known = table[table["label"].isin(task.classes)]
        targets = task.targets(known).tolist() if len(known) else []
        labelled = {
            case: (task.classes.index(label), (*target,) if isinstance(target, list) else target)
            for case, label, target in zip(known.index, known["label"], targets, strict=True)
        }
        slides = self.slides.groupby("case_id").agg({"key": tuple, "patches": "sum"})
        return {
            case: Example(case, *labelled.get(case, (0, None)), keys, int(size))
            for case, keys, size in slides.itertuples()
        }

    @cached_property
    def labelled(self) -> dict[str, Example]:
        """Those who are trained on. Every model gets the same, so that scores can be compared."""
        task = self.patients.task
        people = {case: p for case, p in self.everyone.items() if p.target is not None}
        labels = {task.classes[person.label] for person in people.values()}
        if needs := task.lacks(labels):
            lost = sorted({*self.patients.table["label"]} - labels - {""})
            cause = f", and no patient of {format_list(lost)} has one" if lost else ""
            raise RecapError(
                f"Training needs {needs}, with a usable slide{cause}. Mend the failed slides in "
                "slides.csv."
            )
        return people

    def examples(self, model: "type[Method]", cases: Collection[str] = ()) -> dict[str, Example]:
        """These patients, or else the labelled ones, with what `model` reads of each."""
        cases = [*(cases or self.labelled)]
        fields: dict[str, Any] = {} if model.reads_any("patches") else {"features": (), "size": 0}
        by_case: dict[str, pd.Series] = {}
        if model.reads_report():
            built = self.prompts.table.loc[cases]
            by_case["has_report"] = built["description"] != ""
            alone = model.reads_any("covariates") and self.description_alone
            texts = built["description" if alone else "prompt"]
        if model.reads_any("words"):
            by_case["prompt"] = texts
        if model.reads_tokens():
            by_case["tokens"] = texts.map(self.tokens.keys(texts))
            fields["pooled"] = not model.reads_any("tokens")
        if model.reads_any("covariates"):
            by_case["covariates"] = self._covariate_rows[cases]
        rows = pd.DataFrame(by_case).to_dict("index")
        return {c: replace(self.everyone[c], **fields, **rows.get(c, {})) for c in cases}

    @cached_property
    def _covariate_rows(self) -> pd.Series:
        table = self.covariates.table.astype(object)
        rows = table.where(table.notna(), None).to_dict("index")
        return pd.Series({case: (*row.items(),) for case, row in rows.items()})

    def open(self, people: Sequence[Example]) -> list["Bag"]:
        return bag_reader(self.store)(people)

    def check(self, case_id: str) -> None:
        """It is an error, with the reason, if this is no patient with a usable slide."""
        if case_id not in self.everyone:
            self.patients.check(case_id)
            slides = self.features.table.merge(self.patients.slides[["slide_id", "case_id"]])
            first = slides[slides["case_id"] == case_id].iloc[0]
            raise RecapError(f"{case_id} has no usable slide. {first.slide_id}: {first.reason}")

    def bag(self, case_id: str, model: "type[Method] | None" = None) -> "Bag":
        """With what `model` reads; or else with all, and tokens that are encoded when read."""
        self.check(case_id)
        (bag,) = self.open([(self.examples(model, [case_id]) if model else self.everyone)[case_id]])
        if (slides := self.slides[self.slides["case_id"] == case_id])["placed"].all():
            corners = [self.features.coords(slide)[0] for slide in slides["slide_id"]]
            bag = replace(bag, coords=np.concatenate(corners))
        if model:
            return bag
        row = self.prompts.table.loc[case_id]
        bag = replace(bag, prompt=row["prompt"], has_report=row["description"] != "")
        bag = replace(bag, covariates=dict(self._covariate_rows[case_id]))
        if not self.patients.source.has_reports:
            return bag
        return replace(
            bag, read_tokens=lambda: np.array(self.tokens.of_patient(case_id), order="C")
        )

    def example_patient(self, unlike: str | None = None, among: Collection[str] = ()) -> str:
        """One to show: by preference one `among` these, whose label is not that of the patient
        `unlike`, with a description, and with a bag of middling size."""
        labels = self.patients.table["label"]
        sizes = pd.Series({case: person.size for case, person in self.everyone.items()})
        drawbacks = {
            "outside": ~sizes.index.isin(among),
            "alike": labels == labels.get(unlike),
            "undescribed": self.prompts.table["description"] == "",
            "unusual": (sizes - sizes.median()).abs(),
        }
        order = pd.DataFrame(drawbacks, sizes.index)
        return order.sort_values([*drawbacks], kind="stable").index[0]


@step(needs=[covariates, features, tokens])
def bags(covariates: Covariates, features: Features, tokens: Tokens) -> Bags:
    """Join each patient's features, prompt and covariates."""
    return Bags(covariates, features, tokens)
