"""What the slide and the report add to age and stage: python benchmarks/prognosis.py [COHORT ...]

These models draw nothing at random, so each seed draws the folds anew. It needs the TCGA cohorts.
"""

import sys
from dataclasses import replace

import recap_lib as rl
from recap_lib.stats.fold_scores import over_seeds
from recap_lib.stats.resampling import Estimate

COHORTS, SEEDS = ("ccrcc", "idc", "ilc", "luad", "lusc"), (0, 1, 2)
MODELS = ("clinical", "clinical_slide", "clinical_report", "combined")


def c_indices(cohort: str) -> dict[str, Estimate]:
    """Each model's, on the same resamples of the patients and the seeds."""
    by_seed = []
    for seed in SEEDS:
        settings = {"folds": {"seed": seed}, "prompt": {"source": "whole"}}
        study = rl.open_study(f"params/tcga_{cohort}_hipt.yaml", settings)
        by_seed.append({model: rl.cross_validate(study, model).resampled for model in MODELS})
    scored = {
        model: replace(first, scores=over_seeds([of[model].scores for of in by_seed], 0))
        for model, first in by_seed[0].items()
    }
    scored["gain"] = scored["combined"] - scored["clinical"]
    scored["slide's part"] = scored["combined"] - scored["clinical_report"]
    return {name: scores.estimates["c_index"] for name, scores in scored.items()}


if __name__ == "__main__":
    for name in sys.argv[1:] or COHORTS:
        print(f"> {name}:", "; ".join(f"{key} {score}" for key, score in c_indices(name).items()))
