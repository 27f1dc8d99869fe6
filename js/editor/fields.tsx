/** Labelled form controls for the dialogs. */
import { Picker } from "../views/controls";

interface Props<T> {
  label: string;
  value: T;
  onChange(value: T): void;
}

export function SelectField(props: Props<string> & { choices: [value: string, text: string][] }) {
  if (props.choices.length < 2) return null;
  return (
    <div class="gsa-field">
      <span>{props.label}</span>
      <Picker {...props} />
    </div>
  );
}

/** A text or number input with a string `value`. It is required unless `defaultValue` is set. */
export function InputField({
  label,
  value,
  onChange,
  kind = "text",
  defaultValue,
}: Props<string> & { kind?: "text" | "number" | "count"; defaultValue?: string }) {
  const typeProps =
    kind === "text" ? {} : { type: "number" as const, step: kind === "count" ? 1 : "any" };
  return (
    <label class="gsa-field">
      <span>{label}</span>
      <input
        {...typeProps}
        required={defaultValue === undefined}
        placeholder={defaultValue}
        value={value}
        onInput={(event) => onChange(event.currentTarget.value)}
      />
    </label>
  );
}
