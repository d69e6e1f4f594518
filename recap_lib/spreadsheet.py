"""CSV that is safe to open in a spreadsheet."""

import re

import pandas as pd


def to_csv(table: pd.DataFrame) -> str:
    """For a spreadsheet, which would run text that starts like a formula."""

    def defuse(value: object) -> object:
        formula = isinstance(value, str) and re.match(
            r"[=@]|[+-](?![\d.]+(?: \([-+\d. to]+\))?$)", value
        )
        return f"'{value}" if formula else value

    return table.map(defuse).rename(columns=defuse).to_csv(index=False, lineterminator="\n")
