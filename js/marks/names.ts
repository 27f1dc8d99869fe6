/** Abbreviation of names that keeps the parts in which they differ. */

/** Characters kept on each side of a difference, if its word is longer. */
const MAX_CONTEXT_LENGTH = 8;

const differenceCache = new WeakMap<string[], Map<string, number[]>>();

/** Return the distinct offsets at which `name` first differs from one of `peers`. */
export function findDifferences(name: string, peers: string[]): number[] {
  const offsetsByName = differenceCache.get(peers) ?? new Map<string, number[]>();
  differenceCache.set(peers, offsetsByName);
  if (!offsetsByName.has(name)) {
    const offsets = new Set<number>();
    for (const peer of peers) {
      let offset = 0;
      while (offset < name.length && name[offset] === peer[offset]) offset++;
      if (offset < name.length) offsets.add(offset);
    }
    offsetsByName.set(name, [...offsets]);
  }
  return offsetsByName.get(name) as number[];
}

/**
 * Return the longest abbreviation of `name` that `fits`. It keeps first the characters at the
 * offsets in `differences`, then the rest of their words, then the two ends.
 */
export function abbreviateName(
  name: string,
  fits: (text: string) => boolean,
  differences: number[] = [],
): string {
  if (fits(name)) return name;
  const characters = Array.from(name.matchAll(/./gsu), ({ 0: text, index }) => {
    const getDistance = (offset: number) => {
      const between = name.slice(Math.min(index, offset), Math.max(index, offset) + 1);
      const isInWord = between.length <= MAX_CONTEXT_LENGTH && /^[\p{L}\p{N}]+$/u.test(between);
      return isInWord || index === offset ? between.length : Infinity;
    };
    const endDistance = MAX_CONTEXT_LENGTH + 1 + Math.min(index, name.length - index - 0.5);
    return { text, cost: Math.min(endDistance, ...differences.map(getDistance)), isKept: false };
  });
  const joinKept = () =>
    characters
      .map(({ text, isKept }, i) =>
        isKept ? text : characters[i - 1]?.isKept === false ? "" : "…",
      )
      .join("");
  let abbreviation = "…";
  // Among equal costs, later differences come first: they separate the most similar names.
  for (const character of characters.toReversed().sort((a, b) => a.cost - b.cost)) {
    character.isKept = true;
    if (!fits(joinKept())) break;
    abbreviation = joinKept();
  }
  return abbreviation;
}
