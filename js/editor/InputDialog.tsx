import { useState } from "preact/hooks";
import { useQuery } from "../hooks";
import { Dialog } from "../shell/Dialog";
import { useStore } from "../store";
import { CostPreview } from "./cost";
import { InputField, SelectField } from "./fields";

/** Response of the `describe_input` query. */
interface InputDescription {
  /** Description of the input's current distribution. */
  description: string;
  /** Key of the initially selected distribution. */
  distribution: string;
  /** The distributions valid for the input, with their field labels and initial values. */
  distributions: { key: string; title: string; fields: [label: string, value: string][] }[];
}

function InputForm({ name, response }: { name: string; response: InputDescription }) {
  const store = useStore();
  const createFormState = (key: string) => {
    const distribution =
      response.distributions.find((item) => item.key === key) ?? response.distributions[0];
    return { distribution, values: distribution.fields.map(([, value]) => value) };
  };
  const [{ distribution, values }, setForm] = useState(() =>
    createFormState(response.distribution),
  );
  const args = { name, distribution: distribution.key, values };
  return (
    <Dialog
      title={`Values of ${name}`}
      submit={["Apply", () => store.sendRequest("set_input", args)]}
      footer={<CostPreview edit="set_input" args={values.every(Boolean) ? args : null} />}
    >
      <p class="gsa-note">Now: {response.description}</p>
      <SelectField
        label="Draw from"
        value={distribution.key}
        choices={response.distributions.map(({ key, title }) => [key, title])}
        onChange={(key) => setForm(createFormState(key))}
      />
      {distribution.fields.map(([label], i) => (
        <InputField
          key={label}
          label={label}
          kind={["levels", "subset", "dates"].includes(distribution.key) ? "text" : "number"}
          value={values[i]}
          onChange={(value) => setForm({ distribution, values: values.with(i, value) })}
        />
      ))}
    </Dialog>
  );
}

export function InputDialog({ name }: { name: string }) {
  const { value, error } = useQuery<InputDescription>("describe_input", { name }, "");
  if (error) return <Dialog title={`Values of ${name}`}>{error}</Dialog>;
  return value ? <InputForm name={name} response={value} /> : null;
}
