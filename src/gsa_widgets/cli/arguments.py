"""Command-line options: GSAreport's, SALib's for its own files, and those for a plain table."""

import argparse
import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from .._version import __version__

_USAGE_EXAMPLES = """examples:
  gsa-report table.csv --target yield          a table of data (CSV, Excel or Parquet)
  gsa-report runs.csv -p problem.json          a model's runs, from any design
  gsa-report -p problem.json -d data --sample  write designs for a simulator
  gsa-report -p problem.json -d data           report on them once data/ has y_*.csv
  gsa-report -p params.txt -X X.txt -Y Y.txt   a sample from SALib, and its outputs
  gsa-report --demo
"""


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See {self.prog} --help.\n")


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Parse ``argv``, and add ``command``: the shell line that repeats the run."""
    parser = _ArgumentParser(
        prog="gsa-report",
        description="Write a sensitivity report as one offline HTML file, and its numbers as CSV.",
        epilog=_USAGE_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--version", action="version", version=f"gsa-widgets {__version__}")
    add("--demo", action="store_true", help="report on a built-in function of 20 inputs")

    add = parser.add_argument_group("a table of data").add_argument
    add_columns = partial(add, action="append", default=[], metavar="COLUMN")
    add("table", nargs="?", type=Path, help="a CSV, Excel or Parquet file")
    add_columns("-t", "--target", help="the output; may be repeated")
    add_columns("--drop", help="a column that is not an input")
    add_columns("--keep", help="an input that looks like a row counter or an identifier")
    add("--target-is", choices=["amount", "classes"], help="how to read a target of integers")
    add("--cv", metavar="COLUMN", help="subjects or times to hold out (default: detected)")
    add("--stochastic", action="store_true", help="with -p: repeated rows may differ in output")
    add("--sheet", help="the sheet of a workbook")

    add = parser.add_argument_group("designs and their outputs").add_argument
    add_file = partial(add, type=Path, metavar="FILE")
    add_file("-p", "--problem", "--paramfile", help="problem.json (default), or a SALib file")
    add_file("-d", "--data", default="data", metavar="DIR", help="x and y files (default: data)")
    add_file("-X", "--model-input-file", dest="x", help="rows of inputs, in place of --data")
    add_file("-Y", "--model-output-file", dest="y", help="their outputs")
    add("--sample", action="store_true", help="only write the designs to the data directory")
    add("-n", "--samplesize", **_require_integer(4), default=1000, help="their n (default: 1000)")
    add("--overwrite", action="store_true", help="let --sample replace x files of other origin")
    add("--trust-order", action="store_true", help="continue if the outputs look shuffled")

    add = parser.add_argument_group("reading files").add_argument
    add("--encoding", help="the encoding of text files (default: utf-8)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal separator: . or ,")
    add("--missing", action="append", metavar="VALUE", help="marks missing cells; '' for none")

    add = parser.add_argument_group("the report").add_argument
    add("-o", "--output", type=Path, default="output", metavar="DIR", help="default: output")
    add("--name", default="SA", help="the title, and part of the file name (default: SA)")
    add("--top", **_require_integer(1), default=10, help="inputs shown (default: 10)")
    add("--include-rows", action="store_true", help="draw the data's rows, not only aggregates")
    add("--methods", metavar="LIST", help="such as sobol,delta (default: the advised methods)")
    add("--modelsize", **_require_integer(2), help="n on a surrogate (default: up to 1000)")
    add("--seed", **_require_integer(0), default=0, help="the random seed (default: 0)")

    arguments = parser.parse_args(argv)
    if (arguments.x is None) != (arguments.y is None):
        parser.error("-X and -Y must be given together")
    if arguments.target and arguments.table is None:
        parser.error("--target needs a table, as in gsa-report table.csv --target yield")
    if arguments.cv and arguments.table is None:
        parser.error("--cv needs a table, as in gsa-report table.csv --target yield --cv site")
    is_runs = bool(arguments.table and arguments.problem)
    if is_runs and (arguments.cv or arguments.keep or arguments.target_is == "classes"):
        parser.error("--cv, --keep and --target-is classes are for a table of data, without -p")
    if arguments.stochastic and not is_runs:
        parser.error(
            "--stochastic needs a table of runs, as in gsa-report runs.csv -p problem.json"
        )
    if sum(map(bool, (arguments.table, arguments.x, arguments.sample, arguments.demo))) > 1:
        parser.error("give only one of a table, -X with -Y, --sample and --demo")
    arguments.command = shlex.join([parser.prog, *argv])
    return arguments


def _require_integer(minimum: int) -> dict[str, Any]:
    """Return the ``add_argument`` options for an integer of at least ``minimum``."""

    def parse_integer(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"{text!r} is not an integer of at least {minimum}")
        return int(text)

    return {"type": parse_integer, "metavar": "N"}
