"""The cost of inference. It is measured on generated bags, so all cohorts share it."""

from typing import Any

import pandas as pd

from recap_lib.core.devices import describe_hardware
from recap_lib.core.progress import track
from recap_lib.study.fingerprint import fingerprint
from recap_lib.study.workspace import Study, once

NAMES = {
    "head": "Head",
    "method": "Method",
    "head_gflops": "GFLOP, head alone",
    "gflops": "GFLOP, with selection",
    "peak_mb": "Peak memory (MB)",
    "ms": "Time (ms)",
    "speed_up": "Speed-up",
}


@once
def measure_efficiency(study: Study) -> pd.DataFrame:
    """A row per bag size, head and method, written to efficiency.csv.

    Times belong to a machine, so this is the one result whose key holds the hardware.
    """
    from recap_lib.mil.profiling import profile

    settings, top_k = study.settings.efficiency, study.settings.recap.top_k
    sizes, hardware = [settings.patches // part for part in (16, 8, 4, 2, 1)], describe_hardware()

    def measure() -> dict[str, Any]:
        tracked = track(sizes, "Profiling bag sizes", len(sizes))
        return {"rows": [row for size in tracked for row in profile(size, settings, top_k)]}

    measured = study.cached(
        "efficiency", fingerprint(profile), (settings, top_k, hardware), measure
    )
    table = pd.DataFrame(measured["rows"]).assign(hardware=hardware)
    study.write_table("efficiency.csv", table)
    return table


def efficiency_table(measured: pd.DataFrame) -> pd.DataFrame:
    """Table 6: the largest bag's rows, rounded and named."""
    rows = measured[measured["patches"] == measured["patches"].max()]
    places = {"head_gflops": 1, "gflops": 1, "peak_mb": 0, "ms": 0, "speed_up": 2}
    texts = {name: rows[name].map(f"{{:.{n}f}}".format) for name, n in places.items()}
    return rows.assign(**texts)[list(NAMES)].rename(columns=NAMES).reset_index(drop=True)
