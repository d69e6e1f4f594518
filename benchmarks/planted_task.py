"""The planted task at default settings: python benchmarks/planted_task.py [SEED]

Only a model that follows the report to one of four lesions can find the label.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import recap_lib as rl
from recap_lib.steps.analysis.audit.checks.swaps import exchanges
from recap_lib.steps.data.bag_reader import bag_reader
from recap_lib.steps.data.bags import bags
from recap_lib.steps.training.cross_validation import planned
from recap_lib.steps.training.experiment import experiment

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from planted import MINILM, write_cohort


def main(folder: Path, seed: int) -> None:
    settings = {
        "output": str(folder / "runs"),
        "seed": seed,
        "encoder": {"text": MINILM},
    }
    study = rl.open_study(write_cohort(folder / "planted", 750), settings)
    larger = rl.open_study(write_cohort(folder / "larger", 200, scale=10, seed=1), settings)
    lines = ["model: AUC on the first fold; with reports swapped; on bags ten times larger"]
    for model in ("abmil", "text_only", "recap_plus"):
        result = planned(study[experiment], model)
        fitted, job = result.fitted(result.jobs[0]), result.jobs[0]
        draws = exchanges(job.task, job.test, [seed])["reports_swapped"]
        swapped = [person for draw in draws for person in draw]
        aucs = []
        for people in (job.test, swapped, [*larger[bags].examples(result.recipe.model).values()]):
            p = fitted.predict(bag_reader(study.store)(people))[:, 1]
            aucs.append(roc_auc_score([person.label for person in people], p))
        lines.append(f"{model}: {np.round(aucs, 3)}")
    print(*lines, sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 0)
