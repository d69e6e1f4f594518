"""Labels that are numbers, as people and spreadsheets write them."""

import re
from collections.abc import Iterable, Mapping

from recap_lib.core.errors import RecapError

BOUND = r"(?i)[<>\u2264\u2265~].*\d.*|\d[\d.,]* ?%? ?(\+|([-\u2013]|to) ?\d.*)"


def number(cell: str, decimal: str) -> float | None:
    """With `decimal`, a point or a comma, as the decimal mark; None if it is then no number."""
    text = re.sub(r"^[\u2212\u2013]", "-", cell.removesuffix("%").strip())
    grouping = "," if decimal == "." else "."
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{grouping}\s'\u2019]\d{{3}})+"
    parts = re.fullmatch(rf"([+-]?)({whole})(?:[{decimal}](\d*))?([eE][+-]?\d\d?)?", text)
    if not parts or not (parts[2] or parts[3]):
        return None
    sign, digits, fraction, exponent = parts.groups("")
    digits = re.sub(r"\D", "", digits)
    return float(f"{sign}0{digits}.{fraction}{exponent}") + 0.0  # -0 is 0


def read_numbers(cells: Iterable[str], lines: Mapping[str, str]) -> dict[str, float]:
    """Each cell's number. `lines` says where a cell stands, for the message if it has none.

    The other cells decide whether 1,200 is a fraction. 12% is 12.
    """

    def refuse(cell: str, cause: str) -> RecapError:
        return RecapError(f"{lines.get(cell, 'The table')}: the label is {cell!r}, {cause}")

    readings = {cell: (number(cell, "."), number(cell, ",")) for cell in cells if cell}
    for cell in (cell for cell, both in readings.items() if both == (None, None)):
        if re.fullmatch(BOUND, cell):
            raise refuse(
                cell, "a bound or a range. Give one number in its place, or leave it empty."
            )
        raise refuse(
            cell,
            "and regression needs a number, without a unit. Correct it or leave it empty. If the "
            "numbers are in another column, name it in cohort.columns, as in {label: score}.",
        )
    if per_cent := next((cell for cell in readings if cell.endswith("%")), None):
        for cell in (cell for cell, both in readings.items() if any(both) and cell[-1] != "%"):
            raise refuse(cell, f"beside others such as {per_cent!r}. Write % on all, or on none.")

    has_points = any(by_comma is None for _, by_comma in readings.values())
    has_commas = any(by_point is None for by_point, _ in readings.values())
    if not (has_points or has_commas):  # three decimals in every cell are no thousands
        has_points = all("." in cell or not any(both) for cell, both in readings.items())
    numbers = {}
    for cell, both in readings.items():
        possible = [value for value in dict.fromkeys(both) if value is not None]
        if len(possible) > 1 and has_points == has_commas:
            raise refuse(
                cell,
                f"which could be {min(possible, key=abs):g} or {max(possible, key=abs):g}. Write "
                "thousands without a separator, and a fraction with more or fewer than three "
                "decimals.",
            )
        numbers[cell] = possible[-1 if has_commas else 0]
    return numbers
