"""Labels read from TCGA's reports, against the true ones; and ABMIL trained on either.

    python benchmarks/read_labels.py [--no-training]

The reader was developed on the patients whose id has an even first byte of its SHA-256, and is
measured on the others. Both ABMILs have the same folds, and are scored on the true label of every
test patient, read or not. The tables without labels and their params files stay in runs/.
"""

import hashlib
import sys
import time
from pathlib import Path

import pandas as pd
import yaml

import recap_lib as rl
from recap_lib.steps.data.table import slide_table
from recap_lib.steps.training.scoring import resampled_scores

ORGANS, SEEDS = ("rcc", "nsclc", "brca"), 3


def without_labels(true: rl.Study) -> rl.Study:
    folder = Path("runs/_without_labels")
    folder.mkdir(parents=True, exist_ok=True)
    table, folds = (folder / f"{true.cohort.tcga}_{name}.csv" for name in ("slides", "folds"))
    true.slides[["slide_id", "case_id"]].to_csv(table, index=False)
    true.folds.drop(columns="label").to_csv(folds, index=False)
    params = true.params.model_dump(mode="json", exclude_defaults=True)
    params["cohort"] |= {"name": f"{true.cohort.tcga}_read", "table": str(table)}
    params["cohort"].pop("collection")
    params["settings"]["train"]["models"] = ["abmil"]
    params["settings"]["folds"] = {"file": str(folds)}
    (file := folder / f"{true.cohort.tcga}.yaml").write_text(yaml.safe_dump(params))
    return rl.open_study(file)


def reading(true: rl.Study, read: rl.Study) -> None:
    reports, reader = read[slide_table].reports, rl.LabelReader(read.cohort.classes)
    start = time.process_time()
    labels = pd.Series({case: reader(text).label for case, text in reports.items()})
    print(f"  {1000 * (time.process_time() - start) / len(labels):.1f} s a thousand reports")
    held_out = labels.index.map(lambda case: hashlib.sha256(case.encode()).digest()[0] % 2)
    for half, name in enumerate(("development", "held-out")):
        given = (some := labels[held_out == half])[some != ""]
        right = (given == true.patients["label"][given.index]).sum()
        print(
            f"  {name} half: read {len(given)} of {len(some)} ({len(given) / len(some):.3f}), "
            f"{right} of them as the table has it ({right / len(given):.3f})"
        )


def training(true: rl.Study, read: rl.Study) -> None:
    on_true, on_read = (rl.cross_validate(study, "abmil", seeds=SEEDS) for study in (true, read))
    rows, columns = on_true.predictions, [f"p_{name}" for name in true.task.classes]
    bags = {case: read.bag(case, "abmil") for case in rows["case_id"].unique()}
    for seed, jobs in on_read.by_seed.items():
        for job in jobs:
            tested = (rows["seed"] == seed) & (rows["fold"] == job.fold)
            predicted = on_read.fitted(job).predict(
                [bags[case] for case in rows["case_id"][tested]]
            )
            rows.loc[tested, columns] = predicted
    scores = resampled_scores(true.task, rows, true.settings.seed), on_true.resampled
    print(f"  AUC, trained on {(read.patients['label'] != '').sum()} read labels:", end=" ")
    read, curated, gap = (s.estimates["auc"] for s in (*scores, scores[0] - scores[1]))
    print(f"{read}; on {len(bags)} true ones: {curated}\n  read minus true: {gap}")


if __name__ == "__main__":
    for organ in ORGANS:
        print(organ)
        labelled = rl.open_study(f"params/tcga_{organ}_hipt.yaml")
        reading(labelled, unlabelled := without_labels(labelled))
        if "--no-training" not in sys.argv:
            training(labelled, unlabelled)
