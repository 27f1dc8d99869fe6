"""Recommend methods and sample sizes for a study, with the reasons.

Each method declares its rule. The rules have the form of those of van Stein et al. (2022),
with thresholds from benchmarks/comparison.py.
"""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

import pandas as pd

from ..errors import InputError, ModelError, validate_integer
from ..evaluation.evaluator import Evaluator
from .context import AnalysisContext
from .limits import MAX_BASE_CELLS, MAX_RUNS
from .method import Method, sum_runs
from .noise import count_repeated_blocks
from .registry import METHODS
from .request import get_default_sample_size, resolve_request

#: A generous budget raises sizes to at most this many times their defaults.
_MAX_GROWTH_FACTOR = 16
_EMULATOR = "emulator"
#: More runs than this gain an emulator little, and make its fit slow.
_MAX_EMULATOR_RUNS, _MIN_RUNS_PER_INPUT = 512, 1.5
#: Sobol matches that emulator from this many base samples or, with many inputs, this many runs.
#: benchmarks/budget_ladder.py measures it.
_DIRECT_SAMPLES, _MAX_CHANGEOVER = 512, 6000


@dataclass(frozen=True)
class Suggestion:
    """The advice on one method.

    Attributes
    ----------
    method : str
        The method's key.
    suits : bool
        Whether it is recommended.
    n, runs : int
        Its sample size, and the model runs in its design at that size.
    reason : str
        Why it is, or is not, recommended.

    Examples
    --------
    >>> from gsa_widgets import Study
    >>> suggestion = Study(X={"a": (0, 1), "b": (0, 1)}).advise()["sobol"]
    >>> suggestion.suits, suggestion.n, suggestion.runs
    (True, 1024, 4096)
    """

    method: str
    suits: bool
    n: int
    runs: int
    reason: str


@dataclass(frozen=True)
class Advice:
    """A `Suggestion` for every method, indexed by its key. `Study.advise` returns it.

    Attributes
    ----------
    suggestions : tuple of Suggestion
        The recommended methods come first, led by the one to rank by.
    runs : int
        The maximum cost of the recommended methods together, probes included.

    Examples
    --------
    >>> from gsa_widgets import Study
    >>> Study(X={"a": (0, 1), "b": (0, 1)}).advise(budget=100).runs <= 100
    True
    """

    suggestions: tuple[Suggestion, ...]
    runs: int

    def __iter__(self) -> Iterator[Suggestion]:
        return iter(self.suggestions)

    def __getitem__(self, method: str) -> Suggestion:
        return {row.method: row for row in self}[method]

    @property
    def chosen(self) -> dict[str, int]:
        """The ``n`` of each recommended method."""
        return {row.method: row.n for row in self if row.suits}

    def to_frame(self) -> pd.DataFrame:
        """Return the advice as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each method, with the fields of `Suggestion` as columns.

        Examples
        --------
        >>> from gsa_widgets import Study
        >>> list(Study(X={"a": (0, 1), "b": (0, 1)}).advise().to_frame())
        ['suits', 'n', 'runs', 'reason']
        """
        return pd.DataFrame(map(asdict, self)).set_index("method")

    def __repr__(self) -> str:
        lines = [f"Advised: {', '.join(self.chosen) or 'nothing'} ({self.runs:,} model runs)"]
        for row in self:
            head = f"{'+' if row.suits else '-'} {row.method:<9}n={row.n:<7,}{row.runs:>9,} runs  "
            lines += textwrap.wrap(row.reason, 100, initial_indent=head, subsequent_indent=" " * 36)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        style = self.to_frame().style.format(escape="html", thousands=",")
        style = style.set_properties(subset=["reason"], **{"text-align": "left"})
        return style.set_caption(f"The advised methods take {self.runs:,} model runs.").to_html()


@dataclass
class _Candidate:
    """A method whose size is being chosen. It is recommended while it has no exclusion reason."""

    method: Method
    group_count: int
    n: int
    min_n: int
    exclusion_reason: str
    has_repeated_runs: bool

    def count_runs(self, n: int) -> int:
        run_count = self.method.count_runs(n, self.group_count, **self.method.default_options)
        return run_count + run_count * count_repeated_blocks(n) // n * self.has_repeated_runs


def recommend_methods(
    context: AnalysisContext, budget: int | None = None, methods: Sequence[str] | None = None
) -> Advice:
    """Choose methods and sizes from the inputs, the observed rows and a budget of model runs.

    With ``methods``, choose only the sizes of those, the first of which leads.
    """
    budget = None if budget is None else validate_integer("budget", budget, 1)
    has_cost = context.observed is None  # A surrogate's runs are free.
    has_budget = has_cost and budget is not None
    candidates = [_create_candidate(METHODS[k], context, has_budget) for k in methods or METHODS]
    for c in candidates if methods else ():
        c.exclusion_reason, c.min_n = "", c.method.get_min_n(c.group_count)
    if budget is not None and has_cost:
        budget = max(budget - context.evaluator.count_probes(budget), 0)
        if not methods:
            _prefer_emulator(candidates, context, budget)
        _allocate_budget(candidates, budget, MAX_BASE_CELLS // len(context.space))
    suggestions = []
    for c in sorted(candidates, key=lambda candidate: bool(candidate.exclusion_reason)):
        reason = c.exclusion_reason or _format_reason(c.method, context)
        run_count = c.count_runs(c.n) * has_cost
        suggestions.append(Suggestion(c.method.key, not c.exclusion_reason, c.n, run_count, reason))
    total = _count_total_runs(candidates) * has_cost
    return Advice(tuple(suggestions), total + context.evaluator.count_probes(total))


def recommend_after_probing(
    context: AnalysisContext, evaluator: Evaluator, budget: int | None
) -> Advice:
    """Recommend methods after measuring the model's noise, whose repeats ``budget`` must cover."""
    advice = recommend_methods(context, budget)
    if budget is None or not advice.chosen or not (probe_count := evaluator.count_probes(budget)):
        return advice
    key, n = next(iter(advice.chosen.items()))
    request = resolve_request(METHODS[key], context, n, {})
    if evaluator.is_stochastic or "budget" in request.options:
        return advice
    # A stochastic model gets a smaller design, whose rows the pilot should be among.
    n = max(n // 2, request.method.get_min_n(len(context.grouping)))
    with suppress(ModelError):  # The analysis reports it.
        design = replace(request, n=n).create_plan().design
        evaluator.probe_noise(context.space, design, context.allows_failures, budget)
    is_stochastic = evaluator.is_stochastic
    return recommend_methods(context, max(budget - 2 * probe_count, 1)) if is_stochastic else advice


def create_no_method_error(advice: Advice) -> InputError:
    return InputError(f"No method suits this study.\n{advice!r}")


def _create_candidate(method: Method, context: AnalysisContext, has_budget: bool) -> _Candidate:
    rule = method.advice_rule
    ignores_dependence = context.is_dependent and not method.dependence_support
    if conflict := method.get_constraint_exclusion_reason(context):
        method = replace(method, advice_rule=replace(rule, fallback_for=""))  # Under any budget.
    method = method.select_variant(context)
    input_count = len(context.grouping if method.supports_groups else context.space)
    row_count = None if context.observed is None else len(context.observed)
    group_count = method.count_design_groups(context) if method.supports_groups else input_count
    min_n = max(method.get_min_n(input_count), rule.min_n)
    min_runs = rule.samples_per_input * input_count
    while method.count_runs(min_n, group_count, **method.default_options) < min_runs:
        min_n = 1 << min_n.bit_length()
    n = get_default_sample_size(method, context, input_count)
    n = max(n, min_n) if row_count is None or not method.is_given_data else n

    reason, max_inputs = "", max(rule.max_inputs, rule.max_inputs_with_budget * has_budget)
    if conflict or ignores_dependence:
        reason = conflict or "It needs independent inputs, and these are dependent."
    elif context.surrogate and (cause := context.surrogate.get_spurious_fit_reason(context.output)):
        reason = cause
    elif rule_reason := rule.opt_in_reason or rule.get_exclusion_reason(context):
        reason = rule_reason
    elif input_count > max_inputs:
        reason = f"With {input_count:,} inputs, over {max_inputs:,}, it {rule.input_limit_reason}."
    elif context.grouping.has_groups and not method.supports_groups:
        reason = "It has no meaning for groups, and would report single inputs."
    elif row_count is not None and not method.is_given_data:
        reason = context.get_surrogate_exclusion_reason()
    elif row_count is not None and row_count < min_runs:
        ratio = row_count / input_count
        reason = f"It needs {rule.samples_per_input} rows for each input; the data has {ratio:.3g}."
    elif row_count is not None and row_count < method.get_min_n(input_count):
        reason = f"It needs {method.get_min_n(input_count):,} rows; the data has {row_count:,}."
    # A method with a budget of its own fits the repeats into it.
    can_repeat = not (method.is_given_data or "budget" in method.default_options)
    is_repeated = can_repeat and context.evaluator.is_stochastic
    return _Candidate(method, group_count, n, min_n, reason, is_repeated)


def _format_reason(method: Method, context: AnalysisContext) -> str:
    reason = method.advice_rule.reason
    if context.observed is not None:
        return f"{reason} It {'reads the data' if method.is_given_data else 'runs on a surrogate'}."
    return f"{reason} It shares one sample with others." if method.is_given_data else reason


def _count_total_runs(candidates: list[_Candidate]) -> int:
    return sum_runs((c.method, c.count_runs(c.n)) for c in candidates if not c.exclusion_reason)


def _prefer_emulator(candidates: list[_Candidate], context: AnalysisContext, budget: int) -> None:
    """Let the emulator lead, if the direct estimates that ``budget`` buys would be worse."""
    index = [c.method.key for c in candidates].index(_EMULATOR)
    emulator, direct = candidates[index], [c for c in candidates[:index] if not c.exclusion_reason]
    if context.is_dependent or context.space.data is not None:
        # A model of data is often piecewise constant, which a Gaussian process fits slowly.
        changeover = direct[0].count_runs(direct[0].min_n) if direct else _MAX_EMULATOR_RUNS
    else:
        changeover = min(_DIRECT_SAMPLES * (emulator.group_count + 2), _MAX_CHANGEOVER)
    is_possible = emulator.exclusion_reason == emulator.method.advice_rule.opt_in_reason
    input_count = len(context.space)
    is_possible &= input_count <= emulator.method.advice_rule.max_inputs
    if (
        is_possible
        and max(emulator.min_n, _MIN_RUNS_PER_INPUT * input_count) <= budget < changeover
    ):
        emulator.exclusion_reason = ""
        for c in direct:
            c.exclusion_reason = f"Below {changeover:,} runs, the emulator leads in its place."


def _allocate_budget(candidates: list[_Candidate], budget: int, max_n: int) -> None:
    """Size the leading method, admit others at their minimum, and double the one that lags most."""
    admitted: list[_Candidate] = []
    by_sample: dict[str | None, list[_Candidate]] = {}
    default_sizes: dict[str | None, int] = {}
    unaffordable = set()
    for c in candidates:
        if c.exclusion_reason and c.method.advice_rule.fallback_for not in unaffordable:
            continue
        default_n = default_sizes.setdefault(c.method.sample_key, c.n)
        c.n, c.exclusion_reason = c.min_n, ""
        if _count_total_runs([*admitted, c]) <= budget:
            c.n = c.n if admitted else _size_leading_method(c, default_n, budget, max_n)
            admitted.append(c)
            by_sample.setdefault(c.method.sample_key, []).append(c)
        else:
            unaffordable.add(c.method.key)
            needed, remaining = c.count_runs(c.n), budget - _count_total_runs(admitted)
            c.exclusion_reason = f"It needs {needed:,} runs, and the budget leaves {remaining:,}."

    sizes = {key: max(c.n for c in members) for key, members in by_sample.items()}
    for c in admitted:
        c.n = sizes[c.method.sample_key]
    growing = list(by_sample)[1:]
    while growing:
        key = min(growing, key=lambda key: sizes[key] / default_sizes[key])
        members, n = by_sample[key], 1 << sizes[key].bit_length()
        available = budget - _count_total_runs([c for c in admitted if c.method.sample_key != key])
        is_affordable = max(c.count_runs(n) for c in members) <= min(available, MAX_RUNS)
        if is_affordable and n <= min(_MAX_GROWTH_FACTOR * default_sizes[key], max_n):
            sizes[key] = n
        else:
            growing.remove(key)
        for c in members:
            c.n = sizes[key]


def _size_leading_method(c: _Candidate, default_n: int, budget: int, max_n: int) -> int:
    """Give it the whole budget up to its default size, and then half, so it never shrinks."""
    if c.method.key == _EMULATOR:
        return min(budget, _MAX_EMULATOR_RUNS)
    max_runs = min(budget, max(c.count_runs(default_n), budget // 2), MAX_RUNS)
    n, max_n = c.min_n, min(_MAX_GROWTH_FACTOR * default_n, max_n)
    while (doubled := 1 << n.bit_length()) <= max_n and c.count_runs(doubled) <= max_runs:
        n = doubled
    return n
