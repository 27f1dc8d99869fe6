"""The code of an explorer's cells, for the notebook as it is when the code is requested."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..inputs.grouping import Grouping
from ..report.codegen.cells import CellGenerator, generate_round_trip_cells
from ..report.codegen.namespace import Argument, Namespace
from ..report.codegen.source import format_design_arguments, format_dict
from ..settings import Settings
from .session import Session


@dataclass(eq=False)
class ExplorerCode:
    """Repeats the explorer's arguments as the user wrote them, or else refers to its study."""

    session: Session
    #: The notebook's live variables.
    variables: dict[str, Any]
    #: ``study``, or ``model`` and ``X``; ``output``; and the arguments that cannot be edited.
    arguments: Mapping[str, Argument]
    initial_settings: Settings

    def generate_explorer_cell(self, explorer: Any, view_keywords: Mapping[str, Any]) -> str:
        config, namespace = self.session.config, Namespace(self.variables)
        study, rule = config.fork_study(self.session.study), config.grouping_rule
        generator, keywords = self._create_generator(explorer, namespace, config.settings), {}
        if rule is not None and Grouping.from_groups(study.inputs, rule) == study.grouping:
            keywords["groups"] = namespace.import_names(repr(rule))
        if len(config.methods) == 1:
            keywords |= {"methods": repr(list(config.methods)), "n": repr(config.n)}
        else:  # A size for each method names the methods too.
            keywords["n"] = format_dict(config.resolve_sizes(study))
        for key, value in {
            "options": config.options,
            "budget": config.budget,
            **view_keywords,
        }.items():
            if value:
                keywords[key] = format_dict(value) if isinstance(value, dict) else repr(value)
        if not self.session.is_background:
            keywords["background"] = "False"
        variable = namespace.choose_name("explorer", replaceable=explorer)
        return generator.generate_explorer_cell(variable, keywords)

    def generate_round_trip_cells(self, explorer: Any, method: str) -> list[dict[str, str]]:
        """Generate the cells that export, evaluate and ingest the design of ``method``."""
        study, n, options = self.session.get_design_arguments(method)
        namespace, definition = Namespace(self.variables), []
        if (name := self._find_study(explorer, namespace)) is None:
            generator = self._create_generator(explorer, namespace, study.settings)
            name = namespace.choose_name("study")
            definition = generator.generate_study_definition(name)
        arguments, has_model = format_design_arguments(method, n, options), study.model is not None
        return generate_round_trip_cells(namespace, name, definition, arguments, has_model)

    def _find_study(self, explorer: Any, namespace: Namespace) -> str | None:
        name = namespace.find_variable(explorer)
        return f"{name}.study" if name else namespace.find_variable(self.session.study)

    def _create_generator(
        self, explorer: Any, namespace: Namespace, settings: Settings
    ) -> CellGenerator:
        arguments = dict(self.arguments)
        output = arguments.pop("output", Argument(None))
        if callable(settings.output):
            is_initial = output.value is settings.output
            arguments["output"] = output if is_initial else Argument(settings.output)
        if all(argument.find_source(Namespace(self.variables)) for argument in arguments.values()):
            sources = {key: str(item.find_source(namespace)) for key, item in arguments.items()}
            return CellGenerator(namespace, sources, self.initial_settings, settings)
        # An argument was local to a function, or its variable has been reassigned.
        if (study := self._find_study(explorer, namespace)) is None:
            study = namespace.choose_name("explored_study")
            self.variables[study] = self.session.study
        return CellGenerator(namespace, {"study": study}, settings, settings)
