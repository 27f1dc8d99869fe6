/** Hooks shared by the views. */
import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { getRequestKey, type RequestArgs } from "./host";
import { useStore } from "./store";

export interface QueryState<T> {
  /** The latest response value, retained while the next request loads. */
  value?: T;
  error?: string;
  loading: boolean;
}

/**
 * Send query `name` to the kernel, and resend it when `args`, the settings epoch or `revision`
 * (default: the result ids) changes. At most one request is in flight. Null `args` disables it.
 */
export function useQuery<T>(
  name: string,
  args: RequestArgs | null,
  revision?: string,
): QueryState<T> {
  const store = useStore();
  const resultIds = revision ?? store.results.value.map((result) => result.resultId);
  const key = args && `${getRequestKey(name, args)} ${store.settings.value.epoch} ${resultIds}`;
  const [response, setResponse] = useState<{ key?: string; value?: T; error?: string }>({});
  const inFlight = useRef(false);
  useEffect(() => {
    if (!key || !args || inFlight.current || response.key === key) return;
    inFlight.current = true;
    const finishRequest = (result: { value?: T; error?: string }) => {
      inFlight.current = false;
      setResponse({ key, ...result });
    };
    store.sendRequest<T>(name, args).then(
      (value) => finishRequest({ value }),
      (error: Error) => finishRequest({ error: error.message }),
    );
  }, [key, response]);
  if (!key) return { loading: false };
  const loading = response.key !== key;
  return { value: response.value, error: loading ? undefined : response.error, loading };
}

/** Track an element's client size. Width and height are 0 until its first layout. */
export function useSize<E extends HTMLElement = HTMLDivElement>(): [
  ref: RefObject<E | null>,
  width: number,
  height: number,
] {
  const ref = useRef<E>(null);
  const [[width, height], setSize] = useState([0, 0]);
  useLayoutEffect(() => {
    const element = ref.current as E;
    // Keep the last size while the element is hidden, so its chart is ready when shown again.
    const measureElement = () =>
      element.clientWidth && setSize([element.clientWidth, element.clientHeight]);
    // Rendering inside the observer callback can trigger a ResizeObserver loop error.
    const observer = new ResizeObserver(() => requestAnimationFrame(measureElement));
    observer.observe(element);
    measureElement();
    return () => observer.disconnect();
  }, []);
  return [ref, width, height];
}
