"""A study's settings: validated on assignment, and frozen into one value."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import xarray as xr

from .designs.rejection import validate_feasible_region
from .errors import InputError, create_unknown_name_error, validate_integer
from .evaluation.evaluator import Evaluator
from .inputs.from_declaration import redeclare_input
from .inputs.grouping import Grouping, GroupingRule
from .inputs.sampler import SAMPLING_MODES
from .inputs.space import InputSpace
from .models.output_transform import OutputSelector, select_output_columns

GroupSpec: TypeAlias = Mapping[Any, Any] | GroupingRule | None


@dataclass(frozen=True)
class Settings:
    """Everything but the model that a result depends on."""

    space: InputSpace
    grouping: Grouping
    output: OutputSelector = None
    sampling: str = "auto"
    seed: int = 0
    failed: str = "raise"


@dataclass(frozen=True)
class ViewState:
    """What the explorer shows of a study. No result depends on it, and its fields are JSON.

    The widget, its snapshot, generated code, the report and a saved study all read this one value.
    """

    title: str | None = None
    #: Column indices by label.
    marks: Mapping[str, int] = field(default_factory=dict)
    #: The displayed ``output``, ``method``, ``index``, ``tab``, ``zoom`` and ``modes``, if chosen.
    view: Mapping[str, Any] = field(default_factory=dict)
    #: The size and options of each chosen method, the primary one first. Empty if they are advised.
    sample_sizes: Mapping[str, int] = field(default_factory=dict)
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def serialize_view(self) -> dict[str, Any]:
        """Return what the front end reads. Pairs keep their order in JavaScript, unlike keys."""
        return {**self.view, "marks": list(self.marks.items())}

    def sort_methods(self, keys: Iterable[str]) -> list[str]:
        """Sort ``keys`` with the displayed method first, and then as they were chosen."""
        keys = list(keys)
        order = dict.fromkeys([self.view.get("method"), *self.sample_sizes, *keys])
        return [key for key in order if key in keys]


class EditableSettings:
    """The settings of a `Study`. An invalid value changes nothing; a new one clears the results."""

    _settings: Settings
    _evaluator: Evaluator
    _results: dict[str, xr.Dataset]
    view_state = ViewState()

    @property
    def settings(self) -> Settings:
        """All the settings as one value. An earlier one, or a fork's, can be assigned."""
        return self._settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        if settings != self._settings:
            self._settings, self._results = settings, {}

    @property
    def inputs(self) -> InputSpace:
        """The inputs: their ``names``, and a description of each from ``input(j)``."""
        return self._settings.space

    @property
    def groups(self) -> dict[str, list[str]]:
        """``{name: [inputs]}``. Assign a dict, a rule or None to regroup."""
        return self.grouping.to_dict(self.inputs)

    @groups.setter
    def groups(self, groups: GroupSpec) -> None:
        self._update_settings(grouping=Grouping.from_groups(self.inputs, groups))

    @property
    def grouping(self) -> Grouping:
        """The groups and ungrouped inputs, in the order of a result's ``input`` dimension."""
        return self._settings.grouping

    @property
    def output(self) -> OutputSelector:
        """The quantity of interest."""
        return self._settings.output

    @output.setter
    def output(self, output: OutputSelector) -> None:
        schema = self._evaluator.schema
        if schema is not None and not callable(output):
            select_output_columns(output, schema)
        self._update_settings(output=getattr(output, "tolist", lambda: output)())

    @property
    def sampling(self) -> str:
        """``"auto"``, ``"independent"`` or ``"data"``. Each result says which was used."""
        return self._settings.sampling

    @sampling.setter
    def sampling(self, sampling: str) -> None:
        if sampling not in SAMPLING_MODES:
            raise create_unknown_name_error("sampling", sampling, SAMPLING_MODES)
        if sampling == "data" and self.inputs.data is None and self.inputs.correlation is None:
            raise InputError("sampling='data' needs X to be data, or to state a correlation.")
        self._update_settings(sampling=sampling)

    @property
    def seed(self) -> int:
        """Determines every random draw."""
        return self._settings.seed

    @seed.setter
    def seed(self, seed: int) -> None:
        self._update_settings(seed=validate_integer("seed", seed, 0))

    @property
    def failed(self) -> str:
        """What a failed run does: ``"raise"``, or ``"drop"`` its block of the design."""
        return self._settings.failed

    @failed.setter
    def failed(self, failed: str) -> None:
        if failed not in ("raise", "drop"):
            raise create_unknown_name_error("choice for failed:", failed, ("raise", "drop"))
        self._update_settings(failed=failed)

    def set_input(self, name: str, declaration: Any) -> None:
        """Give one input a new range, distribution or levels.

        Parameters
        ----------
        name : str
            The input.
        declaration : tuple, distribution or Levels
            As in a declared ``X``.

        Examples
        --------
        >>> study = Study(lambda x: x[:, 0] + x[:, 1], {"a": (0, 1), "b": (0, 1)})
        >>> study.set_input("b", (0, 2))
        >>> study.run("sobol").ST.round(2).values
        array([0.2, 0.8])
        """
        space = redeclare_input(self.inputs, name, declaration)
        validate_feasible_region(space, self.sampling)
        self._update_settings(space=space)

    def retain_results(self, methods: Collection[str]) -> None:
        """Drop the results of all other methods, whose runs have changed."""
        self._results = {key: item for key, item in self._results.items() if key in methods}

    def _update_settings(self, **changes: Any) -> None:
        self.settings = replace(self._settings, **changes)
