import type { ComponentType } from "preact";
import type { Result } from "../protocol";
import type { Store } from "../store";

export interface View {
  id: string;
  /** Tab label. */
  title: string;
  /** Return one sentence that explains how to read the view. */
  getHelp(store: Store): string;
  /** Return whether the view has data to display. An unavailable view has no tab. */
  isAvailable(store: Store): boolean;
  /** Return the results drawn (default: all). The view is dimmed while any of them is stale. */
  getResults?(store: Store): (Result | undefined)[];
  /** Return candidate view ids for the lower pane. The first available one is shown. */
  getLinkedViews?(store: Store): string[];
  /** `compact` is true in the lower pane. */
  Component: ComponentType<{ compact: boolean }>;
  /** Components that replace `Component` in a report, where a printout needs every mode. */
  reportComponents?: ComponentType<{ compact: boolean }>[];
}
