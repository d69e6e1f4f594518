"""What the slide and the report add to age and stage: python benchmarks/prognosis.py [COHORT ...]

These models draw nothing at random, so each seed draws the folds anew. It needs the TCGA cohorts.
"""

import sys

import numpy as np

import recap_lib as rl
from recap_lib.metrics import estimate, over_seeds

COHORTS, SEEDS = ("ccrcc", "idc", "ilc", "luad", "lusc"), (0, 1, 2)
MODELS = ("clinical", "clinical_slide", "clinical_report", "combined")


def c_indices(cohort: str) -> dict[str, np.ndarray]:
    """Each model's, on the same resamples of the patients and the seeds."""
    by_seed = []
    for seed in SEEDS:
        settings = {"folds": {"seed": seed}, "prompt": {"source": "whole"}}
        study = rl.open_study(f"params/tcga_{cohort}_hipt.yaml", settings)
        by_seed.append({m: rl.cross_validate(study, m).resampled["c_index"] for m in MODELS})
    for scores in by_seed:
        scores["gain"] = scores["combined"] - scores["clinical"]
        scores["slide's part"] = scores["combined"] - scores["clinical_report"]
    return over_seeds(by_seed, 0)


if __name__ == "__main__":
    for name in sys.argv[1:] or COHORTS:
        scored = c_indices(name).items()
        print(f"> {name}:", "; ".join(f"{key} {estimate(values)}" for key, values in scored))
