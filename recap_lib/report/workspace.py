"""A pipeline with a run folder: it writes the steps that have changed, and marks what is stale."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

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
    of_file: Any = field(default=None, kw_only=True)  # the params, before a notebook changed any

    @classmethod
    def open(
        cls, cohort: Given, settings: Mapping[str, Any] | None, load: Callable[..., Any]
    ) -> Self:
        """From a notebook's two parameters."""
        if unknown := [
            name for name in injected_parameters() if name not in {"cohort", "settings"}
        ]:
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

    def section(self, notebook: str) -> SectionStep:
        by_name = {section.notebook: section for section in self.sections}
        if notebook not in by_name:
            raise no_such("step to publish named", notebook, by_name)
        return by_name[notebook]

    def publish(self, step: Step[Any]) -> Any:
        """Bring its files up to date, and those of the steps before it. Returns its result."""
        self.refresh()
        records = {record.path: record for record in read_records(self.folder)}
        lineage = [one for one in self.lineage(step) if one.writes or isinstance(one, SectionStep)]
        drafts = {one: self.draft(one, notebook=_name(step)) for one in lineage}
        self._before_replacing(step, {one: records.get(drafts[one].path) for one in lineage})
        start, parents = time.monotonic(), {}
        try:
            with long_step(_name(step), speaks=is_interactive()), writing(self.folder):
                for one, draft in drafts.items():
                    parents[one] = self._update(one, draft, start)
                result = parents[step] if isinstance(step, SectionStep) else self[step]
        finally:
            if step in parents or (self.folder / "report.html").exists():
                self.write_page(create=isinstance(step, SectionStep))
        return result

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

    def _update(self, step: Step[Any], record: Record, start: float) -> Shown | None:
        earlier = Record.load(record.path) if is_stored(record.path) else None
        record.parts, is_section = self.key_parts(step), isinstance(step, SectionStep)
        key = make_key(record.name, record.library, record.parts, record.run["synthetic"])
        stored = self.store.path("sections", key, ".json")
        if earlier and self.is_current(earlier, step) and (not is_section or is_stored(stored)):
            kept = replace(earlier, run=earlier.run | record.run, overrides=record.overrides)
            if kept != earlier:  # in cohort.title, say
                kept.save()
            items = load_json(stored)["items"] if is_section else []
            for sentence in (item["said"] for item in items if "said" in item):
                print(sentence)
        elif is_section:
            items = self._draw(step, Writer(self.folder, record, earlier), stored, start)
        else:
            writes, result = step.writes, self[step]
            files = writes(result) if callable(writes) else {writes: result}
            writer = Writer(self.folder, record, earlier)
            for name, content in files.items():
                writer.write(str(name), content)
            writer.finish(read_records(self.folder))
        if not is_section:
            return None
        return Shown(self.folder, items, partial(self.__getitem__, step.needs[0]))

    def _draw(
        self, step: Step[Any], writer: Writer, stored: Path, start: float
    ) -> list[dict[str, Any]]:
        section = Page(
            writer, stored.with_suffix(""), synthetic=self.is_synthetic, notes=self.figure_notes
        )
        self.call(step, page=section)
        writer.record.items = section.public
        writer.record.run |= provenance.of_step(time.monotonic() - start)
        save_json(stored, {"items": section.items}, checksum=True)
        writer.finish(read_records(self.folder))
        return section.items

    def _before_replacing(self, asked: Step[Any], records: dict[Step[Any], Record | None]) -> None:
        """Say so, if results of other settings would be replaced. It is an error if another
        notebook was given those settings, and this one would merely undo them."""
        replaced: dict[str, Any] = {}
        for step, record in records.items():
            if not (record and record.files):
                continue
            now, then = self.settings_of(step), _dotted(record.run)
            was = {key: then(key) for key, value in now.items() if then(key, value) != value}
            undone = {*was} & {*record.overrides} - {*self.overrides}
            is_its_own = step in (asked, *asked.needs[:1]) or record.notebook == _name(asked)
            if undone and not is_its_own:
                given = format_list(f"{key} = {was[key]}" for key in sorted(undone))
                raise RecapError(
                    f"{record.notebook} was run with {given}, and {_name(asked)} would replace its "
                    "results with those of the params file. Put that setting into the params "
                    f"file, or into `settings` here too; or run {record.notebook} again without it."
                )
            replaced |= was
        if replaced:
            listed = format_list((f"{key} was {value}" for key, value in replaced.items()), 8)
            print(f"Replacing results of other settings in {self.folder}: {listed}.", flush=True)

    def stale(self) -> list[tuple[Record, list[str]]]:
        """The records of the run folder whose key is not today's, each with the reasons."""
        steps = {_name(step): step for section in self.sections for step in self.lineage(section)}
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

    def remove_stale(self) -> list[str]:
        """Delete the stale files and sections, and return the files' names.

        The store still has what they were made from. What an earlier version wrote is only marked.
        """
        stale = [record for record, _ in self.stale() if record.parts]
        for record in stale:
            remove(self.folder, [*record.files, str(record.path.relative_to(self.folder))])
        return [name for record in stale for name in record.files]

    def write_page(self, *, create: bool = True) -> None:
        """report.html, provenance.json and the list of stale files."""
        if create or (self.folder / "report.html").exists():
            with writing(self.folder):
                page.write_page(self.folder, self.params, self.stale(), self.is_synthetic)


def publish(study: Workspace, notebook: str) -> Shown:
    """Run the step of the notebook with this name, such as "05_train"."""
    return study.section(notebook)(study)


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
