"""Each slide's patch features, computed here or taken from another tool."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import h5py
import numpy as np
import pandas as pd

from recap_lib.core.errors import SlideError, format_list
from recap_lib.core.progress import Forecast
from recap_lib.core.step import step
from recap_lib.core.store import Damaged, Store, is_stored, make_key, open_h5, set_aside
from recap_lib.params import Params
from recap_lib.steps.data.encoder import StoredEncoder, export_and_store, image_encoder
from recap_lib.steps.data.encoding import Encoding, encoding_of
from recap_lib.steps.data.feature_files import (
    features_path,
    import_features,
    open_features,
    source_changed,
)
from recap_lib.steps.data.outliers import (
    OUTLYING,
    copy_without,
    largest_norm,
    outlying_rows,
    usual_norm,
)
from recap_lib.steps.data.precision import check_precision
from recap_lib.steps.data.slides import STATUS_COLUMNS, run_jobs, spread, status_table, usable
from recap_lib.steps.data.tissue import Grids, grids

VERSION = 1
Rows = dict[str, dict[str, Any]]  # by `slide_id`
Plan = dict[str, tuple[str, Callable[[], str]]]  # by `slide_id`: a key, and the job that stores it


@dataclass(frozen=True)
class Features:
    """They are computed when the `table` is first needed."""

    encoder: StoredEncoder | None  # None for features made elsewhere
    grids: Grids
    budget: int | None
    store: Store
    # For new patients, the run's width and usual norm, so that no prediction depends on another.
    reference: tuple[int, float] | None = None

    @cached_property
    def table(self) -> pd.DataFrame:
        """slides.csv, with each slide's `width`, `encoder` and `key`, and if it is `placed`."""
        rows, plan = self._plan_embedding() if self.encoder else self._plan_import()
        jobs = {slide: job for slide, (key, job) in plan.items() if not _is_sound(self.store, key)}
        outcomes = self._run(jobs)
        for slide, (key, _) in plan.items():
            if isinstance(outcome := outcomes.get(slide), SlideError):
                rows[slide]["reason"] = str(outcome)
            else:
                rows[slide] |= _describe(self.store, key, str(rows[slide].get("note", "")))
        _fail_mismatched_features(rows)
        _leave_out_outliers(self.store, rows, self.reference)
        table = status_table(rows, ["width", "encoder", "placed", "norm", "outliers", "key"])
        table.loc[table["status"] == "failed", "patches"] = 0
        return table

    @cached_property
    def usable(self) -> pd.DataFrame:
        """Its `ok` rows, by `slide_id`."""
        return usable(self.table).set_index("slide_id")

    def files(self) -> dict[str, Any]:
        good = self.table[self.table["status"] == "ok"].itertuples()
        links = {f"features/{row.slide_id}.h5": features_path(self.store, row.key) for row in good}
        return links | {"slides.csv": self.table[STATUS_COLUMNS]}

    @cached_property
    def encodings(self) -> dict[str, Encoding]:
        """For each slide that has tissue."""
        if not (encoder := self.encoder):
            return {}
        log = self.grids.table
        return {
            row.slide_id: encoding_of(self.grids, row.slide_id, encoder, bool(row.revised == 1))
            for row in log[log["status"] == "ok"].itertuples()
        }

    def _plan_embedding(self) -> tuple[Rows, Plan]:
        log, budget, plan = self.grids.table.set_index("slide_id"), self.budget, Plan()
        for slide, encoding in self.encodings.items():
            is_cut = budget is not None and budget < log.at[slide, "patches"]
            key = encoding.key_of(budget) if is_cut else encoding.whole
            encoding.note(key)
            plan[slide] = key, partial(encoding.store_budget, key, budget)
        return log[["reason", "note", "mpp"]].to_dict("index"), plan

    def _plan_import(self) -> tuple[Rows, Plan]:
        slides, plan = self.grids.slides, Plan()
        rows: Rows = {name: {"reason": str(slides.failures.get(name, ""))} for name in slides.names}
        for slide, file in slides.files.items():
            key = make_key("imported features", VERSION, file.key, *file.grids)
            plan[slide] = key, partial(import_features, self.store, key, file.path)
            rows[slide]["mpp"] = file.mpp
        return rows, plan

    def _run(self, jobs: dict[str, Callable[[], str]]) -> dict[str, str | SlideError]:
        store, encoder = self.store, self.encoder

        def bytes_of(outcome: str | SlideError) -> int:
            return features_path(store, outcome).stat().st_size if isinstance(outcome, str) else 0

        if not (jobs and encoder):
            forecast = Forecast([1] * len(jobs), bytes_of)
            return run_jobs(store, jobs, "Reading features", forecast=forecast)
        if not encoder.exported.exists():  # once, before the workers would each do so
            export = {0: partial(export_and_store, encoder)}
            if reason := store.run(export, "Preparing the encoder")[0]:
                print(f"The encoder runs in torch, and so a little slower: {reason}.", flush=True)
        if agreement := check_precision(encoder, self.grids):
            for sentence in agreement.warnings():  # while there is time to change it
                print(f"Warning: {sentence}", flush=True)
        if not (on_gpu := encoder.precision != "int8"):
            print("Embedding slides on the CPU, as int8 always does.", flush=True)
        patches = self.grids.table.set_index("slide_id")["patches"][[*jobs]]
        forecast = Forecast([*patches.clip(upper=self.budget)], bytes_of)
        return run_jobs(store, jobs, "Embedding slides", on_gpu=on_gpu, forecast=forecast)

    def _open(self, slide_id: str) -> AbstractContextManager[h5py.File]:
        if slide_id not in self.usable.index:
            raise SlideError(f"{slide_id} has no features. Choose an `ok` slide from slides.csv.")
        return open_features(self.store, self.usable.at[slide_id, "key"])

    def read(self, slide_id: str) -> np.ndarray:
        """[N, D]."""
        with self._open(slide_id) as file:
            return file["features"][()].astype(np.float32)

    def coords(self, slide_id: str, mpp: float = 1) -> tuple[np.ndarray, int, bool]:
        """`coords` [N, 2], a patch's side, and whether the file gave micrometres, which `mpp` turns
        into level-0 pixels. If the file states no side, it is the grid's step.
        """
        with self._open(slide_id) as file:
            coords, attributes = file["coords"][()], dict(file["coords"].attrs)
        side = attributes.get("patch_size_level0", 0)
        if in_um := attributes.get("unit") == "um":
            coords, side = coords / mpp, attributes["patch_size_um"] / mpp
        coords = coords.round().astype(np.int64)
        steps = np.abs(np.diff(coords[np.lexsort(coords.T)], axis=0)).max(1, initial=0)
        step = pd.Series([*steps[steps > 0]] or [256]).mode().iloc[0]
        return coords, round(side) or int(step), in_um

    def means(self, most: int = 1000) -> pd.DataFrame:
        """The mean feature vector of up to `most` usable slides, indexed by `slide_id`."""
        chosen = self.usable.index[spread(len(self.usable), most)]
        return pd.DataFrame(np.stack([self.read(slide).mean(0) for slide in chosen]), chosen)

    def budget_notes(self) -> list[str]:
        """How much of the tissue `patches.budget` left out, if any."""
        if not (self.encoder and (budget := self.budget)):
            return []
        sizes = usable(self.grids.table)["patches"]
        share = sizes.clip(upper=budget).sum() / sizes.sum()
        sentence = (
            f"patches.budget is {budget:,}, so {share:.0%} of the tissue was embedded, evenly "
            f"spaced. On the largest slide, a lesion of under {2 * sizes.max() / budget:.0f} "
            "patches may be missed."
        )
        return [sentence] * bool(share < 1)


@step(needs=[image_encoder, grids], settings=["patches.budget"], writes=Features.files)
def features(encoder: StoredEncoder | None, grids: Grids, params: Params, store: Store) -> Features:
    """Encode each slide's patches, or check another tool's features."""
    return Features(encoder, grids, params.settings.patches.budget, store)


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


def _fail_mismatched_features(rows: Rows) -> None:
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


def _leave_out_outliers(store: Store, rows: Rows, reference: tuple[int, float] | None) -> None:
    """A slide with outlying patches is read from a copy without them, so no model meets one."""
    good = {slide: row for slide, row in rows.items() if not row.get("reason")}
    usual = usual_norm(row["norm"] for row in good.values())
    if reference and all(row["width"] == reference[0] for row in good.values()):
        usual = reference[1]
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
