"""The sections of notebooks 21 to 25."""

from collections.abc import Callable
from typing import Any

from recap_lib.publishing.section import Section

SECTIONS: dict[str, tuple[str, Callable[[Any, Section], None]]] = {}
