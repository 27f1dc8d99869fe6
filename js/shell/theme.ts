import type { Signal } from "@preact/signals";

function isPageDark(prefersDark: boolean): boolean {
  const { dataset } = document.body;
  if (dataset.jpThemeLight) return dataset.jpThemeLight === "false";
  if (dataset.vscodeThemeKind) return !dataset.vscodeThemeKind.endsWith("-light");
  return prefersDark;
}

/** Synchronize `isDark` with the notebook or system theme. Returns a cleanup function. */
export function watchTheme(isDark: Signal<boolean>): () => void {
  const mediaQuery = matchMedia("screen and (prefers-color-scheme: dark)");
  const updateTheme = () => {
    isDark.value = isPageDark(mediaQuery.matches);
  };
  const observer = new MutationObserver(updateTheme);
  observer.observe(document.body, { attributes: true });
  mediaQuery.addEventListener("change", updateTheme);
  updateTheme();
  return () => {
    observer.disconnect();
    mediaQuery.removeEventListener("change", updateTheme);
  };
}
