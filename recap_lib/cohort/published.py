"""Published splits, read from `folds.file`."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from recap_lib.cohort.columns import USUAL
from recap_lib.cohort.delimited import find_header, read_under
from recap_lib.cohort.folds import ROLES, Split, with_validation
from recap_lib.cohort.ids import look_up, patient_id, slide_ids
from recap_lib.cohort.missing import is_missing
from recap_lib.cohort.table import PATIENT, patient_of, per_patient
from recap_lib.core.errors import RecapError, format_list, with_names
from recap_lib.core.files import walk

ROLE_OF = {"train": "train", "training": "train", "test": "test", "testing": "test"}
ROLE_OF |= dict.fromkeys(("val", "valid", "validation"), "validation")
ROLE_IN_NAME = re.compile(  # the last, since a study's own name may have one
    rf"(.*)(?<![a-z])({'|'.join(ROLE_OF)})(?:set|data)?(?![a-z])(.*)"
)
SPLIT_SUFFIXES = (".csv", ".tsv", ".xlsx")
ID_COLUMNS = ("case_id", "slide_id", *USUAL["case_id"], *USUAL["slide_id"])
TICKS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False, "": False}
LAYOUTS = (
    "Give the columns train, val and test, which list ids; or case_id or slide_id, with a `fold` "
    "column or a column per split that says train, val or test; or a folder with a file of "
    "ids for each role, such as study_train.csv and study_test.csv."
)


def read_splits(
    path: Path, slides: pd.DataFrame, validation: float, seed: int, *, encoding: str | None = None
) -> list[Split]:
    """A patient with several roles in a split keeps the first of test, validation and train.

    A split that names no validation patients gets some from its training patients.
    """
    labels = per_patient(slides, "label")
    labels, people, splits = labels[labels != ""], patient_of(slides), []
    rows = _read_roles(path, slides, encoding)
    if "test" not in {*rows["role"]}:
        rows["role"] = rows["role"].replace("validation", "test")
    in_order = sorted(rows.groupby("fold"), key=lambda group: (len(group[0]), group[0]))
    for fold, (name, members) in enumerate(in_order):
        kept = members["role"].map(ROLES.index).groupby(members[PATIENT]).transform("max")
        train, validating, test = (
            {*members["case_id"][kept == role]} & {*labels.index} for role in range(len(ROLES))
        )
        if not (test and train):
            raise RecapError(
                f"{path}: split '{name or fold}' has no labelled patient of the table to "
                f"{'train' if test else 'test'} on. Correct the file, or remove folds.file."
            )
        if validating:
            splits.append(Split(fold, *(tuple(sorted(role)) for role in (train, validating, test))))
        else:
            used = labels[sorted(train | test)]
            tested = used.index.isin(test)
            splits.append(with_validation(fold, used, tested, validation, seed, people))
    return splits


def split_notes(path: Path, slides: pd.DataFrame, *, encoding: str | None = None) -> list[str]:
    """Where the folds differ from what the file says."""
    rows, notes = _read_roles(path, slides, encoding), []
    if "test" not in {*rows["role"]}:
        notes.append(
            "folds.file names no test patients, so its `val` patients are tested. Checkpoints are "
            "chosen on some of its training patients."
        )
    if len(unmatched_ids := rows["id"][rows["case_id"].isna()].unique()):
        notes.append(with_names("folds.file has ids that the cohort lacks.", unmatched_ids, 3))
    if unused := sorted({*slides["case_id"][slides["label"] != ""]} - {*rows["case_id"]}):
        notes.append(f"These patients are in no split of folds.file: {format_list(unused, 3)}.")
    roles = rows.groupby([PATIENT, "fold"])["role"].nunique()
    if len(mixed := roles[roles > 1].index.unique(PATIENT)):
        notes.append(
            "folds.file divides whole patients between the roles of one split: "
            f"{format_list(mixed, 3)}. Each keeps the first of test, validation and train."
        )
    return notes


def _read_roles(path: Path, slides: pd.DataFrame, encoding: str | None) -> pd.DataFrame:
    """`fold, role, id, case_id` and its patient, from any of the layouts in docs/tables.md."""
    tables = []
    for file, role, split in _named_files(path) if path.is_dir() else [(path, "", "")]:
        table = _roles_in(file, role, encoding)
        tables.append(table.assign(fold=(f"{split} " + table["fold"]).str.strip()))
    rows = pd.concat(tables, ignore_index=True)
    rows = rows.assign(case_id=_cases(path, rows, slides)).explode("case_id", ignore_index=True)
    return rows.assign(**{PATIENT: rows["case_id"].map(patient_of(slides))})


def _cases(path: Path, rows: pd.DataFrame, slides: pd.DataFrame) -> pd.Series:
    """The case of each id, or a patient's list of them. Ids are those of slides, cases or
    patients, whichever the header says; and if it does not, whichever more of them are."""
    ids, people = rows["id"].astype(object), patient_of(slides)
    kinds, named = {*rows["kind"]}, ids.map(patient_id)
    readings = []
    if kinds & {"slide_id", ""}:
        readings.append(look_up(pd.Series(slide_ids(ids)), slides["slide_id"], slides["case_id"]))
    if kinds & {"case_id", ""}:
        readings.append(look_up(named, slides["case_id"], slides["case_id"]))
    if kinds - {"slide_id"}:
        own = people.index.to_series().groupby(people).agg(list)
        readings.append(look_up(named, people, people).map(own))
    best, *rivals = sorted(readings, key=pd.Series.count, reverse=True)
    if not best.count():
        raise RecapError(
            f"{path} has ids such as {format_list(ids, 2)}, and the table has patients such as "
            f"{format_list(people.unique(), 2)} and slides such as "
            f"{format_list(slides['slide_id'], 2)}. Make their ids the same."
        )

    def whose(cases: pd.Series) -> pd.Series:
        return cases.explode().map(people).groupby(level=0).first()

    if any(r.count() == best.count() and not whose(r).equals(whose(best)) for r in rivals):
        raise RecapError(
            f"{path} has ids such as {format_list(ids, 2)}, which name both patients and other "
            "patients' slides. Give a column patient_id or slide_id, and one that says train, val "
            "or test."
        )
    return best


def _named_files(folder: Path) -> list[tuple[Path, str, str]]:
    """Each file, the role that its name gives or "", and its split.

    Names give roles only if they give several. The rest of a name is its split's, and a role's only
    file serves every split, unless it is named after one of them.
    """
    files = _split_files(folder)
    named = [(file, *_role_and_split(file.relative_to(folder))) for file in files]
    roles = [role for _, role, _ in named if role]
    if len({*roles}) < 2:
        return [(file, "", str(file.relative_to(folder))) for file in files]
    splits = {split for _, role, split in named if roles.count(role) > 1} or {""}
    return [
        (file, role, served)
        for file, role, split in named
        for served in (splits if role and split not in splits else [split])
    ]


def _role_and_split(file: Path) -> tuple[str, str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_.-]+", "_", file.with_suffix("").as_posix()).lower()
    if not (found := ROLE_IN_NAME.fullmatch(re.sub("train_?val(?![a-z])", "train", name))):
        return "", str(file)
    before, role, after = found.groups()
    return ROLE_OF[role], "_".join(re.findall(r"[^_/]+", f"{before}_{after}"))


def _split_files(folder: Path) -> list[Path]:
    """Beside each `splits_0.csv`, CLAM writes the same as True and False, and its counts."""
    tables = {file for file in walk(folder) if file.suffix.lower() in SPLIT_SUFFIXES}
    repeats = {file.with_stem(f"{file.stem}_bool") for file in tables}
    if files := sorted(f for f in tables - repeats if not f.stem.endswith("_descriptor")):
        return files
    raise RecapError(f"{folder} holds no table of splits. Put a .csv for each fold into it.")


def _roles_in(file: Path, role: str, encoding: str | None) -> pd.DataFrame:
    """`fold, role, id`, and as `kind` whether the header calls the ids those of cases, patients or
    slides. `role` is that of all its ids, if its name gives one."""
    header = None
    with suppress(RecapError):  # first, since a row such as `P1,train,test` is no header
        header = find_header(file, [ID_COLUMNS], encoding=encoding)
    header = header or find_header(file, [("train", "training")], "", (), LAYOUTS, encoding)
    table = read_under(file, replace(header, names=[name or "id" for name in header.names]))
    key = next(
        name
        for name in (*ID_COLUMNS, *table.columns.drop([*ROLE_OF], errors="ignore"), *table)
        if name in table
    )
    kind = next((ours for ours in ("case_id", "slide_id") if key in USUAL[ours]), "")
    kind = PATIENT if key.startswith("patient") else kind
    roles = [name for name in table if name in ROLE_OF]
    if role and len(roles) < 2:
        return pd.DataFrame({"fold": "", "role": role, "id": table[key], "kind": kind})
    if len(roles) < 2:
        return _by_row(file, table.assign(id=table[key])).assign(kind=kind)
    rows = table[roles].assign(id=table[key]).melt("id", roles, "role", "cell")
    rows = rows.assign(fold="", role=rows["role"].map(ROLE_OF), kind=kind)
    if key not in roles and (ticked := rows["cell"].str.lower().map(TICKS)).notna().all():
        return rows[ticked.astype(bool)]
    return rows.assign(id=rows["cell"])[~rows["cell"].isin(["", "nan", "NaN", "NA"])]


def _by_row(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """The layouts whose cells say train, val or test, or number the test fold."""
    if "fold" in table and table["fold"].str.lower().isin(ROLE_OF).any() and "role" not in table:
        table = table.assign(role=table["fold"], fold="1")  # one split, under that name
    if "fold" in table and "role" not in table:  # each patient's test fold
        folds = sorted({*table["fold"][~is_missing(table["fold"])]})
        roles = {
            name: table["fold"].map({**dict.fromkeys(folds, "train"), name: "test"})
            for name in folds
        }
        table = pd.DataFrame({"id": table["id"], **roles}).fillna("")
    if "role" not in table:  # a column per split
        names = [name for name in table if table[name].str.lower().isin(ROLE_OF).any()]
        table = table.melt("id", names, "fold", "role", ignore_index=False).astype(str)
    table = table[~is_missing(table["role"])]
    if table.empty or "fold" not in table:
        raise RecapError(f"{path} holds no splits. {LAYOUTS}")
    if len(bad := table[~table["role"].str.lower().isin(ROLE_OF)]):
        raise RecapError(
            f"{path}, line {bad.index[0]}: {bad['role'].iloc[0]!r} is not a role. "
            "Give train, val or test, or leave it empty."
        )
    return table[["fold", "id"]].assign(role=table["role"].str.lower().map(ROLE_OF))
