"""Each model's calibration in numbers, and its net benefit."""

import pandas as pd

from recap_lib.stats.intervals import Sampling
from recap_lib.steps.training.scoring import Evaluation

MOST_OUTCOMES = 6  # that get a decision curve
COLUMNS = ["model", "outcome", "metric", "value", "low", "high"]


def usefulness(*evaluations: Evaluation) -> tuple[pd.DataFrame, pd.DataFrame]:
    """calibration.csv and net_benefit.csv, of all their models. A patient counts once, with their
    mean over seeds."""
    first, calibration, benefits = evaluations[0], [], []
    task, groups = first.task, first.groups
    models = {m: rows for one in evaluations for m, rows in one.rows.groupby("model", sort=False)}
    for model, rows in models.items():
        people = rows.drop_duplicates("case_id")
        predicted = pd.DataFrame(task.read(rows)[1]).groupby(rows["case_id"].to_numpy(), sort=False)
        risks = task.risks(task.read(people)[0], predicted.mean().to_numpy(float))
        units = None if groups is None else groups[people["case_id"]].to_numpy()
        for risk in risks:
            terms = risk.calibration(Sampling.of(people, groups), units)
            calibration += [(model, risk.name, term, *value) for term, value in terms.items()]
            if not risk.is_number and len(risks) <= MOST_OUTCOMES:
                benefits.append(risk.net_benefit().assign(model=model, outcome=risk.name))
    benefit = pd.concat(benefits, ignore_index=True) if benefits else pd.DataFrame()
    return first.marked(pd.DataFrame(calibration, columns=COLUMNS).dropna()), benefit
