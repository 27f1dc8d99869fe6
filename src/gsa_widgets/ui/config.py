"""The explorer's configuration: a study's settings, and the methods with their sample sizes."""

import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import xarray as xr

from ..errors import InputError, MissingRunsError, validate_integer
from ..evaluation.reversible_ingestion import ReversibleIngestion
from ..evaluation.source import StoredOutputs
from ..inputs.grouping import GroupingRule
from ..io.options import normalize_options, read_options
from ..methods import get_method
from ..methods.advice import Advice, create_no_method_error, recommend_methods
from ..methods.limits import check_design_size
from ..methods.request import Request
from ..report.codegen.script import get_nondefault_options
from ..settings import Settings
from ..study import Study

MUTABLE_STUDY_SETTINGS = ("groups", "output", "sampling", "seed", "failed")
IMMUTABLE_STUDY_SETTINGS = tuple(
    name
    for name, parameter in inspect.signature(Study).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY and name not in MUTABLE_STUDY_SETTINGS
)


class UploadStep(NamedTuple):
    """An upload, and the methods whose results hold both with it and without it."""

    ingestion: ReversibleIngestion
    unaffected_methods: frozenset[str]


@dataclass(frozen=True)
class ExplorerConfig:
    """One state of the explorer, and so one undo step."""

    settings: Settings
    #: The primary method comes first.
    methods: tuple[str, ...] = ()
    #: The primary method's sample size. The others keep the proportions of ``sample_sizes``.
    n: int = 0
    sample_sizes: Mapping[str, int] = field(default_factory=dict)
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    uploads: tuple[UploadStep, ...] = ()
    #: The most model runs that the explorer may make in all, probes included.
    budget: int | None = None
    #: Advised methods are selected again when the sampling changes.
    uses_advised_methods: bool = field(default=True, compare=False)
    #: Advised sizes are chosen again when the budget changes.
    uses_advised_sizes: bool = field(default=True, compare=False)
    #: The latest rule that made the groups. Generated code is shorter with it.
    grouping_rule: GroupingRule | None = field(default=None, compare=False)

    def fork_study(self, original: Study) -> Study:
        fork = original.fork()
        fork.settings = self.settings
        return fork

    def with_changes(self, original: Study, **changes: Any) -> Self:
        """Return a copy with validated ``changes``. ``input`` is a (name, declaration) pair."""
        study, config = self.fork_study(original), self
        if "input" in changes:
            study.set_input(*changes["input"])
        for key in MUTABLE_STUDY_SETTINGS:
            if key in changes:
                setattr(study, key, changes[key])
        if isinstance(changes.get("groups"), GroupingRule):
            config = replace(config, grouping_rule=changes["groups"])
        if "options" in changes:
            config = replace(config, options=_validate_options(changes["options"]))
        if "budget" in changes:
            budget = changes["budget"]
            budget = None if budget is None else validate_integer("budget", budget, 1)
            config = replace(config, budget=budget)
        if "n" in changes:
            config = replace(config, uses_advised_sizes=False)
        n, methods, sizes = changes.get("n"), changes.get("methods"), {}
        if isinstance(n, Mapping):
            sizes = {get_method(m).key: validate_integer("n", size, 1) for m, size in n.items()}
            n, methods = None, methods or list(sizes)
        elif "n" in changes:
            n = validate_integer("n", n, 1)
        has_new_sampling = study.sampling != self.settings.sampling
        if methods is not None:
            config = replace(config, uses_advised_methods=False)
            config = config._with_methods(study, methods, sizes)
        elif not config.methods or (config.uses_advised_methods and has_new_sampling):
            advice = _get_provisional_advice(study, config.budget)
            if not advice.chosen:
                raise create_no_method_error(advice)
            sizes = sizes if config.budget is None else advice.chosen | sizes
            config = config._with_methods(study, advice.chosen, sizes)
        n = n or max(config.n, get_min_sample_size(study, config.methods[0]))
        n = study.resolve_request(config.methods[0], n).n
        config = replace(config, settings=study.settings, n=n)
        for key, request in config.build_requests(study).items() if changes else ():
            check_design_size(request.method, request.context, request.n, request.options)
            if key in config.options and changes.keys() & {"options", "methods", "sampling"}:
                _validate_option_values(request)
        return config

    def with_results(self, study: Study, methods: Iterable[str]) -> Self:
        """Return a copy that has the sizes and options of the study's results of ``methods``."""
        sizes, options = self.resolve_sizes(study), dict(self.options)
        for key in methods:
            result = study.latest_results[key]
            sizes[key] = int(result.attrs["n"])
            options[key] = get_nondefault_options(study.create_context(), result)
        validated = _validate_options(options)
        config = replace(self, sample_sizes={}, options=validated, uses_advised_sizes=False)
        return replace(config._with_methods(study, list(sizes), sizes), uses_advised_methods=False)

    def build_requests(self, study: Study) -> dict[str, Request]:
        requests = {}
        for key in self.methods:
            n = round(self.sample_sizes[key] * self.n / self.sample_sizes[self.methods[0]])
            n = max(n, get_min_sample_size(study, key))
            requests[key] = study.resolve_request(key, n, **self.get_method_options(key))
        return requests

    def resolve_sizes(self, study: Study) -> dict[str, int]:
        return {key: request.n for key, request in self.build_requests(study).items()}

    def get_method_options(self, method: str) -> Mapping[str, Any]:
        return self.options.get(method, {})

    def _with_methods(self, study: Study, names: Any, explicit_sizes: Mapping[str, int]) -> Self:
        names = names.split(",") if isinstance(names, str) else names
        if not isinstance(names, Iterable):
            raise InputError(f"methods must be a list such as ['sobol', 'morris'], not {names!r}.")
        methods = tuple(dict.fromkeys(get_method(name).key for name in names))
        if not methods:
            raise InputError("methods must name at least one method. See study.advise().")
        sizes = {**self.sample_sizes, **explicit_sizes}
        if new_methods := [key for key in methods if key not in sizes]:
            advised = _get_provisional_advice(study).chosen
            sizes |= {key: advised.get(key) or study.resolve_request(key).n for key in new_methods}
        n = sizes[methods[0]]
        if self.methods and not explicit_sizes:
            n = round(n * self.n / self.sample_sizes[self.methods[0]])
        return replace(self, methods=methods, sample_sizes=sizes, n=n)


def get_min_sample_size(study: Study, method: str) -> int:
    request = study.resolve_request(method)
    return request.method.get_min_n(len(request.context.grouping))


def get_completed_size(study: Study, request: Request) -> int:
    """Return ``n`` of the study's result, or 0 if it is absent, partial or has other options."""
    result = study.latest_results.get(request.method.key)
    if result is None or result.attrs.get("missing"):
        return 0
    return result.attrs["n"] if has_matching_options(result, request) else 0


def has_matching_options(result: xr.Dataset, request: Request) -> bool:
    return read_options(result) == normalize_options(request.options)


def _get_provisional_advice(study: Study, budget: int | None = None) -> Advice:
    """Advise as if the surrogate fits well. The job fits it later, off the kernel's thread."""
    context = study.create_context()
    if context.surrogate:
        context = replace(context, evaluator=StoredOutputs())
    return recommend_methods(context, budget)


def _validate_option_values(request: Request) -> None:
    """A method validates its options as it creates its plan."""
    with suppress(MissingRunsError):
        replace(request, context=request.context.restrict_to_stored_runs()).create_plan()


def _validate_options(options: Any) -> dict[str, dict[str, Any]]:
    options = options or {}
    if not (isinstance(options, Mapping) and all(isinstance(o, Mapping) for o in options.values())):
        raise InputError("options must be a dict such as {'sobol': {'second_order': True}}.")
    return {get_method(key).key: dict(values) for key, values in options.items() if values}
