"""The `recap` command."""

import argparse
import io
import sys
from collections.abc import Sequence

from recap_lib import __version__
from recap_lib.batch import CAPTION_NOTEBOOKS, NOTEBOOKS, choose_steps, make_figures, run_steps
from recap_lib.errors import RecapError
from recap_lib.params import load_either, parse_overrides


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a batch job's locale may be ASCII
    parser = _parser()
    args, later = parser.parse_known_args(argv)  # argparse cannot take steps after an option
    if unknown := [word for word in later if word.startswith("-")]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    words = [*getattr(args, "steps", ()), *args.set, *later]
    try:
        if args.command == "figures":
            make_figures(parse_overrides(words))
        else:
            _run(args.file, [w for w in words if "=" not in w], [w for w in words if "=" in w])
    except RecapError as error:
        print(f"recap: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("recap: stopped. The same command goes on from here.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="recap", description="Run the ReCAP notebooks in batch.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run the notebooks for one params file")
    run.add_argument("file", metavar="FILE", help="a params file, such as params/demo.yaml")
    run.add_argument(
        "steps",
        metavar="STEP",
        nargs="*",
        default=[],
        help=f"{', '.join(NOTEBOOKS | CAPTION_NOTEBOOKS)}; default: all that apply",
    )
    figures = commands.add_parser("figures", help="regenerate figures/ from finished runs")
    for command, example in ((run, "train.steps=400"), (figures, "output=runs")):
        command.add_argument(
            "--set",
            metavar="KEY=VALUE",
            nargs="+",
            action="extend",
            default=[],
            help=f"change a setting, such as {example}",
        )
    return parser


def _run(file: str, names: list[str], assignments: list[str]) -> None:
    params = load_either(file, parse_overrides(assignments))
    if not (steps := choose_steps(params, names)):
        return
    folder = run_steps(params, steps)
    if params.cohort.synthetic:
        print("This cohort is synthetic: its figures show the method, not results on patients.")
    print(f"Open {folder / 'report.html'}")
