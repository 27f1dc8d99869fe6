"""``%gsa`` and ``%%gsa``."""

import argparse
import ast
import re
from functools import partial
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

from ..errors import InputError
from ..inputs import groups
from ..report.codegen.namespace import Argument
from ..study import Study
from .explorer import GSAExplorer
from .formula import formula

_TOKEN_PATTERN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.""", re.DOTALL)


def split_arguments(line: str) -> list[str]:
    """Split at spaces outside brackets and quotes, so that an argument can be any expression."""
    words = [""]
    depth = 0
    for token in _TOKEN_PATTERN.findall(line):
        if token == "#" and not depth:
            break
        depth = max(0, depth + (token in "([{") - (token in ")]}"))
        if token.isspace() and not depth:
            words.append("")
        else:
            words[-1] += token
    return [word for word in words if word]


def _unquote_path(word: str) -> str:
    return word[1:-1] if word[:1] in ("'", '"') and word[-1] == word[0] else word


_path_argument = partial(argument, metavar="PATH", type=_unquote_path)


@magics_class
class GSAMagics(Magics):
    """Adds ``%gsa`` and ``%%gsa`` to IPython."""

    shell: InteractiveShell

    @magic_arguments()
    @argument("objects", nargs="*", metavar="model X [y]", help="Python names or expressions")
    @argument("-m", "--methods", help="separated by commas, the leading one first: sobol,morris")
    @argument("-n", type=int, help="the leading method's sample size")
    @argument("--budget", type=int, help="the most model runs to make")
    @argument("--groups", help="an expression: {'bill': ['length', 'depth']} or blocks(200)")
    @argument("--output", help="the quantity of interest: a class, an output, logit or a function")
    @argument("--sampling", choices=["auto", "independent", "data"], help="how rows are drawn")
    @argument("--constraint", help='the feasible rows: "a + b < 1" in quotes, or a function')
    @argument("--seed", type=int, help="the random seed")
    @argument("--failed", choices=["raise", "drop"], help="what a failed run does")
    @argument("--one-row", action="store_true", help="the model takes one row at a time")
    @argument("--foreground", action="store_true", help="run the model on the main thread")
    @_path_argument("--cache", help="a file that keeps evaluations across restarts")
    @argument("--stochastic", choices=["yes", "no"], help="whether the model is noisy")
    @argument("--probe-count", type=int, help="the rows to repeat, to detect noise or a change")
    @argument("--timeout", type=float, help="the seconds after which one run has failed")
    @_path_argument("--depends-on", action="append", help="a file that the model reads")
    @_path_argument(
        "--cv", metavar="COLUMN", help="with data alone: a column to hold out by, or a splitter"
    )
    @_path_argument("--export", help="write the design as .csv or .parquet")
    @argument("--overwrite", action="store_true", help="let --export replace any file")
    @_path_argument("--ingest", action="append", help="read outputs by run_id")
    @argument("--cells", action="store_true", help="insert a cell that makes the round trip")
    @argument("--wait", action="store_true", help="finish before the next cell runs")
    @argument("--as", dest="name", help="keep the explorer in this variable")
    @argument("-h", "--help", action="store_true", help="show this help")
    @no_var_expand
    @line_cell_magic
    def gsa(self, line: str, cell: str | None = None) -> None:
        """Explore which inputs drive a model.

        Parameters
        ----------
        line : str
            The objects and flags that ``%gsa --help`` lists.
        cell : str, optional
            For ``%%gsa``, the source of the model.

        Examples
        --------
        With a model and its data, data alone, or a Study::

            %gsa model X --methods sobol,morris -n 2048 --as explorer
            %gsa None X y
            %gsa study

        As a cell magic it takes the inputs, and the cell is the model, written in their names::

            %%gsa {"x1": (-3.14, 3.14), "x2": (-3.14, 3.14), "x3": (-3.14, 3.14)}
            sin(x1) + 7*sin(x2)**2 + 0.1*x3**4*sin(x1)
        """
        parser = self.gsa.parser
        options = parser.parse_intermixed_args(split_arguments(line))
        if options.help or not (line.strip() or cell):
            print(parser.format_help())
            return
        if options.name is not None and not options.name.isidentifier():
            raise UsageError(f"--as takes a variable name, not {options.name!r}.")
        try:
            self._create_explorer(options, cell)
        except InputError as error:
            raise UsageError(str(error)) from None

    def _create_explorer(self, options: argparse.Namespace, cell: str | None) -> None:
        sources = [source.rstrip(",") for source in options.objects]
        if len(sources) not in ((1, 2, 3) if cell is None else (1,)):
            raise UsageError(
                "Give a model and its inputs, as in: %gsa model X"
                if cell is None
                else "Give the inputs alone, as in: %%gsa problem. The cell's body is the model."
            )
        objects: list[Any] = [self._evaluate_expression(source) for source in sources]
        if len(objects) == 1 and cell is None and not isinstance(objects[0], Study):
            raise UsageError(f"Give the model's inputs too, as in: %gsa {sources[0]} X")
        variables = self.shell.user_ns
        arguments = [
            Argument.from_expression(*pair, variables)
            for pair in zip(objects, sources, strict=True)
        ]
        if cell is not None:
            objects.insert(0, formula(cell, objects[0], variables))
            source = f"formula({cell.strip()!r}, {sources[0]}, globals())"
            arguments.insert(0, Argument(objects[0], source, arguments[0].bindings, ["formula"]))
        keywords = _get_given_options(options, "n", "budget", "sampling", "seed", "failed")
        if options.methods is not None:
            keywords["methods"] = re.findall(r"[\w-]+", options.methods)
        if options.groups is not None:
            rules = {"groups": groups} | {name: getattr(groups, name) for name in groups.__all__}
            keywords["groups"] = self._evaluate_expression(options.groups, rules)
        if options.output is not None:
            keywords["output"] = self._parse_output_option(options.output)
        immutable = _get_given_options(options, "cache", "probe_count", "depends_on", "timeout")
        if options.one_row and cell is None:
            immutable["vectorized"] = False
        if options.foreground:
            immutable["background"] = False
        if options.stochastic:
            immutable["stochastic"] = options.stochastic == "yes"
        if options.cv is not None:
            is_column = len(objects) > 1 and options.cv in list(getattr(objects[1], "columns", ()))
            immutable["cv"] = options.cv if is_column else self._evaluate_expression(options.cv)
        if options.constraint is not None:
            immutable["constraint"] = self._evaluate_expression(options.constraint)
        explorer = GSAExplorer(*objects, **(keywords | immutable))
        parameters = ("study",) if isinstance(objects[0], Study) else ("model", "X", "y")
        expressions = {key: repr(value) for key, value in immutable.items() if key != "background"}
        if not isinstance(immutable.get("cv", ""), str):
            expressions["cv"] = options.cv
        if options.constraint is not None:
            expressions["constraint"] = options.constraint
        if callable(keywords.get("output")):
            expressions["output"] = options.output
        explorer.generated_code.variables = variables
        explorer.generated_code.arguments = dict(zip(parameters, arguments, strict=False)) | {
            key: Argument.from_expression((keywords | immutable)[key], expression, variables)
            for key, expression in expressions.items()
        }
        if options.name:
            self.shell.user_ns[options.name] = explorer
        self._transfer_files(explorer, options)
        display(explorer)
        if options.wait:
            explorer.wait()

    def _transfer_files(self, explorer: GSAExplorer, options: argparse.Namespace) -> None:
        if options.ingest:
            print(explorer.file_transfer.uploads.ingest_sources(options.ingest))
        method = explorer.session.config.methods[0]
        if options.export:
            path = explorer.file_transfer.save_design(
                method, options.export, "all", options.overwrite
            )
            print(f"The design is in {path}")
        if options.cells:
            cells = explorer.generated_code.generate_round_trip_cells(explorer, method)
            self.shell.set_next_input("\n\n".join(f"# {c['title']}\n{c['code']}" for c in cells))

    def _evaluate_expression(self, source: str, defaults: dict[str, Any] | None = None) -> Any:
        namespace = self.shell.user_ns
        missing = {name: item for name, item in (defaults or {}).items() if name not in namespace}
        try:
            return eval(source, namespace, missing)
        except Exception as error:
            raise UsageError(f"Cannot evaluate {source}: {type(error).__name__}: {error}") from None

    def _parse_output_option(self, source: str) -> Any:
        """Parse a label, which may be unquoted, or a function's name or parenthesized source."""
        if source.startswith("("):
            return self._evaluate_expression(source)
        # "logit" is the built-in option, even if the notebook imports scipy.special.logit.
        if source != "logit" and callable(self.shell.user_ns.get(source)):
            return self.shell.user_ns[source]
        try:
            return ast.literal_eval(source)
        except (SyntaxError, ValueError):
            return source


def _get_given_options(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}
