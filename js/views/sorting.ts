/** Sorting of table rows. */

export type CellValue = number | string;

const collator = new Intl.Collator(undefined, { numeric: true });

/** Sort `rows` by `getValue` in natural order ("x2" before "x10"), with blanks always last. */
export function sortRows<Row>(
  rows: Row[],
  getValue: (row: Row) => CellValue,
  descending: boolean,
): Row[] {
  const values = rows.map(getValue);
  const getBlankRank = (i: number) => Number(values[i] === "" || Number.isNaN(values[i]));
  const compareValues = (a: CellValue, b: CellValue) =>
    typeof a === "string" ? collator.compare(a, b as string) : a - (b as number) || 0;
  return [...rows.keys()]
    .sort(
      (a, b) =>
        getBlankRank(a) - getBlankRank(b) ||
        compareValues(values[a], values[b]) * (descending ? -1 : 1),
    )
    .map((i) => rows[i]);
}
