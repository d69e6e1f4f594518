"""The planted task at default settings: python benchmarks/planted_task.py [SEED]

Only a model that follows the report to one of four lesions can find the label.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from recap_lib import steps
from recap_lib.analysis.audit.swaps import exchanges
from recap_lib.study.examples import examples
from recap_lib.study.fits import load_predictor
from recap_lib.study.planning import plan, run_fits

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from planted import MINILM, write_cohort


def main(folder: Path, seed: int) -> None:
    settings = {
        "output": str(folder / "runs"),
        "seed": seed,
        "encoder": {"text": MINILM},
    }
    study = steps.open_study(write_cohort(folder / "planted", 750), settings)
    larger = steps.open_study(write_cohort(folder / "larger", 200, scale=10, seed=1), settings)
    lines = ["model: AUC on the first fold; with reports swapped; on bags ten times larger"]
    for model in ("abmil", "text_only", "recap_plus"):
        run_fits(study, [job := plan(study, model)[0]])
        predict = load_predictor(study.store, job.key)
        swapped = [p for draw in exchanges(job.test, [seed])["reports_swapped"] for p in draw]
        groups = (job.test, swapped, list(examples(larger, model).values()))
        aucs = [roc_auc_score([own.label for own in g], predict(g)[:, 1]) for g in groups]
        lines.append(f"{model}: {np.round(aucs, 3)}")
    print(*lines, sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 0)
