"""How large an input may be. Each limit is far above real use; docs/data.md lists them."""

from recap_lib.core.errors import RecapError

FILE_BYTES = 2**30  # a table, report or mask, once unpacked; also an article's package
TABLE_ROWS = 500_000
CLASSES = 100  # or levels, of one label
REPORT_CHARACTERS = 500_000  # of one patient
PDF_PAGES = 200
READ_SIDE_PX = 2048  # of one read from a slide; larger regions are taken in blocks
PLAIN_PIXELS = 150_000_000  # of a JPEG, PNG or untiled TIFF, which is held in memory
PATCHES = 1_000_000  # of one slide
FEATURE_VALUES = 2**31  # in one slide's file
FEATURE_NORM = 10**12  # of one patch; float32 cannot square what is much larger


def check(
    amount: int, most: int, what: str, remedy: str, error: type[RecapError] = RecapError
) -> None:
    """`what` is a sentence's start, such as "a.csv has too many rows"."""
    if amount > most:
        raise error(f"{what}: the limit is {most:,}. {remedy}")
