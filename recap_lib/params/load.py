"""From a YAML file, a notebook's parameters or `--set` to validated `Params`."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from recap_lib.core.errors import RecapError, suggest
from recap_lib.core.files import read_text, resolve
from recap_lib.params.captioning import CaptionParams
from recap_lib.params.model import Params

Given = str | Path | Mapping[str, Any]

# docs/data.md lists these limits. An alias counts in full wherever it is used.
MAX_DEPTH = 20  # of lists and mappings inside one another
MAX_VALUES = 100_000
CHARACTERS_PER_VALUE = 100  # a long text counts as several values
MAX_PROBLEMS_SHOWN = 20


def load_params(cohort: Given, settings: Mapping[str, Any] | None = None) -> Params:
    """Validate a slide cohort's mapping, or its params file with `settings` laid over its own."""
    if isinstance(params := load_either(cohort, settings), CaptionParams):
        raise RecapError(
            f"'{params.cohort.name}' has the task captioning, which is for notebooks 21 to 25. "
            "Give a cohort of slides here, such as params/demo.yaml."
        )
    return params


def load_caption_params(cohort: Given, settings: Mapping[str, Any] | None = None) -> CaptionParams:
    """The same for the ARCH track."""
    if isinstance(params := load_either(cohort, settings), Params):
        raise RecapError(
            f"'{params.cohort.name}' is a cohort of slides, and notebooks 21 to 25 need the task "
            "captioning. Give a params file such as params/arch_demo.yaml."
        )
    return params


def load_either(cohort: Given, settings: Mapping[str, Any] | None = None) -> Params | CaptionParams:
    """`cohort.task` says which kind it is."""
    _check_size({"cohort": cohort, "settings": settings}, "The parameters")
    if not isinstance(settings, Mapping | None):
        raise RecapError(
            f"`settings` must be a mapping, not {settings!r}. Give papermill -f or -y."
        )
    if isinstance(cohort, str | Path):
        source, data = str(cohort), _parse(read_text(resolve(cohort)), str(cohort))
        if not isinstance(data, dict):
            raise RecapError(f"{source} is not a params file: it needs a top-level `cohort:` key.")
    else:
        source, data = "The parameters", {"cohort": cohort}
    settings = _nested(settings or {})
    if isinstance(data.get("settings"), Mapping):
        data["settings"] = _nested(data["settings"])
    if "cohort" in settings:  # as from --set cohort.horizons_years=1,3
        data = _merge(data, {"cohort": settings.pop("cohort")})
    data = _merge(data, {"settings": settings}) if settings else data
    given = data.get("cohort")
    captioning = isinstance(given, Mapping) and (
        str(given.get("task")).strip() == "captioning"
        or "captions" in given
        or ("classes" in given and not given.keys() & {"table", "reports", "slides", "features"})
    )
    try:
        if captioning:
            return CaptionParams.model_validate(data)
        params = Params.model_validate(data)
        whole = source
        extra, by_slide = params.settings.ablations.extra, params.settings.tissue_by_slide
        base = params.settings.model_dump(exclude={"ablations", "tissue_by_slide"})
        variants = {f"the ablation '{name}'": changes for name, changes in extra.items()}
        variants |= {f"tissue_by_slide.{k}": {"tissue": v} for k, v in by_slide.items()}
        for name, changes in variants.items():
            source = f"{whole}: {name}"
            Params.model_validate(
                {"cohort": params.cohort, "settings": _merge(base, _nested(changes))}
            )
        return params
    except ValidationError as error:
        model = CaptionParams if captioning else Params
        lines = [_explain(problem, model) for problem in error.errors()[:MAX_PROBLEMS_SHOWN]]
        if more := error.error_count() - len(lines):
            lines.append(f"And {more:,} more.")
        raise RecapError("\n  ".join([f"{source} cannot be used:", *lines])) from None


def with_settings(params: Any, settings: Mapping[str, Any]) -> Any:
    """`params` with a few settings changed."""
    changed = _merge(params.settings.model_dump(), _nested(settings))
    return load_either(params.cohort.model_dump(), changed)


def _nested(settings: Mapping[Any, Any]) -> dict[str, Any]:
    """`{"train.steps": 40}` is `{"train": {"steps": 40}}`."""
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        for part in reversed(str(key).strip().removeprefix("settings.").split(".", MAX_DEPTH)):
            value = {part: value}
        nested = _merge(nested, value)
    return nested


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`["train.steps=10"]` becomes `{"train": {"steps": "10"}}`."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (key and equals):
            raise RecapError(f"--set {assignment}: write KEY=VALUE, such as train.steps=400.")
        value = _nested({key: _parse(text, f"--set {key}")})
        _check_size({"settings": value}, f"--set {key[:80]}")
        settings = _merge(settings, value)
    return settings


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic to type: YAML would read `007` as 7, `no` as False."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str):
                if key.value in seen:
                    problem = f"'{key.value}' is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_TextLoader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def _parse(text: str, source: str) -> Any:
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    try:
        # Before any value is built, since YAML's merge key `<<` copies what an alias holds.
        _check_size(root := yaml.compose(text, _TextLoader), source)
        return _TextLoader("").construct_document(root) if root else None
    except RecursionError:  # in PyYAML's parser, hundreds of levels past the limit
        raise _too_deep(source) from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        raise RecapError(
            f"{where}: {getattr(error, 'problem', error)}. Correct the YAML: indent with spaces, "
            "give each key once, and quote values that hold `: ` or `#`."
        ) from None


def _check_size(root: Any, source: str) -> None:
    """Refuse plain data or a YAML node past the limits. It stops there, so a cycle is safe too."""
    count, pending = 0, [(root, 1)]
    while pending:
        value, depth = pending.pop()
        if isinstance(value, yaml.MappingNode):
            value = [node for pair in value.value for node in pair]
        elif isinstance(value, yaml.Node):
            value = value.value
        elif isinstance(value, Mapping):
            value = [*value, *value.values()]
        if isinstance(value, str | bytes):
            count += len(value) // CHARACTERS_PER_VALUE
        elif isinstance(value, list | tuple | set | frozenset):
            if depth > MAX_DEPTH:
                raise _too_deep(source)
            count += len(value)
            pending += [(child, depth + 1) for child in value]
        if count > MAX_VALUES:
            raise RecapError(
                f"{source}: there are too many values, with each alias (*name) written out: the "
                f"limit is {MAX_VALUES:,}. Remove the aliases that repeat other aliases, and put "
                "long lists in a column of the table."
            )


def _too_deep(source: str) -> RecapError:
    return RecapError(
        f"{source}: lists or mappings are nested too deeply: the limit is {MAX_DEPTH} levels. "
        "Check the brackets and the indentation, and that no value or alias (*name) holds itself."
    )


def _merge(base: Any, over: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)):
        return over
    return {**base, **{key: _merge(base.get(key), value) for key, value in over.items()}}


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Every dotted key of a model, with * for a name of the user's own."""
    for name, field in model.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                named = "*." * (get_origin(field.annotation) is dict)
                yield from _keys(kind, f"{prefix}{name}.{named}")


def _explain(problem: Mapping[str, Any], model: type[BaseModel]) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    value = problem["input"]
    shown = repr(value) if isinstance(value, str) else reprlib.repr(value)
    match problem["type"]:
        case "extra_forbidden":
            return f"{key} is not a known key. {_nearest_key(key, model)}"
        case "missing":
            return f"{key} is missing. Add it."
        case "literal_error":
            choices = re.findall(r"'([^']+)'", problem["ctx"]["expected"])
            key = key.removesuffix(f".{value}.[key]")
            return f"{key} cannot be {shown}. {suggest(str(value), choices)}"
        case "unknown_name":
            return f"{key} cannot be {shown}. {problem['msg']}"
        case "string_type" if isinstance(value, int | float):
            return f"{key} must be text, but YAML read it as {shown}. Put it in quotes."
        case "model_type":
            return f"{key} must hold keys with values, not {shown}."
        case "value_error":
            return f"{key}: {problem['ctx']['error']}."
    return f"{key} cannot be {shown}. {problem['msg']}."


def _nearest_key(key: str, model: type[BaseModel]) -> str:
    section, _, name = key.rpartition(".")
    known = [known.rpartition(".") for known in _keys(model)]
    if misplaced := ["".join(parts) for parts in known if parts[2] == name]:
        return f"Did you mean '{misplaced[0]}'?"
    return suggest(name, [last for first, _, last in known if fnmatchcase(section, first)])
