"""bqplot figures of a result, which can be redrawn and linked to a selection."""

from collections.abc import Callable
from typing import Any

import bqplot as bq
import numpy as np
import xarray as xr

from .._types import IndexArray
from ..errors import InputError, LimitError, create_unknown_name_error, validate_integer
from ..methods import get_method
from ..results.overall import find_default_output
from ..results.summary import (
    format_index_label,
    format_output_titles,
    get_values_by_output,
)
from .ranking import get_estimate_with_bounds, rank_inputs

#: bqplot takes seconds to draw more.
MAX_PLOTTED_INPUTS = 1000
_MARK_COLOR, _FOREGROUND_COLOR = "#0072b2", "var(--jp-ui-font-color1, black)"
_MAX_NAME_LENGTH, _MAX_POINT_LABELS = 28, 8


class ResultChart:
    """A bar chart of ``index`` or, with ``against``, a scatter plot. See `GSAExplorer.figure`."""

    def __init__(self, index: str | None, against: str | None, output: Any, top: Any) -> None:
        default_top = MAX_PLOTTED_INPUTS if against else 20
        self._max_inputs = validate_integer("top", default_top if top is None else top, 1)
        if self._max_inputs > MAX_PLOTTED_INPUTS:
            raise LimitError(f"top={top} exceeds the limit of {MAX_PLOTTED_INPUTS:,} inputs.")
        self._index, self._against, self._output = index, against, output
        self._input_names: list[str] = []
        x, y = bq.LinearScale(), bq.LinearScale(reverse=not against)
        self._x_axis = bq.Axis(scale=x, label_offset="36px")
        if against:
            self._y_axis = bq.Axis(scale=y, side="left", label_offset="48px")
            marks = [bq.Scatter(scales={"x": x, "y": y}, names_unique=False)]
        else:
            self._y_axis = bq.Axis(scale=y, side="left", grid_lines="none")
            marks = [
                bq.Bars(scales={"x": y, "y": x}, orientation="horizontal", padding=0.3),
                bq.Lines(scales={"x": x, "y": y}, colors=[_FOREGROUND_COLOR], stroke_width=1.5),
            ]
        self._mark, self._error_bars = marks[0], marks[-1]
        self._mark.colors, self._mark.interactions = [_MARK_COLOR], {"click": "select"}
        self._mark.unselected_style = {"opacity": 0.3}
        self.figure = bq.Figure(marks=marks, axes=[self._x_axis, self._y_axis])
        self.figure.layout.height, self.figure.title_style = "340px", {"font-size": "14px"}
        self._set_left_margin(64)

    def follow_traits(
        self,
        owner: Any,
        get_result: Callable[[], xr.Dataset | None],
        on_select: Callable[[list[str]], None],
    ) -> None:
        """Follow the traits ``revision`` and ``selection`` of ``owner`` until the figure closes."""

        def show_selection(_: Any = None) -> None:
            selection = set(owner.selection)
            indices = [i for i, name in enumerate(self._input_names) if name in selection]
            self._mark.unobserve(report_selection, "selected")
            self._mark.selected = None  # bqplot restyles the marks only if this trait changes.
            self._mark.selected = indices or None
            self._mark.observe(report_selection, "selected")

        def report_selection(change: Any) -> None:
            indices = [] if change["new"] is None else change["new"]
            on_select([self._input_names[int(i)] for i in indices])

        def redraw_result(_: Any) -> None:
            try:
                self.draw_result(get_result())
            except InputError as error:
                self.figure.title = str(error)
            show_selection()

        def remove_observers(change: Any) -> None:
            if change["new"] is None:
                owner.unobserve(redraw_result, "revision")
                owner.unobserve(show_selection, "selection")

        try:
            self.draw_result(get_result())
        except InputError:
            self.figure.close()
            raise
        self._mark.observe(report_selection, "selected")
        show_selection()
        owner.observe(redraw_result, "revision")
        owner.observe(show_selection, "selection")
        self.figure.observe(remove_observers, "comm")

    def draw_result(self, result: xr.Dataset | None) -> None:
        """Draw ``result``. With None, or on an error, the previous one stays and is dimmed."""
        self._mark.opacities = [0.3]
        if result is None:
            return
        index = self._index or result.attrs["headline"]
        for name in (index, self._against or index):
            if name not in result or set(result[name].dims) - {"output"} != {"input"}:
                raise InputError(f"This result has no {name!r} with a value for each input.")
        output = self._get_output_index(result)
        finite_count = np.isfinite(get_values_by_output(result, index)[output]).sum()
        order = rank_inputs(result, index, output)[: min(self._max_inputs, finite_count)]
        self._input_names = result["input"].to_numpy()[order].tolist()
        if self._against:
            self._draw_points(result, (index, self._against), output, order)
        else:
            self._draw_bars(result, index, output, order)
        self._mark.opacities = [1.0]
        self._x_axis.label = format_index_label(result, index)
        method = get_method(result.attrs["method"])
        self.figure.title = f"{method.title}: {format_output_titles(result)[output]}"

    def _draw_bars(self, result: xr.Dataset, index: str, output: int, order: IndexArray) -> None:
        value, *bounds = (a[order] for a in get_estimate_with_bounds(result, index, output))
        ranks = np.arange(len(order), dtype=float)
        names = _shorten_names(self._input_names)
        with self._mark.hold_sync(), self._error_bars.hold_sync(), self._y_axis.hold_sync():
            self._mark.x, self._mark.y = ranks, value
            self._error_bars.x = np.column_stack(bounds)
            self._error_bars.y = np.column_stack([ranks, ranks])
            self._y_axis.tick_values, self._y_axis.tick_labels = ranks, dict(enumerate(names))
        self._set_left_margin(24 + 7 * max(map(len, names), default=0))

    def _draw_points(
        self, result: xr.Dataset, indices: tuple[str, str], output: int, order: IndexArray
    ) -> None:
        # A group's sigma is NaN. Draw it on the axis.
        x, y = (np.nan_to_num(get_values_by_output(result, v)[output, order]) for v in indices)
        width, height = (np.ptp(np.r_[0, values]) or 1 for values in (x, y))
        labels = [""] * len(order)
        for i, name in enumerate(_shorten_names(self._input_names[:_MAX_POINT_LABELS])):
            overlaps = (np.abs(x[:i] - x[i]) < width / 3) & (np.abs(y[:i] - y[i]) < height / 16)
            labels[i] = "" if overlaps.any() else name
        with self._mark.hold_sync():
            self._mark.x, self._mark.y, self._mark.names = x, y, labels
        # Labels extend above and to the right of their points.
        self._x_axis.scale.max = float(x.max(initial=0) + width / 4)
        self._y_axis.scale.max = float(y.max(initial=0) + height / 10)
        self._y_axis.label = format_index_label(result, indices[1])

    def _set_left_margin(self, left: int) -> None:
        self.figure.fig_margin = {"top": 36, "bottom": 50, "left": left, "right": 24}

    def _get_output_index(self, result: xr.Dataset) -> int:
        if self._output is None:
            return find_default_output(result)
        labels = [str(label) for label in np.atleast_1d(result["output"].to_numpy())]
        if str(self._output) not in labels:
            raise create_unknown_name_error("output", self._output, labels)
        return labels.index(str(self._output))


def _shorten_names(names: list[str]) -> list[str]:
    """Remove the middle of long names, unless two would then be equal."""
    half = _MAX_NAME_LENGTH // 2
    short = [x if len(x) <= _MAX_NAME_LENGTH else f"{x[: half - 1]}…{x[-half:]}" for x in names]
    return short if len(set(short)) == len(names) else names
