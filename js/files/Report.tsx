/** The offline report: the explorer's views stacked on a printable page. */
import { computed, signal } from "@preact/signals";
import type { ComponentChildren, ComponentType } from "preact";
import { useErrorBoundary, useMemo } from "preact/hooks";
import { Tooltip } from "../marks/Tooltip";
import type { Result } from "../protocol";
import { rankInputs } from "../ranking";
import { downloadResultsCsv } from "../shell/download";
import { OutputPicker } from "../shell/Header";
import { type Store, StoreContext, useStore } from "../store";
import { VIEWS } from "../views";
import { rankingView } from "../views/Ranking";
import { tableView } from "../views/Table";
import type { View } from "../views/view";
import "./report.css";

interface MethodDescription {
  key: string;
  summary: string;
  /** Sample size description, such as "128 trajectories, 512 model runs". */
  sampleDescription: string;
  tips: string[];
  references: string[];
}

/** Report content other than the results, built by `gsa_widgets/report/page.py`. */
export interface ReportMetadata {
  createdAt: string;
  version: string;
  pageSize: number;
  notes: string[];
  /** Whether the page holds rows of the user's data. */
  hasRows: boolean;
  methods: MethodDescription[];
  settings: [name: string, value: string][];
  code: string;
}

function Section(props: {
  id: string;
  title: string;
  subtitle?: string;
  children: ComponentChildren;
}) {
  return (
    <section id={props.id} class="gsa-section" aria-label={props.title}>
      <h2>
        {props.title} {props.subtitle && <small>{props.subtitle}</small>}
      </h2>
      {props.children}
    </section>
  );
}

function Figure({ id, Component }: { id: string; Component: ComponentType<{ compact: boolean }> }) {
  const [error] = useErrorBoundary((cause) => console.error(cause));
  return (
    <div class="gsa-view" data-view={id}>
      {error ? (
        <p class="gsa-empty">This could not be drawn: {String(error)}</p>
      ) : (
        <Component compact={false} />
      )}
    </div>
  );
}

/** Derive a store whose only result is `result`. Hover, selection and colours stay shared. */
function createResultStore(store: Store, result: Result): Store {
  const ranking = computed(() =>
    rankInputs(result.data, result.primaryIndex, store.indexers.value),
  );
  const overrides = { primary: signal(result), results: signal([result]), ranking };
  return Object.assign(Object.create(store), overrides);
}

function MethodSection({ description }: { description: MethodDescription }) {
  const store = useStore();
  const result = store.getResult(description.key) as Result;
  const resultStore = useMemo(() => createResultStore(store, result), [result]);
  return (
    <Section
      id={`method-${description.key}`}
      title={store.getMethod(description.key).title}
      subtitle={description.sampleDescription}
    >
      <p>{description.summary}</p>
      <StoreContext.Provider value={resultStore}>
        <Figure id={`ranking-${description.key}`} Component={rankingView.Component} />
        <Figure id={`table-${description.key}`} Component={tableView.Component} />
      </StoreContext.Provider>
      <div class="gsa-interpretation">
        <h3>How to read it</h3>
        <ul>
          {description.tips.map((tip) => (
            <li key={tip}>{tip}</li>
          ))}
        </ul>
        {result.notes.length > 0 && <p class="gsa-note">{result.notes.join(" ")}</p>}
        {description.references.map((reference) => (
          <cite key={reference}>{reference}.</cite>
        ))}
      </div>
    </Section>
  );
}

function Summary({ metadata }: { metadata: ReportMetadata }) {
  const store = useStore();
  const primary = store.results.value[0];
  const { headline, notes } = store.getSummary(primary);
  const titlesBySummary = new Map<string, string[]>();
  for (const result of store.results.value) {
    const [method, summaryText] = [result.method, store.getSummary(result).headline];
    if (method !== primary.method)
      titlesBySummary.set(summaryText, [
        ...(titlesBySummary.get(summaryText) ?? []),
        store.getMethod(method).title,
      ]);
  }
  return (
    <div class="gsa-summary">
      <p class="gsa-headline">{headline}</p>
      <p>
        That is by {store.getMethod(primary.method).title}.{" "}
        {[...notes, ...metadata.notes].join(" ")}
      </p>
      {metadata.hasRows && (
        <p class="gsa-rows-warning" role="note">
          This page includes rows of the data. Share it only with people who may see them.
        </p>
      )}
      {titlesBySummary.size > 0 && (
        <dl aria-label="What the other methods find">
          {[...titlesBySummary].map(([summaryText, titles]) => (
            <div key={summaryText}>
              <dt>{titles.join(", ")}</dt>
              <dd>{summaryText}</dd>
            </div>
          ))}
        </dl>
      )}
    </div>
  );
}

/** Exclude the table view (shown per method) and convergence for a design read from a file. */
function isIncludedInReport(view: View, store: Store): boolean {
  const isFileDesign = store.results.value[0].data.attrs.design === "file";
  return view !== tableView && !(view.id === "convergence" && isFileDesign);
}

export function Report({ metadata }: { metadata: ReportMetadata }) {
  const store = useStore();
  const views = VIEWS.filter((view) => view.isAvailable(store) && isIncludedInReport(view, store));
  const tableOfContents = [
    views.map((view) => [`view-${view.id}`, view.title]),
    metadata.methods.map(({ key }) => [`method-${key}`, store.getMethod(key).title]),
    [["settings", "Settings and code"]],
  ];
  return (
    <main
      class="gsa gsa-report"
      data-theme={store.isDark.value ? "dark" : "light"}
      data-phase="done"
    >
      <header>
        <h1>{store.metadata.value.title}</h1>
        <OutputPicker />
        <span class="gsa-status">{metadata.createdAt}</span>
        <button type="button" onClick={() => downloadResultsCsv(store)}>
          Download the numbers
        </button>
        <button type="button" onClick={() => window.print()}>
          Print
        </button>
      </header>
      <nav aria-label="Contents">
        {tableOfContents.map((links) => (
          <div key={links[0]?.[0]}>
            {links.map(([id, title]) => (
              <a key={id} href={`#${id}`}>
                {title}
              </a>
            ))}
          </div>
        ))}
      </nav>
      <article>
        <Summary metadata={metadata} />
        {views.map((view) => (
          <Section key={view.id} id={`view-${view.id}`} title={view.title}>
            <p class="gsa-note">{view.getHelp(store)}</p>
            {(view.reportComponents ?? [view.Component]).map((Component, i) => (
              <Figure key={i} id={view.id} Component={Component} />
            ))}
          </Section>
        ))}
        {metadata.methods.map((description) => (
          <MethodSection key={description.key} description={description} />
        ))}
        <Section id="settings" title="Settings and code">
          <dl>
            {metadata.settings.map(([name, value]) => (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </div>
            ))}
          </dl>
          <p>With gsa-widgets {metadata.version}, this gives the same numbers:</p>
          <pre>{metadata.code}</pre>
        </Section>
      </article>
      <Tooltip />
    </main>
  );
}
