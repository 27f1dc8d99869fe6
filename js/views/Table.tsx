import { max } from "d3-array";
import { useMemo, useState } from "preact/hooks";
import { createColumnFormatter } from "../marks/format";
import { fitName } from "../marks/text";
import type { Result } from "../protocol";
import { type Store, useStore } from "../store";
import { Picker, Toolbar, usePage } from "./controls";
import { getIndexNames, getSymbol, readIndex, readLabels } from "./indices";
import { PairTable } from "./PairTable";
import { type CellValue, sortRows } from "./sorting";
import type { View } from "./view";

interface Column {
  key: string;
  title: string;
  isText?: boolean;
  getValue(name: string): CellValue;
  formatCell?(name: string): string;
  formatInterval?(name: string): string;
}

const NAME_COLUMN: Column = {
  key: "input",
  title: "input",
  isText: true,
  getValue: (name) => name,
};

function createColumns(store: Store, result: Result, detailed: boolean): Column[] {
  const { data, method } = result;
  const indexers = store.indexers.value;
  const getRow = (name: string) => data.indexOf("input", name);
  const sdNames = getIndexNames(result).map((index) => `${index}_sd`);
  const extraNames = detailed
    ? [...sdNames, "noise_floor"].filter(
        (name) => data.has(name) && data.getVariable(name).dims.includes("input"),
      )
    : [];
  const numericColumns = [...getIndexNames(result), ...extraNames].map((index): Column => {
    const { value, low, high } = readIndex(data, index, indexers);
    const format = createColumnFormatter(max(value, Math.abs) ?? NaN);
    const label = index === "noise_floor" ? "noise floor" : data.getLabel(index);
    return {
      key: `${method} ${index}`,
      title:
        label === index || extraNames.includes(index) ? label : `${label} (${getSymbol(index)})`,
      getValue: (name) => value[getRow(name)] ?? NaN,
      formatCell: (name) => format(value[getRow(name)]),
      formatInterval: (name) =>
        low !== value && Number.isFinite(low[getRow(name)])
          ? `${format(low[getRow(name)])} to ${format(high[getRow(name)])}`
          : "",
    };
  });
  const textNames = ["verdict", "role"].filter((name) => detailed && data.has(name));
  return [
    ...numericColumns,
    ...textNames.map((title): Column => {
      const texts = readLabels(data, title, indexers);
      return {
        key: `${method} ${title}`,
        title,
        isText: true,
        getValue: (name) => texts[getRow(name)] ?? "",
      };
    }),
  ];
}

function Table({ compact }: { compact: boolean }) {
  const store = useStore();
  const [results, primary] = [store.results.value, store.primary.value as Result];
  const [methodFilter, setMethodFilter] = useState("");
  const { columnGroups, names } = useMemo(() => {
    const filteredResult = store.getResult(methodFilter);
    const visibleResults = filteredResult ? [filteredResult] : [...new Set([primary, ...results])];
    const columnGroups = visibleResults.map((result) => ({
      method: result.method,
      columns: createColumns(store, result, visibleResults.length === 1),
    }));
    return {
      columnGroups,
      names: [...new Set(visibleResults.flatMap(({ data }) => data.getStrings("input")))],
    };
  }, [results, primary, methodFilter, store.indexers.value]);
  const columns = columnGroups.flatMap((group) => group.columns);
  const [sort, setSort] = useState({ key: "", descending: true });
  const sortColumn = [NAME_COLUMN, ...columns].find(({ key }) => key === sort.key) ?? columns[0];
  const descending = sortColumn.key === sort.key ? sort.descending : true;
  const sorted = useMemo(
    () => sortRows(names, sortColumn.getValue, descending),
    [names, sortColumn, descending],
  );
  const [rows, , pager] = usePage(sorted, compact ? 6 : store.pageSize.value);
  const renderHeader = (column: Column) => (
    <th
      key={column.key}
      scope="col"
      class={column.isText ? "gsa-text-cell" : ""}
      aria-sort={column === sortColumn ? (descending ? "descending" : "ascending") : undefined}
    >
      <button
        type="button"
        onClick={() =>
          setSort({
            key: column.key,
            descending: column === sortColumn ? !descending : !column.isText,
          })
        }
      >
        {column.title}
        {column === sortColumn && (
          <span aria-hidden="true">{descending ? "\u00a0↓" : "\u00a0↑"}</span>
        )}
      </button>
    </th>
  );
  const pairResult = columnGroups
    .map(({ method }) => store.getResult(method))
    .find((result) => result?.data.has("S2"));
  const getTitle = (method: string) => store.getMethod(method).title;
  return (
    <>
      <Toolbar>
        {results.length > 1 && (
          <Picker
            label="Methods in the table"
            value={store.getResult(methodFilter)?.method ?? ""}
            choices={[
              ["", "All methods"],
              ...results.map(({ method }): [string, string] => [
                method,
                `${getTitle(method)} in full`,
              ]),
            ]}
            onChange={setMethodFilter}
          />
        )}
        {pager}
      </Toolbar>
      <div class="gsa-table-box">
        <table class="gsa-table">
          <thead>
            <tr>
              <td />
              {columnGroups.map(({ method, columns }) => (
                <th key={method} scope="colgroup" colSpan={columns.length}>
                  {getTitle(method)}
                </th>
              ))}
            </tr>
            <tr>{[NAME_COLUMN, ...columns].map(renderHeader)}</tr>
          </thead>
          <tbody>
            {rows.map((name) => (
              <tr
                key={name}
                data-input={name}
                data-hover={store.hovered.value === name}
                data-selected={store.selection.value.has(name)}
                onClick={(event) => store.selectInput(name, event)}
                onPointerEnter={() => {
                  store.hovered.value = name;
                }}
                onPointerLeave={() => {
                  store.hovered.value = null;
                }}
              >
                <th scope="row">
                  <button type="button" title={name} aria-pressed={store.selection.value.has(name)}>
                    <span
                      aria-hidden="true"
                      class="gsa-table-dot"
                      style={{ background: store.getColor(name) }}
                    />
                    {fitName(store, name, 190)}
                  </button>
                </th>
                {columns.map(({ key, isText, getValue, formatCell = getValue, formatInterval }) => (
                  <td key={key} class={isText ? "gsa-text-cell" : ""}>
                    {formatCell(name)}
                    {formatInterval && <small>{formatInterval(name)}</small>}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {!compact && pairResult && <PairTable result={pairResult} pageSize={store.pageSize.value} />}
    </>
  );
}

export const tableView: View = {
  id: "table",
  title: "Table",
  getHelp: () => "Every index, with its 95% interval below it; click a heading to sort by it.",
  isAvailable: (store) => store.primary.value !== undefined,
  Component: Table,
};
