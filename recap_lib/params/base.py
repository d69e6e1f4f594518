"""What the params of both papers are made of."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator


def as_list(value: Any) -> Any:
    """Accept `a` and `a,b` for a list."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return () if value is None else value


def as_values(value: Any) -> Any:
    """One value or a list. Plain YAML may have read them as numbers."""
    values = value if isinstance(value, list | tuple) else [value]
    return [str(item) if type(item) in (int, float) else item for item in values]


Words = Annotated[str, Field(min_length=1)]
WordList = Annotated[tuple[Words, ...], BeforeValidator(as_list)]
Values = Annotated[tuple[Words, ...], BeforeValidator(as_values), Field(min_length=1)]


class Strict(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        str_strip_whitespace=True,
        validate_default=True,  # or a default of 0 and a given 0.0 would make different keys
    )

    # Each field that format version 1 lacked, with the value that does what was done without it.
    # At that value it stays out of keys, so a new field costs no stored result.
    ADDED: ClassVar[dict[str, Any]] = {}

    @classmethod
    def stored(cls, fields: Mapping[str, Any]) -> Self:
        """From a stored file, which may be older than some of the fields."""
        return cls(**{**cls.ADDED, **fields})

    @model_validator(mode="before")
    @classmethod
    def _empty_section(cls, value: Any) -> Any:
        return {} if value is None else value


class Named(Strict):
    """What names a run, and its place in figures/."""

    name: Words
    collection: Words | None = None
    title: Words | None = None

    @field_validator("name", "collection")
    @classmethod
    def _folder_name(cls, name: str | None) -> str | None:
        if name is None:
            return None
        name = unicodedata.normalize("NFC", name)
        if not re.fullmatch(r"[^\W_][\w .+()-]*", name):
            raise ValueError(
                "it names a folder, so start it with a letter or digit and go on with "
                "letters, digits, spaces or . _ + - ( )"
            )
        return name


class Compute(Strict):
    workers: int = Field(default=1, ge=1)
    scheduler: str | None = None
    wait_minutes: float | None = Field(default=60, gt=0)  # for a scheduler that has no workers

    ADDED = {"wait_minutes": 60}

    @field_validator("scheduler")
    @classmethod
    def _address(cls, address: str | None) -> str | None:
        if address and not re.fullmatch(r"(\w+://)?[^\s/]+:\d{1,5}", address):
            raise ValueError("give a Dask scheduler's address, such as tcp://node1:8786, or null")
        return address or None


class Shared(Strict):
    output: Words = "runs"
    seed: int = Field(default=0, ge=0, lt=2**31)
    compute: Compute = Compute()
