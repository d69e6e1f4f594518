"""A pipeline with a run folder: it writes the steps that have changed, and marks what is stale."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import pandas as pd

from recap_lib.core.code import library_key
from recap_lib.core.described import Described
from recap_lib.core.errors import RecapError, format_list, no_such
from recap_lib.core.files import writing
from recap_lib.core.kernel import injected_parameters, is_interactive
from recap_lib.core.progress import long_step
from recap_lib.core.step import Pipeline, Step, flattened
from recap_lib.core.store import is_stored, load_json, make_key, save_json
from recap_lib.params.load import Given
from recap_lib.report import page, provenance
from recap_lib.report.manifest import SECTIONS, STEPS, Record, read_records, why_stale
from recap_lib.report.section import Page, SectionStep, Shown
from recap_lib.report.writer import Writer, is_intact, remove


@dataclass(frozen=True, repr=False, eq=False)
class Workspace(Pipeline, Described):
    """What the studies of both papers have."""

    sections: ClassVar[Sequence[SectionStep]]  # in the order in which they run
    quick_steps: ClassVar[Sequence[Step[Any]]]  # those that read only params and tables
    other_steps: ClassVar[Sequence[Step[Any]]] = ()  # with files, and called by notebooks alone
    of_file: Any = field(default=None, kw_only=True)  # the params, before a notebook changed any

    @classmethod
    def open(
        cls, cohort: Given, settings: Mapping[str, Any] | None, load: Callable[..., Any]
    ) -> Self:
        """From a notebook's two parameters."""
        if unknown := sorted({*injected_parameters()} - {"cohort", "settings"}):
            raise RecapError(
                f"papermill was given {format_list(unknown)}, and a notebook takes only `cohort` "
                "and `settings`. Correct the name, or move it under `settings`."
            )
        study = cls(load(cohort, settings))
        with suppress(RecapError):  # the file may be valid only with these settings
            if settings and not isinstance(cohort, Mapping):
                return replace(study, of_file=load(cohort))
        return study

    def variant(self, settings: Mapping[str, Any]) -> Self:
        return replace(super().variant(settings), of_file=self.of_file or self.params)

    @cached_property
    def overrides(self) -> list[str]:
        """The keys in which it differs from its params file."""
        given = flattened(self.of_file or self.params)
        return [key for key, value in flattened(self.params).items() if given.get(key) != value]

    def check(self, sections: Sequence[SectionStep]) -> None:
        """Raise at once what these would raise of the params and the tables."""
        needed = {step for section in sections for step in self.lineage(section)}
        for step in self.quick_steps:
            if self.substitutes.get(step, step) in needed:
                self[step]

    @property
    def is_synthetic(self) -> bool:
        return bool(self.params.cohort.synthetic)

    @property
    def figure_notes(self) -> list[str]:
        """What every figure must say."""
        return []

    def wording(self, step: Step[Any]) -> Callable[[str], str]:
        """What puts a section's sentences into this cohort's words."""
        return str

    def handed_out(self, value: Any) -> Any:
        """A part of a step's result for a user, who may change it in place."""
        if isinstance(value, dict):
            return {key: self.handed_out(item) for key, item in value.items()}
        return value.copy() if isinstance(value, pd.DataFrame | pd.Series | list) else value

    def section(self, notebook: str) -> SectionStep:
        by_name = {section.notebook: section for section in self.sections}
        if notebook not in by_name:
            raise no_such("step to publish named", notebook, by_name)
        return by_name[notebook]

    def publish(self, step: Step[Any]) -> Any:
        """Read the user's files again, `update` the step and the page, and give its result."""
        self.refresh()
        has_page = (self.folder / "report.html").exists
        try:
            with long_step(_name(step), speaks=is_interactive()):
                shown = self.update(step)
                result = shown or self[step]
        except RecapError:
            if has_page():  # some of its files may have been replaced
                self.write_page()
            raise
        if shown or has_page():
            self.write_page()
        return result

    def update(self, step: Step[Any]) -> Shown | None:
        """Bring its files up to date, and those of the steps before it."""
        lineage = [one for one in self.lineage(step) if _has_files(one)]
        drafts = {one: self.draft(one, notebook=_name(step)) for one in lineage}
        self._before_replacing(step, drafts)
        start, shown, rewritten = time.monotonic(), None, False
        with writing(self.folder):
            for one, draft in drafts.items():
                if isinstance(one, SectionStep):
                    shown = self._update_section(one, draft, start, rewritten)
                elif one.is_source or not self._keeps(one, draft):
                    self._write_files(one, draft)
                    rewritten |= not one.is_source
        return shown

    def draft(self, step: Step[Any], notebook: str = "") -> Record:
        """Its record, before anything is made."""
        path = self.folder / (SECTIONS if isinstance(step, SectionStep) else STEPS)
        run = self.params.model_dump(mode="json") | {"synthetic": self.is_synthetic}
        return Record(
            path / f"{_name(step)}.json",
            run,
            library=library_key(),
            overrides=[*self.overrides],
            notebook=notebook,
            title=getattr(step, "title", ""),
        )

    def is_current(self, record: Record | None, step: Step[Any]) -> bool:
        """Whether making it again would give the same files."""
        if not record or (record.library, record.parts) != (library_key(), self.key_parts(step)):
            return False
        return is_intact(self.folder, record)

    def _keeps(self, step: Step[Any], draft: Record) -> bool:
        """Whether its files stay. Their record then takes today's params, such as a new title."""
        if not ((earlier := Record.find(draft.path)) and self.is_current(earlier, step)):
            return False
        kept = replace(earlier, run=earlier.run | draft.run, overrides=draft.overrides)
        if kept != earlier:
            kept.save()
        return True

    def _write_files(self, step: Step[Any], record: Record) -> None:
        files = step.writes(self[step]) if callable(step.writes) else {str(step.writes): self[step]}
        record.parts = self.key_parts(step)
        writer = Writer(self.folder, record)
        for name, content in files.items():
            writer.write(name, content)
        if not step.is_source:
            writer.finish()

    def _update_section(self, step: SectionStep, record: Record, start: float, anew: bool) -> Shown:
        record.parts = self.key_parts(step)
        key = make_key(record.name, record.library, record.parts, self.is_synthetic)
        stored = self.store.path("sections", key, ".json")
        if not anew and is_stored(stored) and self._keeps(step, record):
            items = load_json(stored)["items"]
            for sentence in (item["said"] for item in items if "said" in item):
                print(sentence)
        else:
            writer, private = Writer(self.folder, record), stored.with_suffix("")
            filled = Page(
                writer,
                private,
                synthetic=self.is_synthetic,
                notes=self.figure_notes,
                worded=self.wording(step),
            )
            self.call(step, page=filled)
            items, record.items = filled.items, filled.public
            record.run |= provenance.of_step(time.monotonic() - start)
            save_json(stored, {"items": items})
            writer.finish()
        return Shown(self, step.needs[0], items)

    def _before_replacing(self, asked: Step[Any], drafts: dict[Step[Any], Record]) -> None:
        """Say so, if results of other settings would be replaced. It is an error if another
        notebook was given those settings, and this one would merely undo them."""
        replaced: dict[str, Any] = {}
        own = (asked, asked.needs[0]) if isinstance(asked, SectionStep) else ()
        for step, draft in drafts.items():
            if not ((record := Record.find(draft.path)) and record.files):
                continue
            now, then = self.settings_of(step), _dotted(record.run)
            was = {key: then(key) for key, value in now.items() if then(key, value) != value}
            if not was or record.parts == self.key_parts(step):  # a file was only moved, say
                continue
            undone = {*was} & {*record.overrides} - {*self.overrides}
            if undone and step not in own and record.notebook != _name(asked):
                given = format_list(f"{key} = {was[key]}" for key in sorted(undone))
                raise RecapError(
                    f"{record.notebook} was run with {given}, and this would replace its "
                    "results with those of the params file. Put that setting into the params "
                    f"file, or into `settings` here too; or run {record.notebook} again without it."
                )
            replaced |= was
        if replaced:
            listed = format_list((f"{key} was {value}" for key, value in replaced.items()), 8)
            print(f"Replacing results of other settings in {self.folder}: {listed}.", flush=True)

    def stale(self) -> list[tuple[Record, list[str]]]:
        """The records of the run folder whose key is not today's, each with the reasons."""
        lineage = (
            step for last in (*self.sections, *self.other_steps) for step in self.lineage(last)
        )
        steps = {_name(step): step for step in lineage if _has_files(step)}
        found = []
        for record in read_records(self.folder):
            step = steps.get(record.name.removesuffix(".ipynb"))
            try:
                now = self.key_parts(step) if step and record.parts else {}
                reasons = why_stale(record.parts, now)
                reasons = reasons if step or not record.parts else ["Another kind of run made it."]
            except (RecapError, OSError):
                reasons = ["What it was made from can no longer be read."]
            if reasons:
                found.append((record, reasons))
        return found

    def remove_stale(self, unless: Iterable[SectionStep] = ()) -> list[str]:
        """Delete the stale files and sections, and return the files' names.

        The store still has what they were made from. What an earlier version wrote is only marked.
        Nothing goes if one of `unless`, which were just run, is stale: an input has changed since.
        """
        stale = [record for record, _ in self.stale() if record.parts]
        if {record.name for record in stale} & {step.notebook for step in unless}:
            return []
        for record in stale:
            remove(self.folder, [*record.files, str(record.path.relative_to(self.folder))])
        return [name for record in stale for name in record.files]

    def write_page(self) -> None:
        """report.html, provenance.json and the list of stale files."""
        with writing(self.folder):
            page.write_page(self.folder, self.params, self.stale(), self.is_synthetic)


def publish(study: Workspace, notebook: str) -> Shown:
    """Run the step of the notebook with this name, such as "05_train"."""
    return study.section(notebook)(study)


def _has_files(step: Step[Any]) -> bool:
    return bool(step.writes) or isinstance(step, SectionStep)


def _name(step: Step[Any]) -> str:
    return getattr(step, "notebook", step.name)


def _dotted(run: dict[str, Any]) -> Callable[..., Any]:
    """Looks up a key of `flattened` in a record's params."""

    def value(key: str, default: Any = None) -> Any:
        found: Any = run if key.startswith("cohort.") else run["settings"]
        for part in key.split("."):
            found = found.get(part, default) if isinstance(found, dict) else default
        return found

    return value
