// Bundle the front end into the Python package or, with --tests, bundle the unit tests.
import { readdirSync } from "node:fs";
import { build } from "esbuild";

const common = { bundle: true, format: "esm", tsconfig: "js/tsconfig.json", logLevel: "warning" };

if (process.argv.includes("--tests")) {
  const files = readdirSync("js/tests").filter((file) => file.endsWith(".test.ts"));
  await build({
    ...common,
    stdin: {
      contents: files.map((file) => `import "./${file}";`).join("\n"),
      resolveDir: "js/tests",
    },
    platform: "node",
    loader: { ".css": "empty" },
    outfile: "node_modules/.cache/unit-tests.mjs",
  });
} else {
  await build({
    ...common,
    entryPoints: { widget: "js/main.tsx" },
    minify: true,
    target: "es2022",
    outdir: "src/gsa_widgets/ui/static",
  });
}
