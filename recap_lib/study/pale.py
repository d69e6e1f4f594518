"""What to tell the user of the fat and pale stroma that the masks leave out."""

import pandas as pd

from recap_lib.core.errors import format_list

NOTED_SHARE = 0.05  # of a slide's likely tissue; below it, much is only the gaps between fragments
REMEDY = "Set tissue.keep_pale to true to keep it."


def pale_note(tissue_mm2: float, pale_mm2: float) -> str:
    if not pale_mm2 or (share := pale_mm2 / (tissue_mm2 + pale_mm2)) < NOTED_SHARE:
        return ""
    return (
        f"{pale_mm2:.2f} mm², {share:.0%} of its likely tissue, was left out as too pale: fat or "
        f"loose stroma, outlined in light blue in masks/. {REMEDY} "
    )


def pale_warnings(log: pd.DataFrame) -> list[str]:
    """For the log of `segment_slides`."""
    slides = log.dropna(subset="tissue_mm2").set_index("slide_id")
    pale, likely = slides["pale_mm2"], slides["pale_mm2"] + slides["tissue_mm2"]
    shares = (pale / likely).sort_values(ascending=False, kind="stable")
    warnings = []
    if len(noted := shares[shares >= NOTED_SHARE]):
        worst = format_list((f"{slide} ({share:.0%})" for slide, share in noted.items()), 3)
        warnings.append(
            f"{len(noted)} of {pale.count()} slides lose {NOTED_SHARE:.0%} or more of their likely "
            f"tissue as too pale, such as fat: {worst}. The cohort loses {pale.sum():,.1f} mm², "
            f"{pale.sum() / likely.sum():.0%}. {REMEDY}"
        )
    if unmeasured := pale.isna().sum():
        warnings.append(
            f"{unmeasured} of {len(pale)} masks were stored without a measure of the fat and pale "
            "stroma that they leave out. To get it, delete _store/tissue in the output folder and "
            "run again; the features stay."
        )
    return warnings
