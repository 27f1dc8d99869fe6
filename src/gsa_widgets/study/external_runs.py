"""The methods of `Study` for runs that are made elsewhere."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..io.atomic import PathLike
from .state import StudyState

if TYPE_CHECKING:
    from ..external.run_status import Status


class ExternalRuns(StudyState):
    """Exports designs, and takes in their outputs or the user's own runs."""

    def export(
        self,
        path: PathLike,
        method: str = "sobol",
        n: int | None = None,
        *,
        missing: bool = False,
        overwrite: bool = False,
        **options: Any,
    ) -> Path:
        """Write a design: ``run_id``, then the inputs. Its last rows repeat some, to show noise.

        Parameters
        ----------
        path : path
            A .csv or .parquet file.
        method, n : optional
            As for `run`.
        missing : bool
            Write only the runs that the study has no outputs for.
        overwrite : bool
            Replace any file. By default, only an exported design without outputs is replaced.
        **options
            As for `run`.

        Returns
        -------
        pathlib.Path
            The file.

        Examples
        --------
        >>> pd.read_csv(Study(X={"a": (0, 1)}).export("design.csv", n=64)).columns.tolist()
        ['run_id', 'a']
        """
        from ..external.export import export_design

        return export_design(self.resolve_request(method, n, **options), path, missing, overwrite)

    def ingest(
        self,
        source: Any,
        outputs: str | Sequence[str] | Mapping[str, str] | None = None,
        *,
        sheet: str | None = None,
        decimal: str | None = None,
        missing: Any = None,
        encoding: str | None = None,
    ) -> Status:
        """Store outputs by ``run_id``, in any order and in any number of parts.

        A table with every input and no exported ids is added as by `add_runs`.

        Parameters
        ----------
        source : path, DataFrame or a list of those
            CSV, Excel or Parquet files, or tables.
        outputs : str, list of str or dict, optional
            The columns to take, or ``{output: column}``. By default, every column of numbers that
            is not an input.
        sheet, decimal : str, optional
            A workbook's sheet, and the decimal mark, where the file is ambiguous.
        missing : number, str or a list of those, optional
            Values that mark a failed run, such as -999. A far-off value of that kind is refused
            until it is named here, or accepted as data with ``""``.
        encoding : str, optional
            The encoding of a text file. The default is UTF-8.

        Returns
        -------
        Status
            How many of the design's runs the study now has.

        Examples
        --------
        >>> study = Study(X={"a": (0, 1), "b": (0, 1)})
        >>> runs = pd.read_csv(study.export("design.csv", n=64))
        >>> study.ingest(runs.assign(y=runs.a + 2 * runs.b))
        Sobol with n=64: all 256 runs are in.
        """
        from ..external.ingest import ingest_outputs

        options = {"sheet": sheet, "decimal": decimal, "missing": missing, "encoding": encoding}
        return ingest_outputs(self._evaluator, self.create_context(), source, outputs, **options)

    def add_runs(self, X: Any, y: Any = None, *, missing: Any = None) -> None:
        """Store runs from any design, for ``run("emulator")``. A live model must reproduce them.

        Parameters
        ----------
        X : table or array
            The inputs of each run: by name or, in an array, in the study's order.
        y : array-like, table, str or list of str, optional
            The raw outputs, with NaN for a failed run, or the names of their columns in ``X``. By
            default, every column of numbers in ``X`` that is not an input.
        missing : number, str or a list of those, optional
            As for `ingest`.

        Examples
        --------
        >>> study = Study(X={"a": (0, 1), "b": (0, 1)})
        >>> study.add_runs(pd.DataFrame({"b": [0.1, 0.7], "a": [0.5, 0.2]}), [0.7, 1.6])
        >>> study.evaluations
        2
        """
        from ..external.user_runs import add_runs

        add_runs(self._evaluator, self.create_context(), X, y, missing)

    def get_runs(self) -> pd.DataFrame:
        """List the stored runs: all added and suggested ones, and up to 4,096 of other designs.

        Returns
        -------
        pandas.DataFrame
            The inputs, then the raw outputs, in order of arrival. A failed run's are NaN.

        Examples
        --------
        >>> study = Study(X={"a": (0, 1), "b": (0, 1)})
        >>> study.add_runs([[0.5, 0.1]], [0.7])
        >>> study.get_runs()
             a    b    y
        0  0.5  0.1  0.7
        """
        from ..external.user_runs import get_runs

        self._evaluator.refresh_version()
        return get_runs(self.create_context())

    def suggest_runs(self, count: int = 8) -> pd.DataFrame:
        """Choose the next runs for the emulator, given the stored ones. Nothing is evaluated.

        Parameters
        ----------
        count : int
            The number of new runs.

        Returns
        -------
        pandas.DataFrame
            Their inputs. Pass them to `add_runs` with their outputs.

        Examples
        --------
        >>> Study(X={"a": (0, 1), "b": (0, 1)}).suggest_runs(8).shape
        (8, 2)
        """
        from ..external.user_runs import suggest_runs

        self._evaluator.refresh_version()
        return suggest_runs(self.create_context(), count)

    def status(self, method: str = "sobol", n: int | None = None, **options: Any) -> Status:
        """Count a design's finished, failed and missing runs.

        Parameters
        ----------
        method, n, **options
            As for `run`.

        Returns
        -------
        Status
            The counts, and the ids of the failed and missing runs.

        Examples
        --------
        >>> Study(X={"a": (0, 1), "b": (0, 1)}).status("sobol", n=64).missing
        256
        """
        from ..external.run_status import RunSet

        with self._evaluator.open_session():
            return RunSet.from_request(self.resolve_request(method, n, **options)).get_status()

    def evaluate(self, design: PathLike, to: PathLike, *, overwrite: bool = False) -> Path:
        """Run the model on an exported design, and write its outputs as `ingest` takes them.

        Parameters
        ----------
        design, to : path
            The file that `export` wrote, and the .csv or .parquet file to write.
        overwrite : bool
            Replace any file. By default, only one that `evaluate` wrote is replaced, and one with
            runs which this design lacks is kept under another name, with a warning.

        Returns
        -------
        pathlib.Path
            The file of outputs.

        Examples
        --------
        >>> study = Study(lambda x: x[:, 0], {"a": (0, 1)})
        >>> pd.read_csv(study.evaluate(study.export("design.csv"), "outputs.csv")).columns.tolist()
        ['run_id', 'y']
        """
        from ..external.evaluate import evaluate_file

        return self._evaluator.run_analysis(
            lambda: evaluate_file(self.create_context(), design, to, overwrite)
        )
