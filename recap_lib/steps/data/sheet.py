"""A sheet in the run's folder, in which a person checks what was read from each report."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.cohort.corrections import NO_CLASS, Row, one_verdict_each, read_sheet
from recap_lib.core.errors import format_list, with_names
from recap_lib.core.spreadsheet import to_csv
from recap_lib.core.store import load_json, make_key
from recap_lib.report.writer import Kept
from recap_lib.stats.resampling import Estimate, wilson

COMPARED = ("read", "given", "status")  # with what was written, to see what was typed over


class Sheet:
    """`name`.csv, and a workbook that was saved from it."""

    folder: Path
    name: str
    matter: bool  # whether the study uses its values

    @property
    def _readings(self) -> pd.DataFrame:
        """By `case_id`: `read`, perhaps the table's `given`, `status` and `evidence`."""
        raise NotImplementedError

    @property
    def _levels(self) -> Sequence[str] | None:
        """What may be checked; None for any number."""
        raise NotImplementedError

    @property
    def _paths(self) -> list[Path]:
        return [self.folder / f"{self.name}.{suffix}" for suffix in ("csv", "xlsx")]

    @property
    def in_use(self) -> bool:
        return any(path.exists() for path in self._paths)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per patient of the whole table. `sample` numbers the read ones in a random order.
        `label` is the one that is used: what was checked, or else the table's, or the report's."""
        table = self._readings
        verdicts = pd.concat([sheet[["checked"]] for sheet in self._sheets]).reset_index()
        verdicts = one_verdict_each(verdicts, " and ".join(map(str, self._paths)))
        checked = verdicts["checked"].reindex(table.index, fill_value="")
        lots = table.index[table["read"] != ""].to_series().map(lambda c: make_key("lot", 1, c))
        label = checked.mask(checked == "", self._unchecked)
        if NO_CLASS not in (self._levels or ()):
            label = label.replace(NO_CLASS, "")
        return table.assign(sample=lots.rank().astype("Int64"), checked=checked, label=label)

    @property
    def _unchecked(self) -> pd.Series:
        table = self._readings
        return table["given" if "given" in table and table["given"].any() else "read"]

    @cached_property
    def _sheets(self) -> list[pd.DataFrame]:
        """As a person has left them."""
        given = self._readings.index, self._levels, self._saved("written")
        nothing = pd.DataFrame({"checked": []}, pd.Index([], name="case_id"), dtype=object)
        return [read_sheet(path, *given) if path.exists() else nothing for path in self._paths]

    def _record(self, kind: str) -> str:
        """Of every row that was `written`, or every label that a run has used as `corrected`."""
        return f"sections/{self.name}/{kind}.json"

    def _saved(self, kind: str) -> dict[str, Any]:
        return load_json(path) if (path := self.folder / self._record(kind)).exists() else {}

    @cached_property
    def corrections(self) -> dict[str, str]:
        """By `case_id`, the checked labels that differ from the table's, or else the report's."""
        if not (self.in_use and self.matter):
            return {}
        return self.table["checked"][self.table["label"] != self._unchecked].to_dict()

    @cached_property
    def lost_corrections(self) -> dict[str, str]:
        """Those that an earlier run used, and that are no longer in the sheet."""
        checked = self.table["checked"] if self.in_use else {}
        used = self._saved("corrected").get("used", {})
        return {case: label for case, label in used.items() if not checked.get(case)}

    def files(self, *, rewrite: bool = True) -> dict[str, Kept]:
        """The sheet brought up to date. What a person has put there stays: verdicts, further
        columns, and the checked rows of patients who have left the table."""
        files = {}
        if self.corrections:
            used = self._saved("corrected").get("used", {}) | self.corrections
            files[self._record("corrected")] = Kept({"used": used})
        if rewrite:
            table = self.table.drop(columns=["checked", "label"])
            written: dict[str, list[Row]] = self._saved("written")
            for case, row in table.filter(COMPARED).to_dict("index").items():
                written[case] = [*(older for older in written.get(case, []) if older != row), row]
            theirs = self._sheets[0].drop(columns=table.columns, errors="ignore")
            cases = table.index.union(theirs.index[theirs.ne("").any(axis=1)])
            rows = table.reindex(cases).join(theirs).sort_values("sample", kind="stable")
            sheet = to_csv(rows.astype(object).fillna("").reset_index())
            files |= {self._record("written"): Kept(written), f"{self.name}.csv": Kept(sheet)}
        return files

    def accuracy(self) -> tuple[int, Estimate | None]:
        """The size of the checked random sample, and the share of it that was read rightly, with
        Wilson's 95% interval. The sample ends at the first row of its order that is unchecked: a
        person who picks rows picks doubtful ones."""
        table = self.table.dropna(subset="sample").sort_values("sample")
        if (sample := table[(table["checked"] != "").cummin()]).empty:
            return 0, None
        return len(sample), wilson(int((sample["checked"] == sample["read"]).sum()), len(sample))

    def correction_notes(self, cases: Collection[str]) -> list[str]:
        """Which of these patients' labels were corrected, and which corrections have gone."""
        now, gone = (
            [f"{case} ({label})" for case, label in labels.items() if case in cases]
            for labels in (self.corrections, self.lost_corrections)
        )
        file = f"{self.name}.csv"
        sentences = [f"{len(now)} labels are used as corrected in {file}: {format_list(now)}."]
        sentences.append(
            f"{len(gone)} corrections that an earlier run used are no longer in {file}, and are "
            f"not used now: {format_list(gone)}. Write each patient's right label into `checked` "
            "again."
        )
        return [sentence for sentence, some in zip(sentences, (now, gone), strict=True) if some]

    def warnings(self) -> list[str]:
        checked = pd.concat([sheet["checked"] for sheet in self._sheets])
        strays = checked.index[checked != ""].difference(self.table.index)
        sentence = f"Some patients who are checked in {self.name}.csv are not in the table."
        return [with_names(sentence, strays)] * bool(len(strays))
