"""A score in each subgroup of patients."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from recap_lib.plots.style import GREY, GUIDE, notice, panels, shorten
from recap_lib.plots.training import intervals
from recap_lib.tasks import metric_label


def subgroups(scores: pd.DataFrame) -> Figure:
    """From `steps.subgroup_scores`: a panel a model. The dashed line is its score on everybody.

    The subgroups that are too small to score share one row for each variable.
    """
    if scores["value"].isna().all():
        return notice("No subgroup has enough patients to be scored.")
    groups = scores.drop_duplicates(["by", "group"]).set_index(["by", "group"])
    scored = scores.groupby(["by", "group"], sort=False)["value"].count() > 0
    keys, names, remarks = [], [], {}
    for by, rows in groups.groupby("by", sort=False):
        if by != "all":
            keys.append((by, None))
            names.append(shorten(str(by)).upper())
        for key, row in rows[scored[rows.index]].iterrows():
            events = "" if pd.isna(row["events"]) else f", {row['events']}"
            keys.append(key)
            names.append(f"{shorten(key[1], 34)} ({row['patients']}{events})")
        if len(small := rows[~scored[rows.index]]):
            name = shorten(small.index[0][1], 34) if len(small) == 1 else f"{len(small)} groups"
            remarks[len(keys)] = "too small to score"
            keys.append((by, None))
            names.append(f"{name} ({small['patients'].sum()})")
    models = scores.groupby("model", sort=False)
    figure, all_axes = panels(len(models), 2.6, 1 + 0.2 * len(keys))
    figure.set_figwidth(figure.get_figwidth() + 2.4)
    least, most = scores[["value", "low"]].min(axis=None), scores[["value", "high"]].max(axis=None)
    margin = 0.05 * (most - least) or 0.05
    for axes, (model, rows) in zip(all_axes, models, strict=True):
        by_group = {(r.by, r.group): (r.value, r.low, r.high) for r in rows.itertuples()}
        values = [by_group.get(key, [np.nan] * 3) for key in keys]
        drawn = pd.DataFrame(values, columns=["value", "low", "high"]).assign(model=model)
        intervals(axes, drawn, names)
        for overall in rows["value"][rows["by"] == "all"].dropna():
            axes.axvline(overall, **GUIDE)
        for place, remark in remarks.items():
            across = axes.get_yaxis_transform()
            axes.text(0.02, place, remark, transform=across, va="center", fontsize=7, color=GREY)
        axes.set(title=model, xlim=(least - margin, most + margin))
        axes.set_xlabel(metric_label(rows["metric"].iloc[0]))
        first = axes.get_subplotspec().is_first_col()  # type: ignore[union-attr]
        axes.tick_params(axis="y", length=0, labelsize=8, labelleft=first)
        if first:
            axes.set_ylabel(
                "Patients" + ", events" * bool(groups["events"].count()) + " in brackets"
            )
    return figure
