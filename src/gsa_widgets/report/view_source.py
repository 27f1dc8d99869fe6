"""The data that the explorer's views and the report are built from."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import xarray as xr

from ..errors import InputError
from ..methods import METHODS
from ..methods.context import AnalysisContext
from ..models.adapters import BatchFunctionAdapter, RowFunctionAdapter
from ..settings import Settings, ViewState


@dataclass(frozen=True, eq=False)
class ViewSource:
    """A study's results, analysis context and evaluation statistics at one point in time."""

    settings: Settings
    view_state: ViewState = field(default_factory=ViewState, kw_only=True)
    context: AnalysisContext
    results: Mapping[str, xr.Dataset]
    #: The user's model, or None for a surrogate or an external simulator.
    model: Any
    #: Compares unequal after a refit or an edit of the model.
    model_version: object
    is_vectorized: bool
    output_labels: Sequence[Hashable]
    evaluation_count: int
    seconds_per_run: float | None
    device: str
    #: ``(cache key, value)`` by name. The study owns it and shares it with its forks.
    cache: dict[str, tuple[Any, Any]]
    #: Whether views may receive the rows of the data, and not only aggregates of them.
    include_rows: bool = False

    @property
    def can_show_rows(self) -> bool:
        """Whether rows were requested, or are samples of declared inputs."""
        return self.include_rows or self.context.space.data is None

    @property
    def has_uncertain_inputs(self) -> bool:
        """Whether the inputs are a simulation's unknowns, and not a fitted predictor's features."""
        model = self.context.evaluator.model
        is_function = isinstance(model, BatchFunctionAdapter | RowFunctionAdapter | None)
        return is_function or self.context.space.data is None

    def get_result(self, method: str) -> xr.Dataset:
        if method not in self.results:
            raise InputError(f"{METHODS[method].title} has no result under these settings yet.")
        return self.results[method]

    def get_cached_value(self, name: str) -> Any:
        """Return the value, or None if the settings, the model or the results have changed."""
        key, value = self.cache.get(name, (None, None))
        return value if key == self._build_cache_key() else None

    def cache_value(self, name: str, value: Any) -> None:
        self.cache[name] = self._build_cache_key(), value

    def _build_cache_key(self) -> Any:
        return self.settings, self.model_version, [repr(r.attrs) for r in self.results.values()]
