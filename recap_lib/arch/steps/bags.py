"""Step 21: a look at the datasets, and new bags from `cohort.figures`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.arch.data.dataset import varied
from recap_lib.arch.data.figures import figure_files, find_figures
from recap_lib.arch.data.pictures import SHOWN_PX
from recap_lib.arch.data.review import CutFigure, cut_figures, read_cut
from recap_lib.arch.steps.datasets import Datasets, datasets, generated
from recap_lib.core.code import code_key
from recap_lib.core.errors import RecapError
from recap_lib.core.files import atomic_folder, resolve
from recap_lib.core.spreadsheet import to_csv
from recap_lib.core.step import source, step
from recap_lib.core.store import Store, is_stored, make_key
from recap_lib.params.captioning import CaptionParams
from recap_lib.report.section import Page, section
from recap_lib.report.writer import Kept

REVIEWED, SUGGESTED = "review/panels.csv", "review/suggested.csv"


@source(needs=[generated], settings=["cohort.figures"])
def figures(
    folder: Path | None, params: CaptionParams, store: Store
) -> tuple[tuple[list[Path], str], dict[str, Any]]:
    """Where the figures are, with a key of their files."""
    paths = [folder / "figures"] if folder else [*map(resolve, params.cohort.figures)]
    if absent := [path for path in paths if not path.exists()]:
        raise RecapError(f"cohort.figures: {absent[0]} does not exist. Correct the path.")
    files = [file for path in paths for file in figure_files(path)]
    key = make_key("figures", 1, [file.name for file in files], store.digest_many(files))
    return (paths, key), {"the figures": key}


@dataclass(frozen=True)
class PanelReview:
    panels: pd.DataFrame
    skipped: pd.DataFrame
    examples: list[CutFigure]
    stored: Path
    folder: Path  # the run's

    def files(self) -> dict[str, Kept]:
        """None is ever deleted, since the table that a person has edited names the images. That
        table is replaced only while it equals the last suggestions."""
        table = Kept("\ufeff" + to_csv(self.panels))  # Excel needs the BOM
        reviewed, suggested = self.folder / REVIEWED, self.folder / SUGGESTED
        is_edited = reviewed.exists() and not (
            suggested.exists() and suggested.read_bytes() == reviewed.read_bytes()
        )
        images = {f"review/{name}": Kept(self.stored / name) for name in self.panels["image"]}
        return images | dict.fromkeys([SUGGESTED] if is_edited else [REVIEWED, SUGGESTED], table)


@step(needs=[figures], settings=["panels"], writes=lambda review: review.files() if review else {})
def panel_review(
    figures: tuple[list[Path], str], params: CaptionParams, store: Store, folder: Path
) -> PanelReview | None:
    """Cut every figure into panels. None without `cohort.figures`."""
    (paths, files), settings = figures, params.settings.panels
    if not paths:
        return None
    key = make_key("panels", code_key(find_figures, cut_figures), files, settings)
    if not is_stored(stored := store.path("panels", key, "")):
        found = (figure for path in paths for figure in find_figures(path, settings.journals))
        with atomic_folder(stored) as temporary:
            cut_figures(found, settings.min_side_px, temporary)
    return PanelReview(*read_cut(stored), stored, folder)


@section("21_caption_bags", "Caption bags", needs=[datasets, panel_review], display=False)
def caption_bags(datasets: Datasets, review: PanelReview | None, page: Page) -> None:
    """The datasets, and the panels of new figures."""
    from recap_lib.arch import plots

    page.table(datasets.inventory(), "datasets", "What each dataset lists, and how it is split.")
    page.warn(datasets.warnings())
    if bags := varied(datasets.bags(), 3):
        rows = [(bag.captions[0], [p.rgb(SHOWN_PX) for p in bag.pictures]) for bag in bags]
        page.figure(plots.bags(rows), "bags", "Training bags of several sizes.")
    if len(statistics := datasets.bag_statistics()):
        caption = (
            "Captions and bags as each dataset lists them, whether or not their images are present."
        )
        page.figure(plots.caption_statistics(statistics), "fig4", caption)
    if review:
        panels = review.panels
        page.say(
            f"{panels['bag'].nunique()} figures gave {len(panels)} panels, of which "
            f"{(panels['keep'] == 'yes').sum()} look like histology. {SUGGESTED} lists them, and "
            f"so does {REVIEWED} unless you have edited it."
        )
        if review.examples:
            caption = "Panels suggested as histology (solid green), and the others (dashed blue)."
            page.figure(plots.cut_figures(review.examples), "panels", caption)
        page.table(review.skipped, "skipped", "Figures that gave no panel.")
