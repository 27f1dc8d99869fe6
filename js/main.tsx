/** Bundle entry point: an anywidget module that also renders reports embedded in the page. */
import { render } from "preact";
import "./styles/base.css";
import { Report, type ReportMetadata } from "./files/Report";
import { createJupyterHost, createStaticHost, type Host, type Model } from "./host";
import { App } from "./shell/App";
import { watchSnapshot } from "./shell/snapshot";
import { watchTheme } from "./shell/theme";
import { bindViewState } from "./shell/viewState";
import { Store, StoreContext } from "./store";

function mountApp(element: HTMLElement, host: Host, metadata?: ReportMetadata): () => void {
  const store = new Store(host);
  bindViewState(store);
  if (metadata) store.pageSize.value = metadata.pageSize;
  const unwatchTheme = watchTheme(store.isDark);
  render(
    <StoreContext.Provider value={store}>
      {metadata ? <Report metadata={metadata} /> : <App />}
    </StoreContext.Provider>,
    element,
  );
  return () => {
    render(null, element);
    unwatchTheme();
    host.dispose();
  };
}

for (const script of document.querySelectorAll("script[data-gsa-report]")) {
  const element = document.createElement("div");
  script.replaceWith(element);
  const report = JSON.parse(script.textContent);
  mountApp(element, createStaticHost(report), report.reportMetadata);
}

export default {
  initialize: ({ model }: { model: Model }) => watchSnapshot(model),
  render: ({ model, el }: { model: Model; el: HTMLElement }) =>
    mountApp(el, createJupyterHost(model, el)),
};
