"""The edits that the front end can request. Each can be previewed and undone."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, create_unknown_name_error
from ..inputs import groups as rules
from ..report.rare_classes import unmask_output
from ..report.state import format_output_name
from ..study import Study
from .budget import fit_to_budget
from .config import MUTABLE_STUDY_SETTINGS
from .cost import estimate_cost
from .input_forms import is_form_unchanged, parse_declaration
from .session import Session

Groups = dict[str, list[str]]

_SETTING_LABELS = {"n": "sample size", "failed": "what a failed run does"}
_EDITABLE_SETTINGS = (*MUTABLE_STUDY_SETTINGS, "methods", "n", "options", "budget")
#: Splitting ungroups a group up to this size, and bisects a larger one.
_MAX_UNGROUP_SIZE = 4
_MAX_WILDCARDS = 4


class Edit(NamedTuple):
    """The undo label, the changes to the configuration, and the new selection (None keeps it)."""

    label: str
    changes: dict[str, Any]
    selection: list[str] | None = None


def set_settings(study: Study, **changes: Any) -> Edit:
    for key in changes.keys() - _EDITABLE_SETTINGS:
        raise create_unknown_name_error("setting", key, _EDITABLE_SETTINGS)
    changes = unmask_output(changes, study.create_context())
    if callable(study.output) and changes.get("output") == format_output_name(study.output):
        del changes["output"]
    return Edit("change " + ", ".join(_SETTING_LABELS.get(key, key) for key in changes), changes)


def set_input(study: Study, name: str, distribution: str, values: list[str]) -> Edit:
    if is_form_unchanged(study.inputs, name, distribution, values):
        return Edit(f"change {name}", {})
    declaration = parse_declaration(study.inputs, name, distribution, values)
    return Edit(f"change {name}", {"input": (name, declaration)})


def group_inputs(study: Study, names: list[str], target: str | None = None) -> Edit:
    """Merge ``names`` and ``target`` into one group. A custom name of ``target`` is kept."""
    groups, inputs = study.groups, study.inputs.names
    requested = set(expand_group_names(groups, [*names, target] if target else names))
    if unknown := requested.difference(inputs):
        raise InputError(f"There is no input or group {min(unknown)!r} any more.")
    members = [name for name in inputs if name in requested]
    if len(members) < 2:
        raise InputError("Select two or more inputs to group.")
    other_groups = ungroup_inputs(groups, members)
    name = _make_unique_name(suggest_group_name(members), {*other_groups, *inputs})
    if target in groups and target not in _get_generated_names(groups[target]):
        name = target
    return Edit(f"group {name}", {"groups": other_groups | {name: members}}, [name])


def move_inputs(study: Study, names: list[str], target: str | None) -> Edit:
    """Group ``names`` with the input or group ``target`` or, if it is None, ungroup them."""
    if target is not None:
        return group_inputs(study, names, target)
    return Edit("split", {"groups": ungroup_inputs(study.groups, names)}, [])


def split_groups(study: Study, names: list[str]) -> Edit:
    """Bisect each named group, or ungroup it if it is small."""
    groups, inputs = dict(study.groups), study.inputs.names
    for name in names:
        _check_group_exists(groups, name)
        if len(members := groups.pop(name)) > _MAX_UNGROUP_SIZE:
            for half in (members[: len(members) // 2], members[len(members) // 2 :]):
                groups[_make_unique_name(f"{half[0]}..{half[-1]}", {*groups, *inputs})] = half
    return Edit("split", {"groups": groups}, [])


def rename_group(study: Study, name: str, new_name: str) -> Edit:
    _check_group_exists(groups := study.groups, name)
    if not (new_name := new_name.strip()):
        raise InputError("A group needs a name.")
    if new_name != name and new_name in groups:
        raise InputError(f"There is already a group called {new_name!r}. Choose another name.")
    renamed = {new_name if key == name else key: members for key, members in groups.items()}
    return Edit(f"rename {name}", {"groups": renamed}, [new_name])


def group_by_rule(study: Study, rule: str, value: Any) -> Edit:
    groups: Any = None
    if rule == "pattern":
        groups = group_by_pattern(study.groups, study.inputs.names, value)
    elif rule in rules.__all__:
        groups = getattr(rules, rule)(value)
    elif rule != "none":
        raise create_unknown_name_error("rule", rule, [*rules.__all__, "pattern", "none"])
    return Edit("group by a rule", {"groups": groups}, [])


def explain_failures(study: Study) -> Edit:
    return Edit("explain the failures", {"output": np.isnan})


EDITS: dict[str, Callable[..., Edit]] = {
    "set_settings": set_settings,
    "group": group_inputs,
    "move": move_inputs,
    "split": split_groups,
    "rename": rename_group,
    "group_by": group_by_rule,
    "set_input": set_input,
    "explain_failures": explain_failures,
}


def apply_edit(session: Session, key: str, args: dict[str, Any]) -> Edit:
    session.sync_from_study()
    edit = EDITS[key](session.study, **args)
    config = session.config.with_changes(session.study, **edit.changes)
    if config.budget != session.config.budget:
        config = fit_to_budget(session.study, config, session.run_budget.used)
    session.apply_edit(edit.label, config)
    return edit


def restore_output(session: Session) -> None:
    """Return from `explain_failures` to the latest other output, and keep the edits since."""
    outputs = (config.settings.output for config in session.get_earlier_configs())
    output = next((output for output in outputs if output is not np.isnan), None)
    session.apply_edit("change output", session.config.with_changes(session.study, output=output))


def preview_edit(session: Session, edit: str, args: dict[str, Any]) -> dict[str, Any]:
    """Return an edit's cost and the groups that it would leave, without applying it."""
    config = session.config
    study = config.fork_study(session.study)
    config = config.with_changes(study, **EDITS[edit](study, **args).changes)
    grouping = config.settings.grouping
    names = [grouping.names[g] for g in (grouping.sizes > 1).nonzero()[0]]
    preview = estimate_cost(config.fork_study(study), config, session.timings).serialize()
    return preview | {"unitCount": len(grouping), "groupCount": len(names), "groupNames": names[:6]}


def expand_group_names(groups: Groups, names: Iterable[str]) -> list[str]:
    """Replace each group in ``names`` with its members."""
    return list(dict.fromkeys(member for name in names for member in groups.get(name, [name])))


def ungroup_inputs(groups: Groups, names: Iterable[str]) -> Groups:
    """Remove the named inputs, and the members of the named groups, from their groups."""
    removed = set(expand_group_names(groups, names))
    result: Groups = {}
    used_names = {*groups, *removed}
    for name in groups:
        members = [member for member in groups[name] if member not in removed]
        if len(members) == len(groups[name]):
            result[name] = members
        elif len(members) > 1:
            # A name that lists the members, or equals a removed one, no longer fits.
            if name in removed or name in _get_generated_names(groups[name]):
                name = _make_unique_name(_join_member_names(members), used_names)
                used_names.add(name)
            result[name] = members
    return result


def group_by_pattern(groups: Groups, inputs: Sequence[str], pattern: str) -> Groups:
    """Group matching names. ``*`` matches any text; each distinct ``(*)`` match is a group."""
    tokens = re.split(r"(\(\*\)|\*+)", pattern.strip())
    if len(tokens) // 2 > _MAX_WILDCARDS:
        raise InputError(f"A pattern can hold up to {_MAX_WILDCARDS} stars.")
    if len(tokens) == 1:
        tokens = ["", "*", *tokens, "*", ""]
    tokens[::2] = map(re.escape, tokens[::2])
    tokens[1::2] = ["(.*?)" if wildcard == "(*)" else ".*?" for wildcard in tokens[1::2]]
    regex = re.compile("".join(tokens), re.IGNORECASE | re.DOTALL)
    matches: Groups = {}
    for name in inputs:
        if match := regex.fullmatch(name):
            matches.setdefault(" ".join(match.groups()), []).append(name)
    matches = {key: members for key, members in matches.items() if len(members) > 1}
    if not matches:
        raise InputError(f"No two inputs share a match for {pattern!r}.")
    groups = ungroup_inputs(groups, [member for members in matches.values() for member in members])
    used_names = {*groups, *inputs}
    for key, members in matches.items():
        name = _make_unique_name(key or suggest_group_name(members), used_names)
        used_names.add(name)
        groups[name] = members
    return groups


def suggest_group_name(members: Sequence[str]) -> str:
    """Return the members' common leading words, such as "bill", or else their joined names."""
    prefix = os.path.commonprefix(list(members))  # noqa: RUF071
    words = re.match(r"(.*[^\W_])[\W_]", prefix)
    if words and len(words[1]) > 2 and len(members) <= 8:
        return words[1]
    return _join_member_names(members)


def _join_member_names(members: Sequence[str]) -> str:
    if len(members) <= 3:
        return " + ".join(members)
    return f"{members[0]} + {len(members) - 1:,} more"


def _get_generated_names(members: Sequence[str]) -> tuple[str, str]:
    return _join_member_names(members), f"{members[0]}..{members[-1]}"


def _check_group_exists(groups: Groups, name: str) -> None:
    if name not in groups:
        raise InputError(f"There is no group {name!r} any more.")


def _make_unique_name(name: str, used_names: Collection[str]) -> str:
    count = 1
    while (candidate := name if count == 1 else f"{name} {count}") in used_names:
        count += 1
    return candidate
