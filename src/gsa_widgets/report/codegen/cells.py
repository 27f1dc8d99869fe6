"""Notebook cells that recreate an explorer, or evaluate its design externally."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...settings import Settings
from .namespace import Namespace
from .source import format_call, format_changed_inputs, format_settings

_SIMULATOR_TEMPLATE = """import pandas as {pd}


def {simulate}(row):
    # row holds one run's inputs by name. Return its outputs, or {{}} if it fails.
    raise NotImplementedError("Call your simulator here, and return {{'output': value}}.")


{design} = {pd}.read_csv("design.csv", index_col="run_id")
{design}.apply({simulate}, axis=1, result_type="expand").to_csv("outputs.csv")"""


@dataclass(frozen=True)
class CellGenerator:
    """Generates one cell that takes a study from ``initial_settings`` to ``settings``."""

    namespace: Namespace
    #: The source of ``study``, or of ``model``, ``X`` and the other arguments of `Study`.
    sources: Mapping[str, str]
    initial_settings: Settings
    settings: Settings

    def generate_explorer_cell(self, variable: str, keywords: Mapping[str, str]) -> str:
        """Assign a `GSAExplorer` call, with the source in ``keywords``, to ``variable``."""
        arguments, immutable = self._get_study_arguments()
        edited = self.namespace.choose_name("edited")
        if lines := self._format_input_edits(edited):
            lines.insert(0, f"{edited} = {self._format_study({})}")
            arguments, immutable = [edited], {}
        keywords = {**self._format_settings(), **keywords, **immutable}
        call = format_call(self.namespace.import_name("GSAExplorer"), arguments, keywords)
        lines += [f"{variable} = {call}", variable]
        return "\n".join([*self.namespace.format_imports(), "", *lines])

    def generate_study_definition(self, variable: str) -> list[str]:
        """Generate the lines that assign the study to ``variable``, without their imports."""
        keywords = self._format_settings()
        lines = [f"{variable} = {self._format_study(keywords)}"]
        if "study" in self.sources:
            lines += [f"{variable}.{key} = {code}" for key, code in keywords.items()]
        return lines + self._format_input_edits(variable)

    def _get_study_arguments(self) -> tuple[list[str], dict[str, str]]:
        keywords = {key: code for key, code in self.sources.items() if key != "output"}
        if "study" in keywords:
            return [f"{keywords['study']}.fork()"], {}
        return [keywords.pop("model"), keywords.pop("X")], keywords

    def _format_study(self, keywords: Mapping[str, str]) -> str:
        arguments, immutable = self._get_study_arguments()
        if "study" in self.sources:
            return arguments[0]
        function = self.namespace.import_name("Study")
        return format_call(function, arguments, {**immutable, **keywords})

    def _format_input_edits(self, variable: str) -> list[str]:
        changed = format_changed_inputs(self.initial_settings.space, self.settings.space)
        return [
            f"{variable}.set_input({name!r}, {self.namespace.import_names(code)})"
            for name, code in changed.items()
        ]

    def _format_settings(self) -> dict[str, str]:
        output_code = self.sources.get("output")
        keywords = format_settings(self.settings, output_code, "study" in self.sources)
        if callable(self.settings.output) and output_code is None:
            del keywords["output"]  # The study has it.
        return keywords


def generate_round_trip_cells(
    namespace: Namespace, study: str, definition: Sequence[str], arguments: str, has_model: bool
) -> list[dict[str, str]]:
    """Generate cells that export the design of the variable ``study``, evaluate and ingest it."""
    result = namespace.choose_name("result")
    export = [f'{study}.export("design.csv", {arguments})']
    ingest = [f'print({study}.ingest("outputs.csv"))', f"{result} = {study}.run({arguments})"]
    if definition:
        ingest.append(f"{namespace.import_name('GSAExplorer')}({study})")
        export = [*namespace.format_imports(), "", *definition, *export]
    evaluate = f'{study}.evaluate("design.csv", "outputs.csv")'
    if not has_model:
        names = {name: namespace.choose_name(name) for name in ("simulate", "design")}
        evaluate = _SIMULATOR_TEMPLATE.format(pd=namespace.import_name("pd"), **names)
    cells = {"Export the design": export, "Run it": [evaluate], "Read the outputs back": ingest}
    return [{"title": title, "code": "\n".join(lines)} for title, lines in cells.items()]
