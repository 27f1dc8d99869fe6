"""Validation of the explorer's arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from ..errors import InputError, create_unknown_name_error
from ..inputs.grouping import GroupingRule
from ..inputs.space import InputSpace
from ..methods import METHODS, get_method
from ..settings import Settings
from ..study import Study
from .budget import fit_to_budget
from .config import IMMUTABLE_STUDY_SETTINGS, ExplorerConfig

_MAX_MARKS = 5000
_VIEW_KEYS = ("output", "method", "index", "tab", "zoom", "modes")


def create_initial_config(
    model: Any, X: Any, y: Any, settings: dict[str, Any], choices: dict[str, Any]
) -> tuple[Study, ExplorerConfig]:
    """Return the study, and its configuration with ``choices``: methods, n, options, budget."""
    changes = {key: value for key, value in choices.items() if value is not None}
    if isinstance(model, str | PathLike):
        raise InputError(
            f"model is the path {str(model)!r}. To open a saved study, use "
            f"GSAExplorer(Study.load({str(model)!r}))."
        )
    if not isinstance(model, Study):
        study, groups = Study(model, X, y, **settings), settings.get("groups")
        rule = groups if isinstance(groups, GroupingRule) else None
        config = ExplorerConfig(study.settings, grouping_rule=rule)
    elif X is not None or y is not None or settings.keys() & IMMUTABLE_STUDY_SETTINGS:
        names = ", ".join(IMMUTABLE_STUDY_SETTINGS)
        raise InputError(f"A Study has its own X, y, {names}. Omit these arguments.")
    else:
        study, config = model, ExplorerConfig(model.settings)
        changes |= settings
    previous = study.explorer_session
    if previous is not None and previous.config.settings == study.settings:
        # The study's results may be previews of this configuration.
        config = replace(previous.config, uploads=(), budget=None)
        return study, fit_to_budget(study, config.with_changes(study, **changes), 0)
    state = study.view_state
    if sizes := {key: n for key, n in state.sample_sizes.items() if key in METHODS}:
        options = {key: state.options[key] for key in sizes.keys() & state.options}
        config = replace(config, options=options).with_changes(study, n=sizes)
    if study.latest_results:
        config = config.with_results(study, study.latest_results)
    return study, fit_to_budget(study, config.with_changes(study, **changes), 0)


def filter_existing_names(settings: Settings, names: Sequence[str]) -> list[str]:
    """Return those of ``names`` that are inputs or groups."""
    existing = {*settings.space.names, *settings.grouping.names} if names else ()
    return [name for name in names if name in existing]


def parse_selection(settings: Settings, names: Any) -> list[str]:
    names = list(map(str, [] if names is None else names if is_list_like(names) else [names]))
    for name in set(names).difference(filter_existing_names(settings, names)):
        raise create_unknown_name_error("input or group", name, settings.grouping.names)
    return list(dict.fromkeys(names))


def parse_marks(space: InputSpace, marks: Any) -> dict[str, int]:
    """Return ``{label: column index}`` from names or indices, or a dict of those by label."""
    if marks is None:
        return {}
    has_labels = isinstance(marks, Mapping)
    inputs = marks.values() if has_labels else marks if is_list_like(marks) else [marks]
    indices = [int(j) if isinstance(j, Integral) else space.get_index(j) for j in inputs]
    if invalid := [j for j in indices if not 0 <= j < len(space)]:
        raise InputError(f"marks has the index {invalid[0]}. Use 0 to {len(space) - 1:,}.")
    if len(indices) > _MAX_MARKS:
        raise InputError(f"marks has {len(indices):,} entries. Pass at most {_MAX_MARKS:,}.")
    labels = map(str, marks) if has_labels else (space.names[j] for j in indices)
    return dict(zip(labels, indices, strict=True))


def parse_view(space: InputSpace, view: Any) -> dict[str, Any]:
    """Return the choices in ``view`` as JSON. One that does not apply to a result has no effect."""
    if not isinstance(view, Mapping | None):
        raise InputError(f"view must be a dict such as {{'index': 'S1'}}, not {view!r}.")
    parsed: dict[str, Any] = {}
    for key, value in (view or {}).items():
        if key not in _VIEW_KEYS:
            raise create_unknown_name_error("key of view:", key, _VIEW_KEYS)
        if value is None:
            continue
        if key == "zoom":
            is_pair = np.shape(value) == (2,) and all(isinstance(j, Integral) for j in value)
            if not (is_pair and 0 <= value[0] < value[1] <= len(space)):
                raise InputError(
                    f"view['zoom'] is {value!r}. Use [start, stop], with integers "
                    f"0 <= start < stop <= {len(space):,}."
                )
            parsed[key] = list(map(int, value))
        elif key == "modes":
            if not isinstance(value, Mapping):
                raise InputError(f"view['modes'] must be a dict, not {value!r}.")
            parsed |= {key: {str(k): str(mode) for k, mode in value.items()}} if value else {}
        elif isinstance(value, float) and value.is_integer():
            parsed[key] = str(int(value))  # As JavaScript writes the label.
        else:
            parsed[key] = get_method(value).key if key == "method" else str(value)
    return parsed
