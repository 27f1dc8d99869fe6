/** Table of the second-order indices. */
import { useMemo } from "preact/hooks";
import { createColumnFormatter } from "../marks/format";
import { fitName } from "../marks/text";
import type { Result } from "../protocol";
import { useStore } from "../store";
import { Toolbar, usePage } from "./controls";
import { getPairs } from "./pairs";

export function PairTable({ result, pageSize }: { result: Result; pageSize: number }) {
  const store = useStore();
  const indexers = store.indexers.value;
  const pairs = useMemo(
    () => getPairs(result.data, indexers).sort((a, b) => b.value - a.value),
    [result, indexers],
  );
  const keys = useMemo(() => pairs.map(({ names }) => JSON.stringify(names)), [pairs]);
  const [pageKeys, firstRank, pager] = usePage(keys, pageSize);
  // These are shares of the variance, so further digits would show only rounding errors.
  const format = createColumnFormatter(0.1);
  return (
    <div class="gsa-pair-table">
      <Toolbar>
        <span class="gsa-note">Pairs, by {store.getMethod(result.method).title}</span>
        {pager}
      </Toolbar>
      <div class="gsa-table-box">
        <table class="gsa-table">
          <thead>
            <tr>
              <th scope="col" class="gsa-text-cell">
                pair
              </th>
              <th scope="col">only together (S2)</th>
              <th scope="col">95% interval</th>
            </tr>
          </thead>
          <tbody>
            {pairs
              .slice(firstRank, firstRank + pageKeys.length)
              .map(({ names, value, low, high }, i) => (
                <tr
                  key={pageKeys[i]}
                  data-pair={names.join(", ")}
                  data-selected={names.every((name) => store.selection.value.has(name))}
                  onClick={() => store.setSelection(names)}
                >
                  <td class="gsa-text-cell">
                    <button type="button" title={names.join(" × ")}>
                      {names.map((name) => fitName(store, name, 190)).join(" × ")}
                    </button>
                  </td>
                  <td>{format(value)}</td>
                  <td>{Number.isFinite(low + high) ? `${format(low)} to ${format(high)}` : "–"}</td>
                </tr>
              ))}
          </tbody>
        </table>
      </div>
    </div>
  );
}
