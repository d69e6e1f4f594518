"""A slide space taught by TCGA's reports: python benchmarks/archive.py [PART ...]

The parts are `test`, `speed`, `steering` and `words`.
It needs `data/archive`, and the folder of its unpacked features in RECAP_ARCHIVE_FEATURES. The
method was chosen on held-out hospitals of TCGA-OT's training split. `test` scores the test split.
"""

import os
import resource
import sys
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import torch
import yaml
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import recap_lib as rl
from recap_lib.stats.retrieval import CLEAR_Z, held_out, majority, nearest
from recap_lib.stats.space import Space, unit
from recap_lib.steps.analysis.archive import slide_list, summaries
from recap_lib.steps.data.topics import report_topics

DATA, WORK = Path("data/archive"), Path("runs/_archive")
FEATURES = Path(os.environ["RECAP_ARCHIVE_FEATURES"])
SHOTS, DRAWS, RESAMPLES = 4, 50, 1000


def study_of(name: str, settings: dict | None = None, **cohort: object) -> rl.Study:
    given = {"name": name, "table": str(DATA / "slides.csv"), "features": str(FEATURES)}
    given |= {"reports": str(DATA / "reports.csv.gz")} | cohort
    return rl.open_study(given, {"output": str(WORK)} | (settings or {}))


def per_slide(known: np.ndarray, labels: np.ndarray, new: np.ndarray, truth: np.ndarray) -> dict:
    """Whether each new slide is found or named rightly; for few labels, in what share of draws."""
    found, random, classes = (
        labels[nearest(new, known)],
        np.random.default_rng(0),
        np.unique(labels),
    )
    members = [np.flatnonzero(labels == name) for name in classes]
    right = []
    for _ in range(DRAWS):
        means = [known[random.permutation(rows)[:SHOTS]].mean(0) for rows in members]
        right.append(classes[(new @ unit(np.array(means)).T).argmax(1)] == truth)
    return {
        "majority of three": majority(found) == truth,
        "any of three": (found == truth[:, None]).any(1),
        "four labels, balanced": np.mean(right, 0),
    }


def interval(right: np.ndarray, test: pd.DataFrame, *, balanced: bool) -> str:
    """Hospitals are resampled. A balanced score is the mean over the classes that a draw holds."""
    hospital = pd.factorize(test["hospital"])[0]
    counts = np.random.default_rng(0).multinomial(n := hospital.max() + 1, [1 / n] * n, RESAMPLES)
    weights = np.vstack([np.ones(n), counts])[:, hospital]
    groups = pd.get_dummies(test["truth"] if balanced else np.zeros(len(test))).to_numpy(float)
    with np.errstate(invalid="ignore"):
        scores = np.nanmean((weights * right) @ groups / (weights @ groups), 1)
    low, high = np.quantile(scores[1:], [0.025, 0.975])
    return f"{scores[0]:.3f} ({low:.3f} to {high:.3f})"


def test() -> None:
    train, new = (study_of(split, select={"ot_split": split}) for split in ("train", "test"))
    archive = rl.fit_archive(train)
    print(archive.about["verdict"], archive.scores.round(3).to_string(), sep="\n")
    oncotree = pd.read_csv(DATA / "slides.csv", index_col="slide_id")["oncotree"]
    slides = archive.with_slides(new).slides.assign(truth=oncotree)
    labels, truth = oncotree[archive.slides.index].to_numpy(), slides["truth"].to_numpy()
    shared = slides["hospital"].isin(archive.slides["hospital"]).to_numpy()
    print(
        f"{len(slides)} test slides; {shared.sum()} from a hospital with another site in training"
    )

    x, terms = train[summaries].to_numpy(), train[report_topics].terms
    cases = archive.slides["case_id"].to_numpy()
    told = np.isin(cases, [*terms])
    swapped = dict(zip(np.random.default_rng(0).permutation([*terms]), terms.values(), strict=True))
    shuffled = Space.fit(x[told], [swapped[case] for case in cases[told]], cases[told])
    names = yaml.safe_load((DATA / "oncotree.yaml").read_text())["prompts"]
    results = {}
    for name, space in {"raw": Space.raw(x), "shuffled": shuffled, "taught": archive.space}.items():
        known, queries = space.slides(x), space.slides(new[summaries].to_numpy())
        results[name] = per_slide(known, labels, queries, truth)
        if space.terms:
            named = replace(archive, space=space).classify(new, names).idxmax(axis=1)
            results[name]["no labels, balanced"] = (named == slides["truth"]).to_numpy()
        right = np.zeros(len(truth), bool)
        for hospital, rows in slides.reset_index().groupby("hospital").indices.items():
            others = (archive.slides["hospital"] != hospital).to_numpy()
            right[rows] = (
                majority(labels[others][nearest(queries[rows], known[others])]) == truth[rows]
            )
        results[name]["majority of three, at other hospitals"] = right
    results["taught minus raw"] = {
        m: results["taught"][m] - 1.0 * v for m, v in results["raw"].items()
    }
    table = {
        name: {m: interval(v, slides, balanced="balanced" in m) for m, v in scores.items()}
        for name, scores in results.items()
    }
    print(pd.DataFrame(table).fillna("").to_string())


def speed() -> None:
    """From feature files and reports, in an empty store; then the parts that grow with slides."""
    study = study_of("all", {"output": str(WORK / f"empty_{time.time_ns()}")})
    start = time.perf_counter()
    archive = rl.fit_archive(study)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"> {len(archive.slides):,} slides: {time.perf_counter() - start:.0f} s, {peak:.1f} GB")
    terms, cases = study[report_topics].terms, archive.slides["case_id"]
    x, texts = study[summaries].to_numpy(), [terms.get(case, set()) for case in cases]
    for times in (1, 10):
        slides = pd.concat([archive.slides.add_suffix(f"_{i}", axis=0) for i in range(times)])
        slides["case_id"] += slides.index.str[-2:]
        start = time.perf_counter()
        Space.fit(np.tile(x, (times, 1)), texts * times, slides["case_id"].to_numpy())
        fitting = time.perf_counter() - start
        large = replace(archive, slides=slides, vectors=np.tile(archive.vectors, (times, 1)))
        seconds = []
        for query in [slides.index[5], "papillary carcinoma"] * 6:
            start = time.perf_counter()
            large.search(query)
            seconds.append(time.perf_counter() - start)
        print(
            f"> {len(slides):,} slides: one fit {fitting:.1f} s, a query {max(seconds[2:]):.3f} s"
        )


def steering() -> None:
    """ReCAP's question, on features that are aligned with text. Half of each organ's patients help
    to teach the space, and the other half are the cohort."""
    cohorts = {o: yaml.safe_load(Path(f"params/tcga_{o}_hipt.yaml").read_text()) for o in ORGANS}
    tables = {o: pd.read_csv(params["cohort"]["table"]) for o, params in cohorts.items()}
    halves = {o: t[t["case_id"].isin(t["case_id"].unique()[::2])] for o, t in tables.items()}
    others = pd.read_csv(DATA / "slides.csv")
    others = others[~others["case_id"].isin(pd.concat(halves.values())["case_id"])]
    WORK.mkdir(parents=True, exist_ok=True)
    others.to_csv(WORK / "others.csv", index=False)
    space = rl.fit_archive(study_of("others", table=str(WORK / "others.csv"))).space
    for organ, params in cohorts.items():
        (folder := WORK / f"{organ}_aligned").mkdir(exist_ok=True)
        table = halves[organ][[(FEATURES / f"{s}.h5").exists() for s in halves[organ]["slide_id"]]]
        for slide in table["slide_id"]:
            with (
                h5py.File(FEATURES / f"{slide}.h5") as old,
                h5py.File(folder / f"{slide}.h5", "w") as new,
            ):
                new["features"] = space.patches(old["features"][()]).astype("f4")
        table.to_csv(WORK / f"{organ}.csv", index=False)
        cohort = params["cohort"] | {"table": str(WORK / f"{organ}.csv"), "features": str(folder)}
        study = rl.open_study(cohort, params["settings"] | {"output": str(WORK), "compute": {}})
        audit = rl.audit(rl.cross_validate(study, steered_by(space), seeds=3))
        rows = audit[audit["check"].isin(SHOWN) & audit["metric"].str.startswith("auc")]
        print(f"> {organ}, {len(study.patients)} patients", rows.round(3).to_string(), sep="\n")
        print(">", control(study, space))


def control(study: rl.Study, space: Space) -> dict[str, float]:
    """That steering can work here: the AUC of a logistic regression on patches pooled by no words,
    by the redacted report, and by the name of the patient's own class."""
    names = yaml.safe_load((DATA / "oncotree.yaml").read_text())["prompts"]
    names["CRCC"], labels = names["CHRCC"], study.patients["label"]
    bags = [study.bag(case, "text_only") for case in labels.index]
    patches = [study.bag(case, "linear").read_features() for case in labels.index]
    texts = {"none": [""] * len(bags), "report": [bag.prompt for bag in bags]}
    aucs = {}
    for name, said in (texts | {"class name": [names[label][0] for label in labels]}).items():
        pairs = zip(patches, space.phrases(said), strict=True)
        pooled = [softmax(5 * unit(x) @ text) @ x for x, text in pairs]
        model = make_pipeline(StandardScaler(), LogisticRegression(C=0.05))
        aucs[name] = cross_val_score(model, pooled, labels, scoring="roc_auc_ovr").mean().round(3)
    return aucs


ORGANS = "rcc", "nsclc", "brca"
SHOWN = "intact", "from_steering", "from_content", "vs_abmil"


def steered_by(space: Space) -> type:
    class Steered(rl.Model):
        """Attention is a learned score, plus the patch's cosine to the redacted report."""

        reads = ("patches", "words")

        def __init__(self, features: int, outputs: int, width: int) -> None:
            super().__init__()
            layers = torch.nn.Linear(features, width), torch.nn.Tanh(), torch.nn.Linear(width, 1)
            self.attend, self.gain = torch.nn.Sequential(*layers), torch.nn.Parameter(torch.ones(1))
            self.classify = torch.nn.Linear(features, outputs)
            self.places: dict[str, np.ndarray] = {}

        def forward(self, batch: rl.Batch) -> rl.Output:
            if new := [prompt for prompt in batch.prompts if prompt not in self.places]:
                self.places |= zip(new, space.phrases(new), strict=True)
            text = torch.tensor(
                np.array([self.places[p] for p in batch.prompts]), dtype=torch.float32
            )
            aligned = batch.features * self.patch_scale.std + self.patch_scale.mean
            match = torch.nn.functional.cosine_similarity(aligned, text[:, None], dim=2)
            scores = self.attend(batch.features)[..., 0] + 5 * self.gain * match
            weights = scores.masked_fill(~batch.mask, -torch.inf).softmax(1)
            return rl.Output(self.classify((weights[..., None] * batch.features).sum(1)), scores)

    return Steered


def words() -> None:
    """The clearest word of small archives of one organ, with their own or shuffled reports."""
    rows, random = [], np.random.default_rng(0)
    for organ in ("rcc", "nsclc", "brca"):
        study = rl.open_study(f"params/tcga_{organ}_hipt.yaml")
        topics, table = study[report_topics], study[summaries]
        slides = slide_list(topics, table.index).drop_duplicates("case_id")
        slides = slides[slides["case_id"].isin(topics.terms)]
        for count, draw in product((60, 120, 220), range(10)):
            some = slides.assign(group=slides["hospital"]).sample(count, random_state=draw)
            cases = {"own": some["case_id"], "shuffled": random.permutation(some["case_id"])}
            for reports, whose in cases.items():
                texts = [topics.terms[case] for case in whose]
                z = held_out(table.loc[some.index].to_numpy(), texts, some, 0).z.max()
                rows.append({"reports": reports, "patients": count, "z": z, "clear": z > CLEAR_Z})
    groups = pd.DataFrame(rows).groupby(["reports", "patients"])
    print(groups.agg({"z": ["median", "max"], "clear": ["sum", "size"]}).round(1))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (test, speed, steering, words)}
    for part in sys.argv[1:] or parts:
        parts[part]()
