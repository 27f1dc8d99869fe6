import type { RefObject } from "preact";
import { useEffect, useRef } from "preact/hooks";

/**
 * Focus the element of the returned ref when its focused control is disabled or removed. Otherwise
 * key events, such as Ctrl+Z after the Group button, would go to the page.
 */
export function useFocusFallback(): RefObject<HTMLDivElement | null> {
  const ref = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const root = ref.current as HTMLDivElement;
    let focused: Element | null = null;
    root.addEventListener("focusin", (event) => {
      focused = event.target as Element;
    });
    const observer = new MutationObserver(() => {
      if (!focused || (focused.isConnected && !focused.matches(":disabled"))) return;
      const isLost = [focused, document.body].includes(document.activeElement as Element);
      focused = null;
      if (isLost) root.focus({ preventScroll: true });
    });
    observer.observe(root, { subtree: true, childList: true, attributeFilter: ["disabled"] });
    return () => observer.disconnect();
  }, []);
  return ref;
}
