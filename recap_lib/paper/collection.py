"""One folder of figures/: the tables and figures of the runs that share a data source."""

import shutil
from collections import ChainMap
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from recap_lib.core.files import atomic, resolve, write_text
from recap_lib.core.spreadsheet import as_written, to_csv
from recap_lib.core.titles import displayed_as
from recap_lib.names import TASKS
from recap_lib.paper import joined
from recap_lib.paper.runs import RunFolder, finished_runs
from recap_lib.report import tables
from recap_lib.report.display import show, show_image
from recap_lib.report.section import pictures
from recap_lib.stats.survival import risk_curves

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVES_FOR = ("abmil", "recap", "recap_plus")
COPIED_STEPS = {"06_audit", "10_heatmaps", "13_labels_from_reports", "14_review"}
COPIES = {
    "coverage": "label_coverage",
    "heatmap": "fig3",
    "extremes": "fig5",
    "words": "words",
    "word": "word_map",
    "steering": "steering",
    "scores": "heatmap_scores",
}

ARCH_COPIES = ("fig", "table1", "bridge", "curves")


class Collection:
    """Each method saves something in the folder, shows it, and lists it in the folder's README."""

    def __init__(self, name: str, runs: list[RunFolder]) -> None:
        self.name, self.folder = name, resolve("figures") / name
        self.runs = [run for run in runs if not run.captioning]
        self.caption_runs = [run for run in runs if run.captioning]
        self._entries: dict[str, str] = {}
        chosen = (run.params["settings"].get("display", {}).get("names", {}) for run in self.runs)
        self.display = dict(ChainMap(*chosen))  # the first run's, where two name one thing

    def found(self, table: str, *, survival: bool | None = None) -> dict[str, pd.DataFrame]:
        """That CSV file of each run that has it, by title; optionally for one task only."""
        return joined.tables_of([r for r in self.runs if survival in (None, r.survival)], table)

    def tables(self) -> list[joined.Table]:
        with displayed_as(self.display):
            return [*self._tables()]

    def _tables(self) -> Iterator[joined.Table]:
        yield from joined.score_tables(self.runs)
        for run in self.runs:  # all cohorts share the one measurement
            if (measured := run.table("efficiency")) is not None:
                yield joined.efficiency(run, measured)
                break
        if trained := self.found("metrics", survival=True):
            yield joined.survival([run for run in self.runs if run.title in trained])
        if audits := self.found("audit"):
            yield joined.audit(self.runs, audits)

    def curves(self) -> dict[str, pd.DataFrame]:
        """Kaplan-Meier curves by panel title: a row of cohorts for each of the main models."""
        predictions = self.found("predictions", survival=True)
        curves = {title: risk_curves(rows) for title, rows in predictions.items()}
        models = list(dict.fromkeys(model for rows in curves.values() for model in rows["model"]))
        return {
            f"{title}: {joined.title_of(model)}": rows[rows["model"] == model]
            for model in [model for model in models if model in CURVES_FOR] or models
            for title, rows in curves.items()
            if model in {*rows["model"]}
        }

    def table(self, table: joined.Table) -> None:
        """As CSV, and with its caption as Markdown and LaTeX."""
        caption = tables.escape_markdown(table.caption)
        texts = {
            "csv": to_csv(table.cells),
            "md": f"{caption}\n\n{tables.to_markdown(table.cells)}",
            "tex": tables.to_latex(table.cells, table.caption),
        }
        for suffix, text in texts.items():
            write_text(self.folder / f"{table.name}.{suffix}", text)
        self._entries[f"{table.name}.md"] = caption
        show(table.cells.head(60), f"{self.name}/{table.name}: {table.caption}")

    def figure(self, figure: "Figure", name: str, file: str, sentence: str) -> None:
        """As PNG and PDF. The caption adds which features and text are behind each run's `file`."""
        of_patients = file != "efficiency.csv"
        synthetic = of_patients and any(run.params["synthetic"] for run in self.runs)
        for suffix, picture in pictures(figure, synthetic):
            with atomic(self.folder / f"{name}.{suffix}") as temporary:
                temporary.write_bytes(picture)
        caption = joined.caption(self.runs, file, sentence) if of_patients else sentence
        self._list(name, caption, round(figure.get_figwidth() * 100))

    def joined_figures(self) -> None:
        """Those with a panel for each cohort: ablations, cost, Fig. 4 and survival curves."""
        from recap_lib import plots

        if ablations := self.found("ablations"):
            caption = (
                "Each row minus the unchanged model, with paired 95% intervals; a colour per model."
            )
            self.figure(plots.ablations(ablations), "ablations", "ablations.csv", caption)
        for measured in list(self.found("efficiency").values())[:1]:
            caption = f"The cost of inference on generated bags, on {measured['hardware'][0]}."
            self.figure(plots.efficiency(measured), "table6_curves", "efficiency.csv", caption)
        for task in TASKS:
            runs = [run for run in self.runs if run.params["cohort"]["task"] == task]
            if points := joined.tables_of(runs, "umap"):
                caption = (
                    "One fold's held-out patients. Separation is the silhouette before projection."
                )
                self.figure(plots.projection(points), f"fig4_{task}", "umap.csv", caption)
        if curves := self.curves():
            figure = plots.kaplan_meier(curves, len(self.found("predictions", survival=True)))
            caption = (
                "Kaplan-Meier curves by out-of-fold risk, with 95% bands and uncorrected p-values."
                " Intervals treat patients as independent."
            )
            self.figure(figure, "survival_curves", "predictions.csv", caption)

    def copy_figures(self) -> None:
        """Those that belong to one run: its audit, heatmaps, read labels and review."""
        for run in self.runs:
            prefix = f"{run.folder.name}_" if len(self.runs) > 1 else ""
            for step in sorted(run.sections.keys() & COPIED_STEPS):
                for item in run.sections[step].items:
                    if "image" in item and (source := run.folder / item["image"]).exists():
                        kind, _, number = source.stem.removeprefix(f"{step}_").partition("_")
                        name = f"{prefix}{COPIES.get(kind, kind)}_{number}".rstrip("_")
                        self._copy(source, name)
                        caption = joined.caption(
                            [run], item["image"], f"{run.title}." if prefix else "", item["caption"]
                        )
                        self._list(name, caption, int(item["width"]))

    def copy_arch(self) -> None:
        """ARCH's tables and figures, each of which comes from one run."""
        for run in self.caption_runs:
            prefix = f"{run.folder.name}_" if len(self.runs + self.caption_runs) > 1 else ""
            for step, section in run.sections.items():
                cohort = section.run["cohort"]
                credit = "Synthetic data." if cohort["synthetic"] else cohort["credit"] or ""
                for item in section.items:
                    source = run.folder / item.get("image", f"{item.get('table')}.csv")
                    name = source.stem.removeprefix(f"{step}_")
                    if name.startswith(ARCH_COPIES) and source.exists():
                        caption = f"{item['caption']} {credit}".strip()
                        if "image" in item:
                            self._copy(source, prefix + name)
                            self._list(prefix + name, caption, int(item["width"]))
                        else:
                            cells = pd.read_csv(source, dtype=str, keep_default_na=False)
                            cells = cells.map(as_written)
                            for column in item.get("floats", ()):
                                cells[column] = [float(cell or "nan") for cell in cells[column]]
                            self.table(joined.Table(prefix + name, cells, caption))

    def write_all(self) -> None:
        for table in self.tables():
            self.table(table)
        with displayed_as(self.display):
            self.joined_figures()
        self.copy_figures()
        self.copy_arch()
        self.finish()

    def finish(self) -> None:
        """Write the folder's README, which holds every caption."""
        lines = [f"# {tables.escape_markdown(self.name)}", "", "Made by `recap figures`.", ""]
        lines += ["| File | Caption |", "| --- | --- |"]
        lines += [
            f"| [{tables.escape_markdown(n)}](<{n}>) | {caption} |"
            for n, caption in self._entries.items()
        ]
        write_text(self.folder / "README.md", "\n".join(lines) + "\n")
        print(f"{self.folder}: {len(self._entries)} tables and figures.")

    def _copy(self, picture: Path, name: str) -> None:
        for source in filter(Path.exists, (picture, picture.with_suffix(".pdf"))):
            with atomic(self.folder / f"{name}{source.suffix}") as temporary:
                shutil.copyfile(source, temporary)

    def _list(self, name: str, caption: str, width: int) -> None:
        self._entries[f"{name}.png"] = tables.escape_markdown(caption)
        show_image(self.folder / f"{name}.png", width, caption)


def collections_in(output: str | Path) -> list[Collection]:
    """Of the finished runs in that folder."""
    return [Collection(name, runs) for name, runs in finished_runs(resolve(output)).items()]
