"""Step 08: the cost of inference. It is measured on generated bags, so all cohorts share it."""

import pandas as pd

from recap_lib.devices import describe_hardware
from recap_lib.progress import track
from recap_lib.store import load_json, make_key, save_json
from recap_lib.study.workspace import Study, once

VERSION = 1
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
    settings, top_k = study.settings.efficiency, study.settings.recap.top_k
    key = make_key("efficiency", VERSION, settings, top_k, hardware := describe_hardware())
    if not (path := study.store.path("efficiency", key, ".json")).exists():
        from recap_lib.mil.profiling import profile

        sizes = [settings.patches // part for part in (16, 8, 4, 2, 1)]
        each = track(sizes, "Profiling bag sizes", len(sizes))
        save_json(path, {"rows": [row for n in each for row in profile(n, settings, top_k)]})
    table = pd.DataFrame(load_json(path)["rows"]).assign(hardware=hardware)
    study.write_table("efficiency.csv", table)
    return table


def efficiency_table(measured: pd.DataFrame) -> pd.DataFrame:
    """Table 6: the largest bag's rows, rounded and named."""
    rows = measured[measured["patches"] == measured["patches"].max()]
    places = {"head_gflops": 1, "gflops": 1, "peak_mb": 0, "ms": 0, "speed_up": 2}
    texts = {name: rows[name].map(f"{{:.{n}f}}".format) for name, n in places.items()}
    return rows.assign(**texts)[list(NAMES)].rename(columns=NAMES).reset_index(drop=True)
