"""How often a 95% interval holds the true AUC, when training's seed matters.

A simulated patient's score is their class times the model's strength, plus noise of their own and
noise of each seed. The strength differs from seed to seed. The truth is the mean AUC of all seeds.
"""

from itertools import product

import numpy as np
from scipy.stats import norm

from recap_lib.stats import fold_scores, metrics, resampling

PATIENTS, COHORTS, SEED_NOISE = 200, 1000, 0.5
POSITIVE = np.arange(PATIENTS) % 2 == 1


def coverage(seeds: int, strength_sd: float) -> dict[str, float]:
    random, counts = np.random.default_rng(0), resampling.resample(PATIENTS, 0)[:401]
    noise = 2 * (1 + SEED_NOISE**2)
    truth, held = norm.cdf(1 / np.sqrt(noise + strength_sd**2)), []
    for _ in range(COHORTS):
        scores = random.normal(1, strength_sd, (seeds, 1)) * POSITIVE + random.normal(size=PATIENTS)
        scores += random.normal(0, SEED_NOISE, scores.shape)
        by_seed = [{"auc": metrics.binary_auc(POSITIVE, row, counts)} for row in scores]
        means = fold_scores.mean_scores(by_seed), fold_scores.over_seeds(by_seed, 0)
        intervals = (resampling.estimate(mean["auc"]) for mean in means)
        held.append([low <= truth <= high for _, low, high in intervals])
    shares = np.mean(held, 0).tolist()
    spread = norm.pdf(1 / np.sqrt(noise)) * strength_sd / np.sqrt(noise)
    return {"AUC's sd": round(float(spread), 3), "patients alone": shares[0], "both": shares[1]}


if __name__ == "__main__":
    for strength_sd, seeds in product((0, 0.15, 0.4), (2, 3, 5)):
        print(f"{seeds} seeds: {coverage(seeds, strength_sd)}", flush=True)
