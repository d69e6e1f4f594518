"""Step 04, images: each slide's patch features, computed here or taken from another tool."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import h5py
import numpy as np
import pandas as pd

from recap_lib.core.errors import SlideError, format_list
from recap_lib.core.parallel import run_all
from recap_lib.core.progress import Forecast
from recap_lib.core.store import Damaged, Store, is_stored, make_key, open_h5, set_aside
from recap_lib.slides.foreign import grid_beside
from recap_lib.study.encoding import Encoding
from recap_lib.study.features import features_path, import_features, open_features, source_changed
from recap_lib.study.image_encoder import (
    export_and_store,
    image_encoder,
)
from recap_lib.study.outliers import OUTLYING, copy_without, largest_norm, outlying_rows, usual_norm
from recap_lib.study.per_slide import (
    STATUS_COLUMNS,
    Source,
    run_jobs,
    sources,
    spread,
    status_table,
    usable,
)
from recap_lib.study.precision import check_precision
from recap_lib.study.tissue import segment_slides
from recap_lib.study.workspace import Study, once

VERSION = 1

Plan = dict[str, tuple[str, Callable[[], str]]]  # slide_id: its key, and the job that stores it


@once
def embed_slides(study: Study) -> pd.DataFrame:
    """Embed what is not yet stored, and return slides.csv with each slide's `width` and `key`."""
    rows, plan = _plan_embedding(study) if study.cohort.embeds else _plan_import(study)
    store = study.store
    jobs = {slide: job for slide, (key, job) in plan.items() if not _is_sound(store, key)}

    def bytes_of(outcome: str | SlideError) -> int:
        return features_path(store, outcome).stat().st_size if isinstance(outcome, str) else 0

    if jobs and study.cohort.embeds:
        _prepare_encoder(study)
        on_gpu = study.settings.encoder.precision != "int8"
        if not on_gpu:
            print("Embedding slides on the CPU, as int8 always does.", flush=True)
        patches = segment_slides(study).set_index("slide_id")["patches"][[*jobs]]
        forecast = Forecast([*patches.clip(upper=study.settings.patches.budget)], bytes_of)
        outcomes = run_jobs(study, jobs, "Embedding slides", on_gpu=on_gpu, forecast=forecast)
    else:
        forecast = Forecast([1] * len(jobs), bytes_of)
        outcomes = run_jobs(study, jobs, "Reading features", forecast=forecast)
    for slide, (key, _) in plan.items():
        if isinstance(outcome := outcomes.get(slide), SlideError):
            rows[slide]["reason"] = str(outcome)
        else:
            rows[slide] |= _describe(store, key, str(rows[slide].get("note", "")))
    _fail_mismatched_features(rows)
    _leave_out_outliers(study, rows)
    table = status_table(
        [{"slide_id": slide, **row} for slide, row in rows.items()],
        ["width", "encoder", "placed", "norm", "outliers", "key"],
    )
    table.loc[table["status"] == "failed", "patches"] = 0
    study.write_table("slides.csv", table[STATUS_COLUMNS])
    good = table[table["status"] == "ok"]
    study.link(
        "features",
        {f"{row.slide_id}.h5": features_path(store, row.key) for row in good.itertuples()},
    )
    return table


def _is_sound(store: Store, key: str) -> bool:
    """Whether these features are stored, and every value can be used."""
    if not is_stored(path := features_path(store, key)) or source_changed(path):
        return False
    try:
        largest_norm(store, path)
    except (Damaged, SlideError):
        set_aside(path)
        return False
    return True


@once
def encodings(study: Study) -> dict[str, Encoding]:
    """For each slide that has tissue."""
    encoder = image_encoder(study)  # fails before long work
    log, patches = segment_slides(study).set_index("slide_id"), study.settings.patches
    made_by = f"ReCAP encoder {encoder.key[:12]} on {patches.size} px at {patches.mpp:g} mpp"
    return {
        slide: Encoding(source, log.at[slide, "key"], encoder, made_by)
        for slide, source in sources(study).items()
        if isinstance(source, Source) and log.at[slide, "status"] == "ok"
    }


def _plan_embedding(study: Study) -> tuple[dict[str, dict[str, Any]], Plan]:
    slides, budget = encodings(study), study.settings.patches.budget
    log, plan = segment_slides(study).set_index("slide_id"), Plan()
    for slide, encoding in slides.items():
        is_cut = budget is not None and budget < log.at[slide, "patches"]
        key = encoding.key_of(budget) if is_cut else encoding.whole
        plan[slide] = key, partial(encoding.store_budget, key, budget)
    return log[["reason", "note", "mpp"]].to_dict("index"), plan


def _plan_import(study: Study) -> tuple[dict[str, dict[str, Any]], Plan]:
    rows: dict[str, dict[str, Any]] = {}
    plan: Plan = {}
    for slide, source in sources(study).items():
        if isinstance(source, Source):
            grids = [study.store.digest(file) for file in grid_beside(source.path)]
            key = make_key("imported features", VERSION, source.key, *grids)
            plan[slide] = key, partial(import_features, study.store, key, source.path)
        rows[slide] = {"mpp": source.mpp} if isinstance(source, Source) else {"reason": str(source)}
    return rows, plan


def _prepare_encoder(study: Study) -> None:
    """Export it once, before the workers would each do so, and check its precision."""
    encoder, compute = image_encoder(study), study.settings.compute
    if not encoder.exported.exists():
        task = partial(export_and_store, encoder)
        if reason := run_all([task], compute, "Preparing the encoder", study.store.root)[0]:
            print(f"The encoder runs in torch, and so a little slower: {reason}.", flush=True)
    check_precision(study)


def _describe(store: Store, key: str, note: str) -> dict[str, Any]:
    with open_h5(features_path(store, key)) as file:
        (patches, width), lost = file["features"].shape, file.attrs.get("unreadable_patches", 0)
        placed = "coords" in file
        encoder = file.attrs.get("encoder", file["features"].attrs.get("encoder", ""))
    if lost:
        note = f"{note} Patches lost to corrupt tiles: {lost}. Copy the file again to regain them."
    return {
        "patches": patches,
        "width": width,
        "encoder": encoder,
        "placed": placed,
        "norm": largest_norm(store, features_path(store, key)),
        "unreadable_patches": lost,
        "note": note.strip(),
        "key": key,
    }


def _fail_mismatched_features(rows: dict[str, dict[str, Any]]) -> None:
    """Fail each slide whose feature width or encoder differs from the cohort's commonest."""
    for column, wording in (("width", "{} wide"), ("encoder", "from '{}'")):
        values = pd.Series(
            {
                slide: row[column]
                for slide, row in rows.items()
                if row.get(column) and not row.get("reason")
            }
        )
        if values.nunique() > 1:
            usual = values.mode().iloc[0]
            for slide, value in values[values != usual].items():
                rows[str(slide)]["reason"] = (
                    f"Its features are {wording.format(value)}, and the cohort's {usual}. "
                    "Extract them with the same encoder as the others."
                )


def _leave_out_outliers(study: Study, rows: dict[str, dict[str, Any]]) -> None:
    """A slide with outlying patches is read from a copy without them, so no model meets one.

    New patients are held to the run's norm, so that their predictions do not depend on each other.
    """
    store, trained = study.store, study.trained or {}
    good = {slide: row for slide, row in rows.items() if not row.get("reason")}
    usual = usual_norm(row["norm"] for row in good.values())
    if trained.get("norm") and all(row["width"] == trained["width"] for row in good.values()):
        usual = trained["norm"]
    for slide, row in good.items():
        if (largest := row["norm"]) <= OUTLYING * usual:
            continue
        path = features_path(store, row["key"])
        try:
            outliers = outlying_rows(path, usual)
        except SlideError as error:
            row["reason"] = str(error)
            continue
        note = (
            f"Left out {len(outliers)} of its {row['patches']} patches (row "
            f"{format_list(outliers)}), whose features are up to {largest / usual:.3g} times as "
            "large as is usual. Check how they were extracted."
        )
        key = make_key("features without outliers", VERSION, row["key"], outliers.tolist())
        if not _is_sound(store, key):
            copy_without(outliers, path, features_path(store, key))
            print(f"Warning: {slide}: {note}", flush=True)
        row |= {"key": key, "patches": row["patches"] - len(outliers), "outliers": len(outliers)}
        row["note"] = f"{row['note']} {note}".strip()


def _open_slide_features(study: Study, slide_id: str) -> AbstractContextManager[h5py.File]:
    keys = usable(embed_slides(study)).set_index("slide_id")["key"]
    if slide_id not in keys:
        raise SlideError(f"{slide_id} has no features. Choose an `ok` slide from slides.csv.")
    return open_features(study.store, keys[slide_id])


def describe_budget(study: Study) -> str:
    """How much of the tissue `patches.budget` left out; "" if none."""
    if not (study.cohort.embeds and (budget := study.settings.patches.budget)):
        return ""
    sizes = usable(segment_slides(study))["patches"]
    share = sizes.clip(upper=budget).sum() / sizes.sum()
    return (
        f"patches.budget is {budget:,}, so {share:.0%} of the tissue was embedded, evenly spaced. "
        f"On the largest slide, a lesion of under {2 * sizes.max() / budget:.0f} patches may be "
        "missed."
    ) * bool(share < 1)


def read_slide_coords(study: Study, slide_id: str, mpp: float = 1) -> tuple[np.ndarray, int, bool]:
    """`coords` [N, 2], a patch's side, and whether the file gave micrometres, which `mpp` turns
    into level-0 pixels. If the file states no side, it is the grid's step.
    """
    with _open_slide_features(study, slide_id) as file:
        coords, attributes = file["coords"][()], dict(file["coords"].attrs)
    side = attributes.get("patch_size_level0", 0)
    if in_um := attributes.get("unit") == "um":
        coords, side = coords / mpp, attributes["patch_size_um"] / mpp
    coords = coords.round().astype(np.int64)
    steps = np.abs(np.diff(coords[np.lexsort(coords.T)], axis=0)).max(1, initial=0)
    return coords, round(side) or int(pd.Series([*steps[steps > 0]] or [256]).mode().iloc[0]), in_um


def read_slide_features(study: Study, slide_id: str) -> tuple[np.ndarray, np.ndarray | None, int]:
    """`features` [N, D], `coords` [N, 2] if known, and a patch's side in level-0 pixels, or 0."""
    with _open_slide_features(study, slide_id) as file:
        features = file["features"][()].astype(np.float32)
        if "coords" not in file:
            return features, None, 0
        return features, file["coords"][()], int(file["coords"].attrs.get("patch_size_level0", 0))


def slide_means(study: Study, most: int = 1000) -> pd.DataFrame:
    """The mean feature vector of up to `most` usable slides, indexed by `slide_id`."""
    good = usable(embed_slides(study))
    good = good.iloc[spread(len(good), most)]
    means = []
    for key in good["key"]:
        with open_features(study.store, key) as file:
            means.append(file["features"][()].mean(0, dtype=np.float32))
    return pd.DataFrame(np.stack(means), good["slide_id"])
