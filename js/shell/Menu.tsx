import { useEffect, useRef, useState } from "preact/hooks";
import { type Store, useStore } from "../store";

export interface MenuItem {
  label: string;
  isAvailable(store: Store): boolean;
  /** `root` is the widget's root element. A thrown error is displayed in the widget. */
  onSelect(store: Store, root: HTMLElement): void | Promise<void>;
}

export function Menu({ label, items }: { label: string; items: MenuItem[] }) {
  const store = useStore();
  const [open, setOpen] = useState(false);
  const ref = useRef<HTMLDivElement>(null);
  const getButtons = () => [...(ref.current?.querySelectorAll("button") ?? [])];
  useEffect(() => getButtons()[1]?.focus(), [open]);
  const closeMenu = () => {
    getButtons()[0].focus();
    setOpen(false);
  };
  const selectItem = async (item: MenuItem) => {
    closeMenu();
    try {
      await item.onSelect(store, ref.current?.closest(".gsa") as HTMLElement);
    } catch (error) {
      store.actionError.value = (error as Error).message;
    }
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const itemButtons = getButtons().slice(1);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      const focusedIndex = itemButtons.indexOf(event.target as HTMLButtonElement);
      itemButtons.at((focusedIndex + step) % itemButtons.length)?.focus();
    } else if (event.key === "Escape") closeMenu();
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  const availableItems = items.filter((item) => item.isAvailable(store));
  return (
    <div
      ref={ref}
      class="gsa-menu"
      onFocusOut={(event) => ref.current?.contains(event.relatedTarget as Node) || setOpen(false)}
    >
      <button
        type="button"
        aria-haspopup="menu"
        aria-expanded={open}
        disabled={availableItems.length === 0}
        onClick={() => setOpen(!open)}
      >
        {label} <span aria-hidden="true">▾</span>
      </button>
      {open && (
        <div role="menu" aria-label={label} onKeyDown={onKeyDown}>
          {availableItems.map((item) => (
            <button
              key={item.label}
              type="button"
              role="menuitem"
              // Safari does not focus a clicked button, so the menu would close before the click.
              onMouseDown={(event) => event.preventDefault()}
              onClick={() => selectItem(item)}
            >
              {item.label}
            </button>
          ))}
        </div>
      )}
    </div>
  );
}
