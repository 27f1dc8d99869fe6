import { useState } from "preact/hooks";
import { useQuery } from "../hooks";
import type { Method } from "../protocol";
import { Dialog } from "../shell/Dialog";
import { useStore } from "../store";
import { CostPreview } from "./cost";
import { InputField, SelectField } from "./fields";

interface MethodAdvice {
  method: string;
  isSuitable: boolean;
  reason: string;
}

type Options = Record<string, unknown>;

/** Parse `text` as JSON, or return it trimmed if it is not valid JSON. */
function parseOption(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text.trim();
  }
}

/** Form fields for the options of `method`. An empty field keeps the option's default. */
function OptionFields(props: { method: Method; values: Options; onChange(values: Options): void }) {
  const { method, values, onChange } = props;
  const [drafts, setDrafts] = useState<Record<string, string>>({});
  const formatOption = (value: unknown) =>
    typeof value === "string" ? value : value == null ? "" : JSON.stringify(value);
  const setOption = (name: string, text: string) => {
    setDrafts({ ...drafts, [name]: text });
    const { [name]: _, ...otherValues } = values;
    onChange(text.trim() ? { ...otherValues, [name]: parseOption(text) } : otherValues);
  };
  return (
    <details>
      <summary class="gsa-note">Options of {method.title}</summary>
      {Object.entries(method.options).map(([name, defaultValue]) => {
        const fieldProps = { label: name, onChange: (text: string) => setOption(name, text) };
        const value = drafts[name] ?? formatOption(values[name]);
        return typeof defaultValue === "boolean" ? (
          <SelectField
            key={name}
            {...fieldProps}
            value={value || String(defaultValue)}
            choices={[
              ["true", "Yes"],
              ["false", "No"],
            ]}
          />
        ) : (
          <InputField
            key={name}
            {...fieldProps}
            value={value}
            defaultValue={formatOption(defaultValue)}
          />
        );
      })}
    </details>
  );
}

export function MethodsDialog() {
  const store = useStore();
  const [methods, setMethods] = useState(store.settings.value.methods);
  const [options, setOptions] = useState(store.settings.value.options);
  // Python option values may not round-trip through JSON, so send them only if edited.
  const [initialOptions] = useState(options);
  const changes = options === initialOptions ? { methods } : { methods, options };
  const advice = useQuery<MethodAdvice[]>("method_advice", {}, "").value;
  const toggleMethod = (key: string, enabled: boolean) =>
    setMethods(enabled ? [...methods, key] : methods.filter((method) => method !== key));
  return (
    <Dialog
      title="Methods"
      submit={["Apply", () => store.sendRequest("set_settings", changes)]}
      footer={<CostPreview edit="set_settings" args={changes} />}
    >
      {store.metadata.value.methods.map((method) => {
        const { key, title, summary } = method;
        const methodAdvice = advice?.find((item) => item.method === key);
        return (
          <div key={key} class="gsa-method">
            <label>
              <input
                type="checkbox"
                checked={methods.includes(key)}
                onChange={(event) => toggleMethod(key, event.currentTarget.checked)}
              />
              <strong>{title}</strong>
            </label>
            {methods[0] === key && <span class="gsa-tag">leads</span>}
            {methods.indexOf(key) > 0 && (
              <button
                type="button"
                class="gsa-link"
                aria-label={`Lead with ${title}`}
                onClick={() => setMethods([...new Set([key, ...methods])])}
              >
                lead with this
              </button>
            )}
            <p class="gsa-note">{summary}</p>
            {methodAdvice && !methodAdvice.isSuitable && (
              <p class="gsa-note gsa-warning">Not advised: {methodAdvice.reason}</p>
            )}
            {methods.includes(key) && Object.keys(method.options).length > 0 && (
              <OptionFields
                method={method}
                values={options[key] ?? {}}
                onChange={(values) => setOptions({ ...options, [key]: values })}
              />
            )}
          </div>
        );
      })}
    </Dialog>
  );
}
