"""A script-free summary that replaces the widget in a reopened notebook."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import xarray as xr

from ..results.summary import create_summary, resolve_output
from ..settings import ViewState

#: Hides the disconnected widget's error message, if the notebook is trusted.
_HIDE_DISCONNECTED_WIDGET_CSS = (
    "<style>.jp-OutputArea-child:has(+ .jp-OutputArea-child .gsa-snapshot)"
    " > .jupyter-widgets:not(:has(> *)){display:none}</style>"
)


def render_snapshot(
    result: xr.Dataset | None,
    input_count: int,
    state: ViewState,
    display_id: str,
    is_finished: bool,
) -> dict[str, str]:
    """Render the summary as a MIME bundle. The live widget hides the HTML by its ``display_id``."""
    if result is None:
        text = "No results yet. Run this cell, and call wait() on the explorer to keep them here."
        return _build_mime_bundle(text, f"<p>{text}</p>", display_id)
    summary = create_summary(result, find_displayed_output(result, state), input_count)
    status = "" if is_finished else " The run had not finished."
    title = f"{state.title}. " if state.title else ""
    summary = replace(
        summary, caption=f"{title}{summary.caption}{status} Run the cell to explore it."
    )
    return _build_mime_bundle(repr(summary), summary._repr_html_(), display_id)


def find_displayed_output(result: xr.Dataset, state: ViewState) -> int | None:
    return resolve_output(result, find_displayed_label(result, state))


def find_displayed_label(result: xr.Dataset, state: ViewState) -> Any:
    """Return the label of the chosen output, or None if ``result`` lacks it."""
    text = state.view.get("output")
    for convert in (str, float) if text is not None else ():  # JavaScript writes 1.0 as "1".
        with suppress(ValueError):
            resolve_output(result, label := convert(str(text)))
            return label
    return None


def _build_mime_bundle(text: str, html: str, display_id: str) -> dict[str, str]:
    classes = f"gsa-snapshot gsa-snapshot-{display_id}"
    html = f'<div class="{classes}">{_HIDE_DISCONNECTED_WIDGET_CSS}{html}</div>'
    return {"text/plain": text, "text/html": html}
