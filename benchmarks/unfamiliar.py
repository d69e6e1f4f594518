"""The share of patients flagged as unfamiliar, by organ: python benchmarks/unfamiliar.py

Each of a cohort's folds is a training cohort in turn. It needs the three TCGA subtype cohorts.
"""

import pandas as pd

import recap_lib as rl
from recap_lib.stats.familiarity import Familiarity, Sketch
from recap_lib.steps.data.bag_reader import bag_reader
from recap_lib.steps.data.bags import bags

if __name__ == "__main__":
    studies = {o: rl.open_study(f"params/tcga_{o}_hipt.yaml") for o in ("rcc", "nsclc", "brca")}
    sketches = {
        organ: {
            bag.case_id: Sketch.of(bag.read_features())
            for bag in bag_reader(study.store)([*study[bags].labelled.values()])
        }
        for organ, study in studies.items()
    }
    rows = []
    for trained, study in studies.items():
        for _, fold in study.folds.groupby("fold"):
            seen = {*fold["case_id"][fold["role"] != "test"]}
            known = Familiarity.fit([s for case, s in sketches[trained].items() if case in seen])
            for new, of_organ in sketches.items():
                distances = known.distances([s for case, s in of_organ.items() if case not in seen])
                rows.append((trained, new, (distances > 1).mean()))
    table = pd.DataFrame(rows, columns=["trained on", "new", "flagged"])
    print(table.pivot_table("flagged", "trained on", "new", sort=False).round(3))
