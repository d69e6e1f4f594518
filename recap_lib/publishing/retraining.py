"""A run that is named by its params file is first brought up to date with that file."""

from contextlib import suppress

from recap_lib.core.errors import RecapError
from recap_lib.core.files import resolve
from recap_lib.params import Params, load_params
from recap_lib.params.inputs import check_inputs
from recap_lib.publishing.page import refresh_page
from recap_lib.publishing.sections import publish
from recap_lib.publishing.staleness import why_stale
from recap_lib.study.prediction import study_of_run
from recap_lib.study.trained import FILE, read_trained
from recap_lib.study.workspace import Study, is_stored, load_json, made_with


def train_if_needed(params: Params) -> None:
    """`params` are the new patients'. The run gets its own report.html too."""
    file = params.settings.predict.run
    if not (file and resolve(file).is_file()):
        return
    study = Study(study_of_run(params).params, on_change=refresh_page)
    if not (study.folder / FILE).exists():
        check_inputs(study.params, file)
        print(f"{file} has not been trained, so that comes first.", flush=True)
    elif reasons := _changes(study):
        check_inputs(study.params, file)
        print(
            f"{study.folder} is not what {file} gives today, so it is trained again. {reasons} To "
            "apply a run as it stands, give its folder.",
            flush=True,
        )
    else:
        return
    publish(study, "05_train")
    print(f"Its cross-validation is in {study.folder / 'report.html'}", flush=True)


def _changes(study: Study) -> str:
    """Since the run was trained. Its data counts where it was recorded, and is still at hand."""
    try:
        then = read_trained(study.folder)["params"]
    except RecapError:
        return "Some of its files are missing or damaged."
    read = None
    with suppress(RecapError):
        check_inputs(study.params)
        if is_stored(path := made_with(study.folder, FILE)):
            read = load_json(path).get("read")
    record = load_params(then["cohort"], then["settings"]).model_dump(mode="json")
    if reasons := why_stale(study, "05", record | {"read": read or {}}):
        return " ".join(reasons).replace(" than those at the end of the report's page", "")
    if read is None:
        print(
            f"Warning: {study.folder} has the settings of its params file. Whether its data has "
            "changed since cannot be checked, so it is applied as it stands."
        )
    return ""
