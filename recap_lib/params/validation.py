"""Which rows a study takes, what their values become, and the operating threshold."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from recap_lib.params.base import Strict, Values, Words, as_values

Selection = Values | dict[Literal["not"], Values]


def as_selections(select: Any) -> Any:
    """One message for a wrong selection, where pydantic would give one for each form."""
    for column, wanted in select.items() if isinstance(select, Mapping) else ():
        excludes = isinstance(wanted, Mapping) and [*wanted] == ["not"]
        values = as_values(wanted["not"] if excludes else wanted)
        if not (values and all(isinstance(value, str) and value.strip() for value in values)):
            raise ValueError(
                f"{column} cannot be {wanted!r}. Give the values to keep, as [A, B], or those to "
                "leave out, as {not: [A, B]}. Put yes, no, true and false in quotes"
            )
    return select


def as_changes(changes: Any) -> dict[str, str]:
    """One column's old and new values as text. Plain YAML may have read numbers or booleans."""
    if not isinstance(changes, Mapping) or not all(
        isinstance(new, str | int | float | None) and old not in (None, "")
        for old, new in changes.items()
    ):
        raise ValueError("give each old value with its new one, as in {G1: low, G2: low, GX: null}")
    texts = {str(old): "" if new is None else str(new) for old, new in changes.items()}
    first: dict[str, str] = {}
    for old, new in texts.items():
        if first.setdefault(old.casefold(), new) != new:
            raise ValueError(f"'{old}' is given twice, since letter case is ignored. Keep one")
    return texts


class Threshold(Strict):
    """Where a class's probability is cut. With no aim, sensitivity plus specificity is highest."""

    positive: Words | None = None
    sensitivity: float | None = Field(default=None, gt=0, le=1)
    specificity: float | None = Field(default=None, gt=0, le=1)

    @field_validator("positive", mode="before")
    @classmethod
    def _as_text(cls, name: Any) -> Any:
        return str(name) if type(name) in (int, float) else name

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if self.sensitivity and self.specificity:
            raise ValueError("give `sensitivity` or `specificity`: either one decides the other")
        return self
