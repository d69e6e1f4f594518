import pytest

from recap_lib.cohort.measurements import read_numbers
from recap_lib.core.errors import RecapError


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["0", "0.015", "-2", "1e-3", ".5", "+4"], [0, 0.015, -2, 0.001, 0.5, 4]),
        (["0,015", "1,200", "\u22123,5", "1,5E-03"], [0.015, 1.2, -3.5, 0.0015]),
        (["12%", "0", "7,5 %"], [12, 0, 7.5]),
        (["1,200", "950.5"], [1200, 950.5]),
        (["1,200", "1,200,000"], [1200, 1200000]),
        (["1.200", "2.500,5"], [1200, 2500.5]),
        (["1 200", "12\u00a0000", "1'300", "40"], [1200, 12000, 1300, 40]),
        (["1.200", "12.345", "0"], [1.2, 12.345, 0]),
        (["0,5", "0.7"], [0.5, 0.7]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    assert [*read_numbers([*cells, ""], {}).values()] == numbers


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,200", "950"], "could be 1.2 or 1200"),
        (["1.200", "950"], "could be 1.2 or 1200"),
        (["1,200", "3,400"], "could be 1.2 or 1200"),
        (["1,200", "0.5", "0,7"], "could be 1.2 or 1200"),
        (["0.3", "12%"], "Write % on all"),
        *(([cell, "5"], "a bound or a range") for cell in ("<1", "\u2265 90%", "10-20", "50+")),
        *(([cell, "5"], "needs a number") for cell in ("high", "inf", "5 mm", "1.2.3", "1e999")),
    ],
)
def test_any_other_cell_stops_with_its_line(cells, cause):
    with pytest.raises(RecapError, match=f"t.csv, line 7: .*{cause}"):
        read_numbers(cells, {cells[0]: "t.csv, line 7"})
