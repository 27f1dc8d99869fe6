/** The panel that previews uploaded files, and assigns their columns to outputs. */
import { useState } from "preact/hooks";
import { InputField, SelectField } from "../editor/fields";
import { useQuery } from "../hooks";
import { formatCount } from "../marks/format";
import { useStore } from "../store";

type Assignment = [output: string, column: string][];

interface Preview {
  /** The columns of the first file that are neither inputs nor run ids, with their first cells. */
  columns: { name: string; cells: string[] }[];
  /** The outputs that the study already has. */
  studyOutputs: string[];
  /** The default assignment. It is given only if none was requested. */
  outputs: Assignment;
  summary?: string;
  error?: string;
}

const MAX_COLUMNS = 50;

function ColumnTable(props: {
  preview: Preview;
  assignment: Assignment;
  onChange(assignment: Assignment): void;
}) {
  const { preview, assignment, onChange } = props;
  const { columns, studyOutputs } = preview;
  const assignColumn = (column: string, output: string) => {
    const others = assignment.filter((pair) => pair[0] !== output && pair[1] !== column);
    const order = studyOutputs.length ? studyOutputs : columns.map(({ name }) => name);
    const changed: Assignment = output ? [...others, [output, column]] : others;
    onChange(changed.sort(([a], [b]) => order.indexOf(a) - order.indexOf(b)));
  };
  return (
    <div class="gsa-upload-columns">
      <table>
        <thead>
          <tr>
            <th scope="col">Column</th>
            <th scope="col">Use as</th>
            <th scope="col">First values</th>
          </tr>
        </thead>
        <tbody>
          {columns.slice(0, MAX_COLUMNS).map(({ name, cells }) => (
            <tr key={name}>
              <th scope="row" title={name}>
                {name}
              </th>
              <td>
                <select
                  aria-label={`Use ${name} as`}
                  value={assignment.find(([, column]) => column === name)?.[0] ?? ""}
                  onChange={(event) => assignColumn(name, event.currentTarget.value)}
                >
                  <option value="">Leave out</option>
                  {(studyOutputs.length ? studyOutputs : [name]).map((output) => (
                    <option key={output} value={output}>
                      Output {output}
                    </option>
                  ))}
                </select>
              </td>
              <td class="gsa-note">{cells.map((cell) => cell || "(empty)").join("  ·  ")}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {columns.length > MAX_COLUMNS && (
        <p class="gsa-note">And {formatCount(columns.length - MAX_COLUMNS)} more columns.</p>
      )}
    </div>
  );
}

interface Props {
  /** Names of the files that the kernel has received. */
  names: string[];
  /** Called with the request that adds or discards the files. */
  onFinish(task: () => Promise<string | undefined>): void;
}

export function UploadPreview({ names, onFinish }: Props) {
  const store = useStore();
  const [assignment, setAssignment] = useState<Assignment | null>(null);
  const [fields, setFields] = useState({ missing: "", decimal: "", sheet: "", encoding: "" });
  const [acceptsMarkers, setAcceptsMarkers] = useState(false);
  const { missing, ...textFields } = fields;
  const markers = missing.split(";").flatMap((text) => text.trim() || []);
  const options = {
    ...Object.fromEntries(Object.entries(textFields).filter(([, text]) => text)),
    missing: acceptsMarkers ? [...markers, ""] : markers,
  };
  const args = { names, outputs: assignment, options };
  const { value: preview, error, loading } = useQuery<Preview>("preview_upload", args, "");
  const problem = error ?? preview?.error;
  const [defaultAssignment, setDefaultAssignment] = useState<Assignment>([]);
  if (preview && !assignment && !loading && preview.outputs !== defaultAssignment)
    setDefaultAssignment(preview.outputs);
  const getFieldProps = (key: keyof typeof fields) => ({
    value: fields[key],
    onChange(text: string) {
      setFields({ ...fields, [key]: text });
      if (key === "sheet" || key === "encoding") setAssignment(null);
    },
  });
  return (
    <section class="gsa-upload" aria-label="Preview of the upload">
      <strong>
        {names.length > 3 ? `${names[0]} and ${names.length - 1} more` : names.join(", ")}
      </strong>
      {preview && preview.columns.length > 0 && (
        <ColumnTable
          preview={preview}
          assignment={assignment ?? defaultAssignment}
          onChange={setAssignment}
        />
      )}
      <details>
        <summary>How to read the files</summary>
        <InputField
          label="Failed runs (missing)"
          defaultValue="such as -999; none"
          {...getFieldProps("missing")}
        />
        <SelectField
          label="Decimal mark"
          choices={[
            ["", "Automatic"],
            [".", "Point"],
            [",", "Comma"],
          ]}
          {...getFieldProps("decimal")}
        />
        <InputField label="Sheet" defaultValue="automatic" {...getFieldProps("sheet")} />
        <InputField label="Encoding" defaultValue="UTF-8" {...getFieldProps("encoding")} />
        <label>
          <input
            type="checkbox"
            checked={acceptsMarkers}
            onChange={() => setAcceptsMarkers(!acceptsMarkers)}
          />{" "}
          Accept other far-off values as outputs
        </label>
      </details>
      <p
        class={problem ? "gsa-error" : undefined}
        role={problem ? "alert" : "status"}
        data-stale={loading}
      >
        {problem ?? (preview ? `With these files: ${preview.summary}` : "Reading…")}
      </p>
      <div class="gsa-toolbar">
        <button
          type="button"
          class="gsa-primary"
          disabled={loading || problem !== undefined}
          onClick={() => onFinish(() => store.sendRequest("ingest_upload", args))}
        >
          Add these runs
        </button>
        <button type="button" onClick={() => onFinish(() => store.sendRequest("discard_upload"))}>
          Discard
        </button>
      </div>
    </section>
  );
}
