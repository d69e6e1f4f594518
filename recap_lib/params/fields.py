"""A user's own fields of a report, and the columns that fields become."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, TypeAdapter, ValidationError, model_validator

from recap_lib.core.errors import RecapError
from recap_lib.params.base import Strict, Values, WordList, Words, as_list, as_values

PREFIX = "report."


def is_field(column: str) -> bool:
    return column.lower().startswith(PREFIX)


def _names_as_text(classes: Any) -> Any:
    if not isinstance(classes, dict):
        return {} if classes is None else classes
    return {as_values(name)[0]: as_list(phrases) for name, phrases in classes.items()}


def _distinct_phrases(classes: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    owners: dict[str, str] = {}
    for name, phrases in classes.items():
        for phrase in _phrases(phrases):
            if (owner := owners.setdefault(phrase.casefold(), name)) != name:
                raise ValueError(f"'{phrase}' is a phrase of {owner} and of {name}. Keep one")
    if len({name.casefold() for name in classes}) < len(classes):
        raise ValueError("two classes differ only in letter case. Join them")
    return classes


def _phrases(phrases: tuple[str, ...]) -> tuple[str, ...]:
    for phrase in phrases:
        if not re.search(r"[^\W_]", phrase):
            raise ValueError(f"'{phrase}' is no phrase. Give words that the reports use")
    return phrases


def _field_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z\d]*(_[a-z\d]+)*", name):
        raise ValueError("name a field with lower-case letters, digits and _, such as ki67")
    return name


Classes = Annotated[
    dict[Words, Values], BeforeValidator(_names_as_text), AfterValidator(_distinct_phrases)
]


class OwnField(Strict):
    present: Annotated[WordList, AfterValidator(_phrases)] = ()
    classes: Classes = {}
    number: Annotated[WordList, AfterValidator(_phrases)] = ()
    unit: Annotated[str, AfterValidator(lambda unit: unit.strip().lower())] = ""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.present, self.classes, self.number))) != 1:
            raise ValueError("give one of `present`, `classes` and `number`, with its phrases")
        if self.unit and not self.number:
            raise ValueError("only a `number` has a `unit`. Remove it")
        return self


OwnFields = Annotated[
    dict[Annotated[str, AfterValidator(_field_name)], OwnField],
    BeforeValidator(lambda given: given or {}),
]


def own_fields(given: Mapping[str, Any]) -> dict[str, OwnField]:
    try:
        return TypeAdapter(OwnFields).validate_python(given)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise RecapError(f"fields.{'.'.join(map(str, first['loc']))}: {cause}.") from None
