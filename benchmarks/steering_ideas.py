"""Can any setting make a patient's own report beat a swapped one on the real cohorts?

    python benchmarks/steering_ideas.py

Judged on validation patients only, so that trying ideas spends no test fold. They also chose the
checkpoint, with their own reports, which favours a gain.
"""

import pandas as pd

import recap_lib as rl
from recap_lib import cross_validate
from recap_lib.report.tables import to_markdown
from recap_lib.steps.analysis.audit.checks.swaps import exchanges, join_folds
from recap_lib.steps.analysis.audit.scoring import Draws, score_checks
from recap_lib.steps.data.bag_reader import bag_reader

LARGER = {"text": {"max_tokens": 64}, "train": {"width": 96, "patience": 25, "seeds": 1}}
IDEAS = {
    "defaults": {},
    "report_alone 0.75": {"recap": {"report_alone": 0.75}},
    "align_weight 0.9": {"recap": {"align_weight": 0.9}},
    "top_k 0.2": {"recap": {"top_k": 0.2}},
    "max_tokens 128": {"text": {"max_tokens": 128}},
}


def on_validation(study: rl.Study) -> pd.DataFrame:
    """The audit's swaps for `recap_plus`, scored on each fold's validation patients."""
    result, read = cross_validate(study, "recap_plus"), bag_reader(study.store)
    folds: dict[str, list[list[pd.DataFrame]]] = {}
    for job in result.jobs:
        fitted, cases = result.fitted(job), [person.case_id for person in job.validation]
        index = pd.MultiIndex.from_product([cases, [job.fold]], names=["case_id", "fold"])
        changed = {"intact": [job.validation], **exchanges(job.task, job.validation, (0, job.fold))}
        for check, people in changed.items():
            tables = [pd.DataFrame(fitted.predict(read(draw)), index) for draw in people]
            folds.setdefault(check, []).append(tables)
    draws: Draws = {
        (check, result.name): join_folds(check, parts) for check, parts in folds.items()
    }
    validated = sorted({person.case_id for job in result.jobs for person in job.validation})
    return score_checks(result.experiment, validated, draws)


def main() -> None:
    tables = []
    for cohort in ("rcc", "nsclc", "brca"):
        base = rl.open_study(f"params/tcga_{cohort}_hipt.yaml", LARGER)
        for idea, settings in IDEAS.items():
            tables.append(on_validation(base.variant(settings)).assign(cohort=cohort, idea=idea))
    table = pd.concat(tables).query("metric != 'accuracy'")
    for check in ("own_vs_swapped", "from_steering", "intact"):
        print(f"\n{check}\n")
        print(to_markdown(rl.with_intervals(table[table["check"] == check], "idea", "cohort")))


if __name__ == "__main__":
    main()
