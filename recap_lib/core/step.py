"""Steps, what each declares, and the pipeline that runs them.

    @step(needs=[slides, masks], settings=["tissue"], writes=Grids.files)
    def grids(slides, masks, params, store) -> Grids: ...

A step is given the results of its `needs`, in their order. By name it may also ask for:

    params    the params with only the declared `settings`; any other is an AttributeError
    store     for costly items
    folder    the run's folder
    variant   a function of an earlier step and changed settings, which gives that step's result
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel

from recap_lib.core.code import code_key, library_key
from recap_lib.core.files import resolve
from recap_lib.core.store import STORE_FOLDER, Store, make_key
from recap_lib.core.titles import displayed_as
from recap_lib.params import with_settings

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
DATA, CODE = "data: ", "code"  # among the parts of a key; the others are settings
PLACE = "place: "  # a source's settings: a result in memory holds its paths, and no file does
Writes = str | Callable[[Any], Mapping[str, Any]] | None


@dataclass(frozen=True, eq=False, repr=False)
class Step(Generic[T]):
    function: Callable[..., Any]
    needs: Sequence["Step[Any]"] = ()
    settings: Sequence[str] = ()  # dotted, inside `settings`, or after "cohort."
    writes: Writes = None  # a name for its table; or from its result, the run's files by name
    is_source: bool = False
    when: str = field(default="", kw_only=True)  # while this setting is empty, its result is None

    @property
    def name(self) -> str:
        return self.function.__name__

    def __repr__(self) -> str:
        return f"<Step {self.name}: {(self.function.__doc__ or '').partition(chr(10))[0]}>"

    def __call__(self, study: Any) -> T:
        """Its result for a study. Its files, and those of the steps before it, are written."""
        return study.publish(self)


def step(
    needs: Sequence[Step[Any]] = (), settings: Sequence[str] = (), writes: Writes = None
) -> Callable[[Callable[..., T]], Step[T]]:
    """Declare a step. Its key is made of its code, its settings and its parents' keys."""
    return lambda function: Step(function, needs, settings, writes)


def source(
    needs: Sequence[Step[Any]] = (), settings: Sequence[str] = (), writes: Writes = None
) -> Callable[[Callable[..., tuple[T, Mapping[str, Any]]]], Step[T]]:
    """Declare a step that reads the user's files. It returns its result, and by name the contents
    that stand for all of that. They alone are its key, so a path or a table may change and leave
    the later steps as they are."""
    return lambda function: Step(function, needs, settings, writes, is_source=True)


def given(value: T, contents: Mapping[str, Any]) -> Step[T]:
    """A source whose result is known already."""
    return source()(lambda: (value, contents))


def rewired(
    last: Step[T],
    parents: Mapping[Step[Any], Step[Any]],
    substitutes: Mapping[Step[Any], Step[Any]],
    whose: str,
    when: str,
) -> Step[T | None]:
    """A second branch of the graph: that step, and all between it and the `parents`, resting on
    others in their place. It writes no file, and the contents of its sources are `whose`."""
    made = dict(parents)

    def visit(one: Step[Any]) -> Step[Any]:
        if one not in made:
            made[one] = new = substitutes.get(one, one)
            if (needs := [*map(visit, new.needs)]) != [*new.needs]:
                function = _of(whose, new.function) if new.is_source else new.function
                made[one] = replace(new, function=function, needs=needs, writes=None)
        return made[one]

    return replace(visit(last), when=when)


def _of(whose: str, read: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(read)
    def renamed(*parents: Any, **offered: Any) -> Any:
        result, contents = read(*parents, **offered)
        return result, {f"{whose} {name}": value for name, value in contents.items()}

    return renamed


NOTHING = given(None, {})


@dataclass(frozen=True, repr=False, eq=False)
class Pipeline:
    """Params, and the results of the steps that have been run with them."""

    params: Any
    # Steps that stand in for others, as those of new patients do.
    substitutes: Mapping[Step[Any], Step[Any]] = field(default_factory=dict, kw_only=True)
    # Variants share these. So do all pipelines in the kernel of a batch run, which sets `shared`.
    _results: dict[Any, Any] = field(default_factory=lambda: Pipeline.new_results(), kw_only=True)
    _sources: dict[Any, Any] = field(default_factory=dict, kw_only=True)  # until `refresh`
    shared: ClassVar[dict[Any, Any] | None] = None

    @classmethod
    def new_results(cls) -> dict[Any, Any]:
        return {} if cls.shared is None else cls.shared

    @property
    def folder(self) -> Path:
        return resolve(self.params.settings.output) / self.params.cohort.name

    @property
    def store(self) -> Store:
        settings = self.params.settings
        return Store(resolve(settings.output) / STORE_FOLDER, settings.compute)

    def __getitem__(self, step: Step[T]) -> T:
        """Its result. Nothing is written but to the store."""
        step = self.actual(step)
        return (
            self._run(step, self._sources)[0] if step.is_source else self._run(step, self._results)
        )

    def actual(self, step: Step[Any]) -> Step[Any]:
        """The step that is run for it."""
        if step.when and not attrgetter(step.when)(self.params.settings):
            return NOTHING
        return self.substitutes.get(step, step)

    def lineage(self, step: Step[Any], *, past_sources: bool = True) -> list[Step[Any]]:
        """The steps that it rests on, each after its own, and last itself."""
        found: dict[Step[Any], None] = {}

        def visit(one: Step[Any]) -> None:
            if (one := self.actual(one)) not in found:
                for need in one.needs if past_sources or not one.is_source else ():
                    visit(need)
                found[one] = None

        visit(step)
        return [*found]

    def refresh(self) -> None:
        """Read the user's files again when they are next needed."""
        self._sources.clear()

    def variant(self, settings: Mapping[str, Any]) -> Self:
        """The same cohort under other settings. What these do not change is not computed again."""
        return replace(self, params=with_settings(self.params, settings))

    def key_parts(self, step: Step[Any]) -> dict[str, Any]:
        """By name, all that its result depends on: settings, the contents of files, and code."""
        steps = [one for one in self.lineage(step, past_sources=False) if not one.is_source]
        functions = [one.function for one in steps]
        names = [f"{function.__module__}.{function.__name__}" for function in functions]
        code = self.store.cached(
            "code", library_key(), names, partial(code_key, *functions, sentences=False)
        )
        inputs = self._inputs_of(step).items()
        return {name: value for name, value in inputs if not name.startswith(PLACE)} | {CODE: code}

    def settings_of(self, step: Step[Any]) -> dict[str, Any]:
        """All that it and the steps before it declare, paths too. This reads no file."""
        keys = [key for one in self.lineage(step) for key in one.settings]
        return flattened(declared(self.params, keys))

    def _inputs_of(self, step: Step[Any]) -> dict[str, Any]:
        step = self.actual(step)
        if (self, step) not in self._sources:
            if step.is_source:
                contents = self._run(step, self._sources)[1].items()
                inputs: dict[str, Any] = {DATA + k: make_key(k, 1, value) for k, value in contents}
                inputs[PLACE + step.name] = flattened(declared(self.params, step.settings))
            else:
                inputs = self._given_to(step)
            self._sources[self, step] = inputs
        return self._sources[self, step]

    def _given_to(self, step: Step[Any]) -> dict[str, Any]:
        inherited = {k: v for need in step.needs for k, v in self._inputs_of(need).items()}
        return inherited | flattened(declared(self.params, step.settings))

    def _run(self, step: Step[Any], known: dict[Any, Any]) -> Any:
        inputs = make_key(step.name, 1, self._given_to(step), self.store.compute)
        if (key := (step, inputs, self.folder)) not in known:
            known[key] = self.call(step)
        return known[key]

    def call(self, step: Step[Any], **offered: Any) -> Any:
        """Run its function, with nothing but what it has declared."""
        offered |= {
            "params": declared(self.params, step.settings),
            "store": self.store,
            "folder": self.folder,
            "variant": partial(self._of_variant, step),
        }
        asked = [*inspect.signature(step.function).parameters][len(step.needs) :]
        parents = [self[need] for need in step.needs]
        names = self.params.settings.display.names if "display" in step.settings else {}
        with displayed_as(names):
            return step.function(*parents, **{name: offered[name] for name in asked})

    def _of_variant(self, asking: Step[Any], step: Step[T], settings: Mapping[str, Any]) -> T:
        if step not in self.lineage(asking):
            raise AttributeError(f"{asking.name} has not declared that it needs {step.name}")
        return self.variant(settings)[step]

    def __reduce__(self) -> tuple[Any, ...]:
        """A user's model may refer to its study. The copy for a worker needs only the params."""
        return type(self), (self.params,)


def declared(params: M, keys: Sequence[str]) -> M:
    """A copy that has only these keys."""
    return _only(params, [key if key.startswith("cohort.") else f"settings.{key}" for key in keys])


def _only(model: M, keys: Sequence[str]) -> M:
    inside: dict[str, list[str]] = {}
    for key in keys:
        name, _, rest = key.partition(".")
        inside.setdefault(name, []).append(rest)
    copy = model.model_copy()
    vars(copy).clear()
    for name, rests in inside.items():
        value = getattr(model, name)
        vars(copy)[name] = value if "" in rests else _only(value, rests)
    return copy


def flattened(params: BaseModel) -> dict[str, Any]:
    """Plain values by their dotted keys, as `--set` takes them."""
    return {key.removeprefix("settings."): value for key, value in _leaves(params, "")}


def _leaves(model: BaseModel, prefix: str) -> Iterator[tuple[str, Any]]:
    nested = {name: value for name, value in vars(model).items() if isinstance(value, BaseModel)}
    for name, value in model.model_dump(mode="json", exclude={*nested}).items():
        yield prefix + name, value
    for name, value in nested.items():
        yield from _leaves(value, f"{prefix}{name}.")
