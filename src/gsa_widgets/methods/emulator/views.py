"""A context whose outputs are an emulator's predictions, so that views need no model run."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
import xarray as xr

from ..._types import BoolArray, FloatArray, KeyArray
from ...designs.design import Design
from ...evaluation.scheduler import ProgressCallback
from ...evaluation.source import StoredOutputs
from ...inputs.space import InputSpace
from ...models.outputs import OutputSchema
from ...results.intervals import get_t_quantile
from ...results.summary import get_values_by_output
from ...results.verdicts import UNDECIDED
from ..context import AnalysisContext
from ..local.shapes import FLAT, UNCLEAR
from .model import Emulator
from .plan import load_emulator
from .region import fit_working_mask

_MARGIN_DRAW_COUNT = 8


class EmulatedOutputs(StoredOutputs):
    """Serves every row from the emulator's mean, or from one of its draws."""

    can_evaluate = True

    def __init__(
        self,
        emulator: Emulator,
        schema: OutputSchema,
        mark_working_rows: Callable[[FloatArray], BoolArray],
        draw: int | None = None,
    ) -> None:
        super().__init__()
        self.emulator, self._schema = emulator, schema
        self._mark_working_rows, self._draw = mark_working_rows, draw

    @property
    def schema(self) -> OutputSchema:
        return self._schema

    def select_draw(self, draw: int) -> "EmulatedOutputs":
        return EmulatedOutputs(self.emulator, self._schema, self._mark_working_rows, draw)

    def is_stored(self, keys: KeyArray) -> BoolArray:
        return np.ones(len(keys), bool)

    def evaluate(
        self,
        space: InputSpace,
        design: Design,
        drop_failed: bool = False,
        progress: ProgressCallback | None = None,
    ) -> tuple[FloatArray, KeyArray]:
        rows = design.build_rows(np.arange(len(design)))
        # Designs repeat rows, and equal rows must get equal outputs.
        _, first, inverse = np.unique(self.compute_keys(space, design), True, True)
        y = self.emulator.predict(rows[first], self._draw)
        y[~self._mark_working_rows(rows[first])] = np.nan
        return y[inverse], np.empty(0, np.uint64)


@dataclass(frozen=True, eq=False, kw_only=True)
class EmulatedContext(AnalysisContext):
    """``result`` is the emulator's."""

    result: xr.Dataset

    def restrict_to_stored_runs(self, allow_missing: bool = False) -> AnalysisContext:
        return self

    def confirm_direction(self, direction: str, column: int, output: int) -> str:
        """Return ``direction`` if the input's effect exceeds the emulator's error."""
        assert self.evaluator.schema is not None
        labels = np.atleast_1d(self.result["output"]).astype(str).tolist()
        if (label := str(self.evaluator.schema.labels[output])) not in labels:
            return UNCLEAR
        name, cell = (
            self.result.attrs["headline"],
            (labels.index(label), self.grouping.labels[column]),
        )
        if get_values_by_output(self.result, f"{name}_low")[cell] > 0:
            return direction
        verdict = get_values_by_output(self.result, "verdict")[cell]
        return UNCLEAR if verdict == UNDECIDED else FLAT

    def compute_margin(self, compute: Callable[[AnalysisContext], FloatArray]) -> FloatArray:
        """Return the half-width of the interval that the emulator's error gives ``compute``."""
        assert isinstance(self.evaluator, EmulatedOutputs)
        draws = map(self.evaluator.select_draw, range(_MARGIN_DRAW_COUNT))
        errors = np.array([compute(replace(self, evaluator=x)) for x in draws]) - compute(self)
        return get_t_quantile(_MARGIN_DRAW_COUNT + 1) * np.sqrt((errors**2).mean(axis=0))


def emulate_context(context: AnalysisContext, result: xr.Dataset) -> AnalysisContext:
    """Return ``context`` with the emulator of ``result`` as its model, if ``result`` has one."""
    if result.attrs["method"] != "emulator" or context.observed is not None:
        return context
    emulator = load_emulator(context, result)
    runs = context.get_stored_runs().select_rows(slice(1))
    stored = context.restrict_to_stored_runs(allow_missing=True)
    schema = OutputSchema(list(stored.evaluate(runs)[1][: emulator.y.shape[1]]))
    values = {field.name: getattr(context, field.name) for field in fields(context)}
    values |= {"output": None, "drop_failed": True, "_used_keys": []}
    values["evaluator"] = EmulatedOutputs(emulator, schema, fit_working_mask(context, emulator))
    return EmulatedContext(**values, result=result)
