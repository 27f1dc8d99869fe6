/** Row model of the input list. */
import type { Group } from "../protocol";

export interface Row {
  name: string;
  /** Number of members of a group; undefined for an input. */
  memberCount?: number;
  expanded?: boolean;
  /** Name of the group that contains this input. */
  parent?: string;
}

/** Return a case-insensitive substring matcher for `search`, in which `*` is a wildcard. */
export function createMatcher(search: string): (name: string) => boolean {
  const parts = search.trim().toLowerCase().split("*");
  return (name) => {
    const text = name.toLowerCase();
    let searchStart = 0;
    return parts.every((part) => {
      const matchIndex = text.indexOf(part, searchStart);
      searchStart = matchIndex + part.length;
      return matchIndex >= 0;
    });
  };
}

/** Return the rows matching `search`. A non-matching group expands to its matching members. */
export function listRows(
  inputs: string[],
  units: Group[],
  isGroup: (name: string) => boolean,
  isExpanded: (group: Group) => boolean,
  search: string,
  onlyNames?: ReadonlySet<string>,
): Row[] {
  const matchesSearch = search.trim() ? createMatcher(search) : () => true;
  const isMatch = (name: string) => (onlyNames?.has(name) ?? true) && matchesSearch(name);
  const rows: Row[] = [];
  for (const unit of units) {
    const { name, members } = unit;
    if (!isGroup(name)) {
      if (isMatch(name)) rows.push({ name });
      continue;
    }
    const groupMatches = isMatch(name);
    const expanded = !groupMatches || isExpanded(unit);
    const visibleMembers = expanded
      ? members.filter((j) => groupMatches || isMatch(inputs[j]))
      : [];
    if (groupMatches || visibleMembers.length > 0)
      rows.push({ name, memberCount: members.length, expanded });
    for (const j of visibleMembers) rows.push({ name: inputs[j], parent: name });
  }
  return rows;
}
