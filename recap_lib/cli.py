"""The `recap` command."""

import argparse
import io
import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from recap_lib import __version__
from recap_lib.core.errors import RecapError, Stopped, format_list
from recap_lib.params import CaptionParams, Params, load_either, load_params, parse_overrides
from recap_lib.params.base import as_list
from recap_lib.scaffold import init_study


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a batch job's locale may be ASCII
    parser = _parser()
    args, later = parser.parse_known_args(argv)  # argparse cannot take steps after an option
    if unknown := [word for word in later if word.startswith("-") or args.command != "run"]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    args.words = [*getattr(args, "steps", ()), *getattr(args, "set", ()), *later]
    try:
        args.action(args)
    except RecapError as error:
        sys.stdout.flush()  # so that the error is a log's last line
        print(f"recap: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"recap: {Stopped()}", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="recap", description="Run the ReCAP notebooks in batch.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser("run", help="run the notebooks for one params file")
    run.add_argument("file", metavar="FILE", help="a params file, such as params/demo.yaml")
    steps = "a notebook's name without its number, such as train; default: all that apply"
    run.add_argument("steps", metavar="STEP", nargs="*", default=[], help=steps)
    run.set_defaults(action=_run)

    predict = commands.add_parser("predict", help="apply a finished run to new patients")
    help_text = "a run's folder, such as runs/demo; or its params file, which is trained if need be"
    predict.add_argument("run", metavar="RUN", help=help_text)
    help_text = "the new patients' params file; or one patient's slides or feature files"
    predict.add_argument("files", metavar="FILE", nargs="+", help=help_text)
    patient = predict.add_argument_group("with one patient's slides")
    patient.add_argument(
        "--report", type=Path, metavar="FILE", help=".txt, .hl7, .pdf, .docx, .rtf or .html"
    )
    for name in ("age", "sex", "specimen", "mpp"):
        patient.add_argument(f"--{name}", default="", help="as in a table")
    patient.add_argument("--covariate", action="append", default=[], metavar="NAME=VALUE")
    predict.set_defaults(action=_predict)

    export = commands.add_parser("export", help="copy a run's models, without patient data")
    export.add_argument("run", metavar="RUN", help="a run's folder, such as runs/demo")
    export.add_argument("folder", metavar="FOLDER")
    export.set_defaults(action=_export)

    figures = commands.add_parser("figures", help="regenerate figures/ from finished runs")
    figures.set_defaults(action=_figures)

    for command, example in (
        (run, "train.steps=400"),
        (predict, "output=runs"),
        (figures, "output=runs"),
    ):
        help_text = f"change a setting, such as {example}"
        command.add_argument(
            "--set", metavar="KEY=VALUE", nargs="+", action="extend", default=[], help=help_text
        )

    fetch = commands.add_parser("fetch", help="download what a TCGA params file needs")
    fetch.add_argument("file", metavar="FILE", help="such as params/tcga_rcc_hipt.yaml")
    fetch.add_argument("--limit", type=_positive, metavar="N", help="only N patients, for a trial")
    help_text = "a GDC manifest to use in place of the API; it may be repeated"
    fetch.add_argument("--manifest", action="append", default=[], metavar="FILE", help=help_text)
    fetch.add_argument(
        "--dry-run", action="store_true", help="make the table, show the size, and stop"
    )
    fetch.add_argument("--yes", action="store_true", help="do not ask before a large download")
    fetch.set_defaults(action=_fetch)

    init = commands.add_parser("init", help="copy the notebooks and params into a study folder")
    init.add_argument("folder", metavar="DIR", type=Path)
    init.set_defaults(action=_init)
    return parser


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError("give a whole number of 1 or more")
    return int(text)


def _run(args: argparse.Namespace) -> None:
    params = load_either(args.file, parse_overrides(word for word in args.words if "=" in word))
    _run_steps(params, [word for word in args.words if "=" not in word], args.file)


def _predict(args: argparse.Namespace) -> None:
    from recap_lib.cohort.ids import bare_name

    file, settings = args.files[0], parse_overrides(args.words)
    patient = {name: getattr(args, name) for name in ("report", "age", "sex", "specimen", "mpp")}
    if bare_name(file) != Path(file).name or Path(file).is_dir():
        _predict_patient(args, settings, patient)
    elif args.files[1:] or args.covariate or any(patient.values()):
        raise RecapError(
            f"{file} is no slide or feature file. Give one params file alone, or one patient's "
            "slides with their report and covariates."
        )
    else:
        params = load_params(file, settings | {"predict": {"run": args.run}})
        _run_steps(params, ["predict"], file)


def _predict_patient(
    args: argparse.Namespace, settings: dict[str, Any], patient: dict[str, Any]
) -> None:
    """The table goes to standard output, and all else to standard error."""
    from recap_lib.core.spreadsheet import to_csv
    from recap_lib.steps.prediction.ensemble import NOT_FOR_DIAGNOSIS
    from recap_lib.study.run import load_run

    if unnamed := [given for given in args.covariate if "=" not in given]:
        raise RecapError(f"--covariate {unnamed[0]}: write NAME=VALUE, such as stage=II.")
    covariates = dict(given.split("=", 1) for given in args.covariate)
    with redirect_stdout(sys.stderr):
        run = load_run(args.run, as_list(settings.get("train", {}).get("models")), settings)
        table = run.predict(args.files, **patient, covariates=covariates)
        print(NOT_FOR_DIAGNOSIS)
    print(to_csv(table.round(4)), end="")


def _export(args: argparse.Namespace) -> None:
    from recap_lib.steps.prediction.export import export_run

    print(f"Read {export_run(args.run, args.folder)} before you share the folder.")


def _figures(args: argparse.Namespace) -> None:
    from recap_lib.batch import make_figures

    make_figures(parse_overrides(args.words))


def _run_steps(params: Params | CaptionParams, steps: list[str], file: str) -> None:
    from recap_lib.batch import run_steps

    if not (folder := run_steps(params, steps, file)):
        return
    if params.cohort.synthetic:
        print("This cohort is synthetic: its figures show the method, not results on patients.")
    print(f"Open {folder / 'report.html'}")


def _fetch(args: argparse.Namespace) -> None:
    params = load_params(args.file)
    from recap_lib.fetch import Options, fetch

    if fetch(params, Options(args.limit, args.manifest, args.dry_run, args.yes)):
        print(f"Next: recap run {shlex.quote(args.file)}")


def _init(args: argparse.Namespace) -> None:
    copied, differing = init_study(args.folder.expanduser())
    print(f"Copied {copied} new or updated files into {args.folder}.")
    if differing:
        print(f"These were edited, and were left alone: {format_list(differing)}.")
    print(f"Next: cd {shlex.quote(str(args.folder))} && recap run params/demo.yaml")
