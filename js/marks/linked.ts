/** Props and handlers that link a mark to the shared hover and selection state. */
import type { Result } from "../protocol";
import type { Store, TooltipData } from "../store";
import { getColumns } from "../views/indices";
import { formatValue } from "./format";

/** Return tooltip rows for `input`: each sensitivity index of `result`, with its interval. */
export function getIndexRows(store: Store, result: Result, input: number): TooltipData["rows"] {
  const { data } = result;
  const readValue = (name: string) => data.getNumbers(name, { ...store.indexers.value, input })[0];
  return Object.entries(data.variables)
    .filter(([, { dims, attrs }]) => attrs.long_name && `${dims}`.match(/^input(,output)?$/))
    .filter(([name]) => !Number.isNaN(readValue(name)))
    .map(([name]) => {
      const interval = data.has(`${name}_low`)
        ? ` (${formatValue(readValue(`${name}_low`))} to ${formatValue(readValue(`${name}_high`))})`
        : "";
      return [data.getLabel(name), formatValue(readValue(name)) + interval];
    });
}

export function showTooltip(
  store: Store,
  event: MouseEvent,
  title: string,
  rows: TooltipData["rows"],
): void {
  store.tooltip.value = { x: event.clientX, y: event.clientY, title, rows };
}

export function clearHover(store: Store): void {
  store.hovered.value = null;
  store.tooltip.value = null;
}

/** Return props that make an SVG element a button. Without text it needs an `aria-label`. */
export function getButtonProps(
  onPress: (event: MouseEvent | KeyboardEvent) => void,
  pressed: boolean,
) {
  return {
    role: "button" as const,
    tabindex: 0,

    "aria-pressed": pressed,
    onClick(event: MouseEvent) {
      if (event.detail < 2) onPress(event);
    },
    onKeyDown(event: KeyboardEvent) {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      onPress(event);
    },
  };
}

/** Return `name` or, for a screened range, which has no name in the kernel, its inputs. */
export function getSelectableNames(store: Store, name: string): string[] {
  if (store.groups.value.has(name)) return [name];
  return getColumns(store, name).map((j) => store.metadata.value.inputs[j]);
}

/** As `store.selectInput`, but `name` can also be a screened range. */
export function selectMark(store: Store, name: string, event: MouseEvent | KeyboardEvent): void {
  const names = getSelectableNames(store, name);
  const isAdditive = event.ctrlKey || event.metaKey || event.shiftKey;
  if (names.length < 2) store.selectInput(name, event);
  else store.setSelection([...(isAdditive ? store.selection.value : []), ...names]);
}

/** Return hover, selection and tooltip props for the SVG element of input `name`. */
export function getLinkedProps(store: Store, name: string, getRows: () => TooltipData["rows"]) {
  const selection = store.selection.value;
  const names = selection.size ? getSelectableNames(store, name) : [];
  const selected = names.length > 0 && names.every((member) => selection.has(member));
  return {
    ...getButtonProps((event) => selectMark(store, name, event), selected),
    "data-input": name,
    "data-hover": store.hovered.value === name,
    "data-faded": selection.size > 0 && !selected,
    onPointerMove(event: PointerEvent) {
      store.hovered.value = name;
      showTooltip(store, event, name, getRows());
    },
    onPointerLeave: () => clearHover(store),
    onDblClick() {
      store.tooltip.value = null;
      store.splitGroup(name);
    },
  };
}
