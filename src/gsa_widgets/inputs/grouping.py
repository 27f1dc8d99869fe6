"""A partition of the inputs into named groups."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._types import EncodedRows, IndexArray
from ..errors import InputError
from .space import InputSpace


@dataclass(frozen=True)
class GroupingRule:
    """A function from an input space to groups. Its ``repr`` is the call that created it."""

    call_source: str
    apply: Callable[[InputSpace], Mapping[str, Iterable[str]]]

    def __repr__(self) -> str:
        return self.call_source


@dataclass(frozen=True, eq=False)
class Grouping:
    """The ``names`` of the groups and ungrouped inputs, in order of first appearance.

    ``labels[j]`` is the index in ``names`` of the group that contains column ``j``. ``tied_names``
    lists the groups that the study formed, because the model fails if their inputs move apart.
    """

    names: tuple[str, ...]
    labels: IndexArray
    tied_names: tuple[str, ...] = ()

    @classmethod
    def from_groups(
        cls, space: InputSpace, groups: Mapping[Any, Any] | GroupingRule | None = None
    ) -> Grouping:
        """Validate ``{name: [inputs]}`` or apply a rule. Each other input is its own group."""
        d = len(space)
        groups = groups.apply(space) if isinstance(groups, GroupingRule) else groups
        if groups is not None and not isinstance(groups, Mapping):
            raise InputError(
                "groups must be a dict such as {'bill': ['bill_length', 'bill_depth']}, or a rule "
                f"such as groups.blocks(200), not a {type(groups).__name__}."
            )
        if not groups:
            return cls(space.names, np.arange(d))
        group_ids = list(range(d))
        names = [*space.names, *map(str, groups)]
        for group_id, (name, members) in enumerate(groups.items(), d):
            members = list(members) if pd.api.types.is_list_like(members) else [members]
            if not members:
                raise InputError(f"Group {name!r} is empty. Add inputs to it, or remove it.")
            for member in members:
                try:
                    j = space.get_index(member)
                except InputError as error:
                    raise InputError(f"In group {name!r}: {error}") from None
                if group_ids[j] not in (j, group_id):
                    raise InputError(
                        f"Input {names[j]!r} is in both {names[group_ids[j]]!r} and {name!r}. "
                        "Groups cannot overlap: remove it from one."
                    )
                group_ids[j] = group_id
        labels, used = pd.factorize(np.array(group_ids))
        used_names = pd.Index([names[group_id] for group_id in used])
        if used_names.has_duplicates:
            raise InputError(
                f"Group {used_names[used_names.duplicated()][0]!r} has the name of an input "
                "outside it, or of another group. Rename the group."
            )
        return cls(tuple(used_names.tolist()), labels)

    def __len__(self) -> int:
        return len(self.names)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Grouping)
            and self.names == other.names
            and np.array_equal(self.labels, other.labels)
        )

    @property
    def has_groups(self) -> bool:
        """Whether any group holds more than one input."""
        return len(self.names) < len(self.labels)

    @cached_property
    def sizes(self) -> IndexArray:
        """The number of inputs in each group."""
        return np.bincount(self.labels)

    @cached_property
    def order(self) -> IndexArray:
        """The column indices, sorted by group."""
        return np.argsort(self.labels, kind="stable")

    @cached_property
    def starts(self) -> IndexArray:
        """The offset of each group in ``order``."""
        return self.sizes.cumsum() - self.sizes

    def get_members(self, group: int) -> IndexArray:
        """Return the column indices of ``group``."""
        return self.order[self.starts[group] : self.starts[group] + self.sizes[group]]

    def sum_by_group(self, values: EncodedRows) -> EncodedRows:
        """Sum the last axis of ``values``, which runs over columns, within each group."""
        if not self.has_groups:
            return values
        return np.add.reduceat(values.take(self.order, axis=-1), self.starts, axis=-1)

    def to_dict(self, space: InputSpace) -> dict[str, list[str]]:
        """Return ``{name: [inputs]}``, omitting ungrouped inputs."""
        groups: dict[str, list[str]] = {}
        for name, label in zip(space.names, self.labels.tolist(), strict=True):
            groups.setdefault(self.names[label], []).append(name)
        return {name: members for name, members in groups.items() if members != [name]}
