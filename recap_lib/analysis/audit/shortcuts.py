"""How well the label can be told without the image, and which words tell it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from recap_lib.cohort.table import per_patient
from recap_lib.core.errors import RecapError
from recap_lib.names import TEXT_ONLY
from recap_lib.reports.redact import paper_redaction
from recap_lib.study.cohort import patients, reports, slide_table
from recap_lib.study.examples import examples
from recap_lib.study.folds import usable_splits
from recap_lib.study.labels import labels_are_read
from recap_lib.study.planning import plan
from recap_lib.study.prompts import keeps_diagnosis, prompts
from recap_lib.study.recipes import recipe_for
from recap_lib.study.result import Result
from recap_lib.study.workspace import Study


def hospitals(study: Study) -> pd.Series:
    """Each patient's hospital. It is an error, with the reason, if the table does not tell."""
    if "hospital" not in slide_table(study):
        raise RecapError("The table has no `hospital` column.")
    return per_patient(slide_table(study), "hospital")


def from_metadata(study: Study) -> dict[str, pd.DataFrame]:
    """Out-of-fold probabilities from each kind of metadata that the cohort has."""
    people = patients(study)
    age = (people["age"] - people["age"].median()).fillna(0) / 10
    described = prompts(study)["description"] != ""
    person = {"age": age, "sex": people["sex"]}
    varying = [name for name, values in person.items() if values.nunique() > 1]
    designs = {
        "_".join(varying): pd.get_dummies(people["sex"]).assign(_age=age),
        "specimen": pd.get_dummies(people["specimen"].str.lower()),
        "has_report": pd.DataFrame({"report": people["report"], "described": described}),
    }
    with suppress(RecapError):  # the verdict says why there is no check by hospital
        designs["hospital"] = pd.get_dummies(hospitals(study))
    return {
        name: _cross_validate(study, design.astype(float))
        for name, design in designs.items()
        if len(design.drop_duplicates()) > 1
    }


def _cross_validate(study: Study, design: pd.DataFrame) -> pd.DataFrame:
    task, parts = study.task, []
    for split in usable_splits(study):
        train, test = [*split.train, *split.validation], list(split.test)
        target = task.targets(patients(study).loc[train])
        weights, biases = task.fit_linear(design.loc[train].to_numpy(), target)
        predicted = task.predict(design.loc[test].to_numpy() @ weights.T + biases)
        index = pd.MultiIndex.from_product([test, [split.fold]], names=["case_id", "fold"])
        parts.append(pd.DataFrame(predicted, index))
    return pd.concat(parts).sort_index()


def text_stages(study: Study) -> dict[str, Result]:
    """`text_only` on the report at each stage of its way to the prompt, without demographics."""
    from recap_lib.mil.text import LeakProbe

    texts, built = reports(study), prompts(study)
    stages: dict[str, Callable[[str], str]] = {
        "text_whole_report": lambda case: texts.get(case, ""),
        "text_selected": lambda case: built.at[case, "selected"],
        "text_table10": lambda case: paper_redaction(built.at[case, "selected"]),
        "text_redacted": lambda case: built.at[case, "description"],
    }
    if keeps_diagnosis(study):  # no diagnosis is cut, so these two are no stages
        del stages["text_selected"], stages["text_table10"]
    recipe, results = recipe_for(study, LeakProbe, name=TEXT_ONLY), {}
    for name, text in stages.items() if texts and not labels_are_read(study) else ():
        people = examples(study, recipe.model)
        people = {case: replace(person, prompt=text(case)) for case, person in people.items()}
        results[name] = Result(study, recipe, {study.settings.seed: plan(study, recipe, people)})
    return results


def telling_ngrams(study: Study, per_class: int = 10) -> pd.DataFrame:
    """Words and word pairs of the redacted text that are commoner in one class than by chance.

    Fisher's exact test among the patients with a description, at 0.05 over all that are tested.
    """
    from scipy.stats import hypergeom
    from sklearn.feature_extraction.text import CountVectorizer

    from recap_lib.mil.text import COMMON

    columns = ["class", "n-gram", "% of its patients", "% of the others"]
    texts, labels = prompts(study)["description"], patients(study)["label"]
    known = (texts != "") & (labels != "")
    counter = CountVectorizer(ngram_range=(1, 2), binary=True, min_df=COMMON, token_pattern=r"\w+")
    try:
        present = counter.fit_transform(texts[known])
    except ValueError:  # no n-gram is common enough
        return pd.DataFrame(columns=columns)
    names, total, rows = counter.get_feature_names_out(), np.ravel(present.sum(0)), []
    for label in study.task.classes:
        members = (labels[known] == label).to_numpy()
        inside = np.ravel(present[members].sum(0))
        p = hypergeom.sf(inside - 1, len(members), total, members.sum())
        rows += [
            (
                label,
                names[i],
                round(100 * inside[i] / members.sum()),
                round(100 * (total[i] - inside[i]) / (~members).sum()),
            )
            for i in np.argsort(p, kind="stable")[:per_class]
            if p[i] * len(names) * len(study.task.classes) < 0.05
        ]
    return pd.DataFrame(rows, columns=columns)
