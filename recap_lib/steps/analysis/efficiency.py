"""Step 08: the cost of inference. It is measured on generated bags, so all cohorts share it."""

from typing import Any

import pandas as pd

from recap_lib.core.code import code_key
from recap_lib.core.devices import describe_hardware
from recap_lib.core.progress import track
from recap_lib.core.step import step
from recap_lib.core.store import Store
from recap_lib.params import Params
from recap_lib.report.section import Page, section

NAMES = {
    "head": "Head",
    "method": "Method",
    "head_gflops": "GFLOP, head alone",
    "gflops": "GFLOP, with selection",
    "peak_mb": "Peak memory (MB)",
    "ms": "Time (ms)",
    "speed_up": "Speed-up",
}


@step(settings=["efficiency", "recap.top_k"])
def profiles(params: Params, store: Store) -> pd.DataFrame:
    """A row per bag size, head and method.

    Times belong to a machine, so this is the one result whose key holds the hardware.
    """
    from recap_lib.mil.profiling import profile

    settings, top_k = params.settings.efficiency, params.settings.recap.top_k
    sizes, hardware = [settings.patches // part for part in (16, 8, 4, 2, 1)], describe_hardware()

    def measure() -> list[dict[str, Any]]:
        tracked = track(sizes, "Profiling bag sizes", len(sizes))
        return [row for size in tracked for row in profile(size, settings, top_k)]

    rows = store.cached("efficiency", code_key(profile), (settings, top_k, hardware), measure)
    return pd.DataFrame(rows).assign(hardware=hardware)


def efficiency_table(measured: pd.DataFrame) -> pd.DataFrame:
    """Table 6: the largest bag's rows, rounded and named."""
    rows = measured[measured["patches"] == measured["patches"].max()]
    places = {"head_gflops": 1, "gflops": 1, "peak_mb": 0, "ms": 0, "speed_up": 2}
    texts = {name: rows[name].map(f"{{:.{n}f}}".format) for name, n in places.items()}
    return rows.assign(**texts)[list(NAMES)].rename(columns=NAMES).reset_index(drop=True)


@section("08_efficiency", "Efficiency", needs=[profiles], applies=lambda study: False)
def efficiency(measured: pd.DataFrame, page: Page) -> None:
    """What selection saves."""
    from recap_lib import plots

    page.provisional()  # on other hardware it measures again
    page.file("efficiency.csv", measured)
    page.say(f"Measured on {measured['hardware'][0]}.")
    caption = f"The cost of a slide of {measured['patches'].max():,} patches."
    page.table(efficiency_table(measured), "table6", caption)
    page.figure(
        plots.efficiency(measured), "curves", "The cost of inference against the bag's size."
    )
