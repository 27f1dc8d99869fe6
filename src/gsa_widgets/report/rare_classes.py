"""Aliases for the rare classes of ``y``, whose names may not appear in a report or a notebook."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import xarray as xr

from ..methods.context import AnalysisContext
from ..settings import ViewState
from .view_source import ViewSource


def get_class_aliases(context: AnalysisContext) -> Mapping[str, str]:
    return {} if context.observed is None else context.observed.rare_class_aliases


def mask_source(source: ViewSource) -> ViewSource:
    """Return ``source`` with aliases in what it displays. Its context keeps the names."""
    if source.include_rows or not (aliases := get_class_aliases(source.context)):
        return source
    return replace(
        source,
        settings=replace(source.settings, output=rename_labels(source.settings.output, aliases)),
        view_state=mask_view_state(source.view_state, aliases),
        results=mask_datasets(source.results, aliases),
        output_labels=rename_labels(source.output_labels, aliases),
    )


def mask_view_state(state: ViewState, aliases: Mapping[str, str]) -> ViewState:
    return replace(state, view=_rename_output(state.view, aliases))


def unmask_output(values: Mapping[str, Any], context: AnalysisContext) -> dict[str, Any]:
    """Return a front end's ``values`` with the class's name in place of an alias in "output"."""
    names = {alias: name for name, alias in get_class_aliases(context).items()}
    return _rename_output(values, names)


def rename_labels(labels: Any, names: Mapping[str, str]) -> Any:
    """Rename a label, or each in a list. Any other value is returned as it is."""
    if names and isinstance(labels, list | tuple):
        return [rename_labels(label, names) for label in labels]
    return names.get(labels, labels) if isinstance(labels, str) else labels


def mask_datasets(value: Any, aliases: Mapping[str, str]) -> Any:
    """Rename the outputs of each Dataset in nested dicts and lists, and in its notes."""
    if not aliases:
        return value
    if not isinstance(value, xr.Dataset):
        if isinstance(value, Mapping):
            return {key: mask_datasets(item, aliases) for key, item in value.items()}
        return [mask_datasets(x, aliases) for x in value] if isinstance(value, list) else value
    attrs = _rename_output(value.attrs, aliases)
    for name, alias in aliases.items():
        for key, quoted in ("notes", repr(name)), ("note_records", json.dumps(repr(name))[1:-1]):
            if key in attrs:
                attrs[key] = attrs[key].replace(quoted, repr(alias))
    if "output" in value.coords:
        labels = rename_labels(value["output"].to_numpy().tolist(), aliases)
        value = value.assign_coords(output=(value["output"].dims, labels))
    return value.assign_attrs(attrs)


def _rename_output(values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {key: rename_labels(x, names) if key == "output" else x for key, x in values.items()}
