"""One-hot blocks collapsed to one nominal column each, so that a mixture can score them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from .block import BlockModel, Chain, sample_categorical
from .constraint_detection import get_standalone_mask
from .mixture import fit_mixture_model, select_scored_columns

_MAX_STEP = np.iinfo(np.int32).max


class OneHotEncoding:
    """One block. Its label is the index of the high column, or ``len(columns)`` if none is."""

    def __init__(self, data: FloatArray, columns: IndexArray) -> None:
        self.columns = columns
        self.low, self.high = data[:, columns].min(axis=0), data[:, columns].max(axis=0)
        hot = data[:, columns] == self.high
        self.frequencies = np.append(hot.mean(axis=0), 1 - hot.any(axis=1).mean())

    def decode_labels(self, rows: EncodedRows) -> IndexArray:
        hot = rows[:, self.columns] == self.high
        return np.where(hot.any(axis=1), hot.argmax(axis=1), len(self.columns))

    def get_determining_step(self, labels: IndexArray, steps: IndexArray) -> IndexArray:
        """Return the step at which the label's column, or every other label's, is kept."""
        label_steps = np.pad(steps[:, self.columns], ((0, 0), (0, 1)), constant_values=_MAX_STEP)
        is_label = labels[:, None] == np.arange(len(self.frequencies))
        by_others = np.where(is_label | (self.frequencies == 0), 0, label_steps).max(axis=1)
        return np.minimum(np.where(is_label, label_steps, 0).max(axis=1), by_others)

    def get_excluded_labels(self, rows: EncodedRows, chain: Chain) -> BoolArray:
        """Return the mask of labels whose column is kept and low, shape ``(n, stops, labels)``."""
        kept = chain.select_columns(self.columns).kept
        return np.pad(kept & (rows[:, None, self.columns] != self.high), ((0, 0), (0, 0), (0, 1)))

    def encode_labels(self, labels: FloatArray) -> FloatArray:
        return np.where(labels[..., None] == np.arange(len(self.columns)), self.high, self.low)


@dataclass(eq=False)
class OneHotModel(BlockModel):
    """``inner_model`` covers ``other_columns``, then one label for each of ``encodings``.

    A kept column that is low excludes its label. A drawn label that is excluded is replaced by an
    allowed one, and the rest of its row is drawn again given that.
    """

    inner_model: BlockModel
    other_columns: IndexArray
    encodings: Sequence[OneHotEncoding]

    def __post_init__(self) -> None:
        self.dimension_count = self.inner_model.dimension_count + len(self.encodings)
        column_count = sum(len(encoding.columns) for encoding in self.encodings)
        self.cells_per_draw = self.inner_model.cells_per_draw + column_count

    def draw_chain(self, rows: EncodedRows, chain: Chain, u: FloatArray) -> EncodedRows:
        model, others, encodings = self.inner_model, self.other_columns, self.encodings
        steps, stops = chain
        labels = [encoding.decode_labels(rows) for encoding in encodings]
        known = [e.get_determining_step(c, steps) for e, c in zip(encodings, labels, strict=True)]
        inner_steps = np.column_stack([np.broadcast_to(steps, rows.shape)[:, others], *known])
        inner_steps = inner_steps.clip(max=stops.max())
        is_shared = (inner_steps == inner_steps[0]).all()
        inner_chain = Chain(inner_steps[:1] if is_shared else inner_steps, stops)
        given, size = np.column_stack([rows[:, others], *labels]), model.dimension_count
        inner = model.draw_chain(given, inner_chain, u[:, :size])
        fixed = np.broadcast_to(inner_chain.kept, inner.shape).copy()
        inner, redraw = np.where(fixed, given[:, None], inner), np.zeros(inner.shape[:2], bool)
        for i, encoding in enumerate(encodings):
            j, excluded = len(others) + i, encoding.get_excluded_labels(rows, chain)
            rejected = np.take_along_axis(excluded, inner[..., [j]].astype(int), axis=2)[..., 0]
            allowed = sample_categorical(encoding.frequencies * ~excluded, u[:, size + i, None])
            inner[..., j] = np.where(rejected, allowed, inner[..., j])
            fixed[..., j] |= excluded.any(axis=2)
            redraw |= rejected
        redraw &= ~fixed.all(axis=2)
        for stop in np.flatnonzero(redraw.any(axis=0)):
            r = redraw[:, stop]
            inner[r, stop] = model.draw_conditional(inner[r, stop], ~fixed[r, stop], u[r, :size])
        drawn = np.empty((len(rows), len(stops), rows.shape[1]))
        drawn[..., others] = inner[..., : len(others)]
        for j, encoding in enumerate(encodings, len(others)):
            drawn[..., encoding.columns] = encoding.encode_labels(inner[..., j])
        return drawn


def fit_one_hot_mixture(
    data: FloatArray,
    nominal: BoolArray,
    one_hot: Sequence[IndexArray],
    pairs: Sequence[IndexArray],
    score_nominal: bool,
    unit_ids: IndexArray,
) -> BlockModel:
    """Fit a mixture, collapsing the one-hot blocks that would be scored as nominal columns."""
    paired, joint_sets = np.concatenate([[], *pairs]), [*one_hot, *pairs]

    def collapse_blocks(encodings: list[OneHotEncoding]) -> tuple[IndexArray, tuple[Any, Any, Any]]:
        """Return the other columns, and ``(data, nominal, joint_sets)`` with labels appended."""
        others = np.flatnonzero(get_standalone_mask([e.columns for e in encodings], len(nominal)))
        return others, (
            np.column_stack([data[:, others], *(e.decode_labels(data) for e in encodings)]),
            np.append(nominal[others], np.ones(len(encodings), bool)),
            [others.searchsorted(columns) for columns in joint_sets if columns[0] in others],
        )

    if encodings := [OneHotEncoding(data, c) for c in one_hot if not np.isin(c, paired).any()]:
        others, collapsed = collapse_blocks(encodings)
        scored = select_scored_columns(*collapsed, score_nominal, unit_ids)[len(others) :]
        encodings = list(compress(encodings, scored))
    if not encodings:
        return fit_mixture_model(data, nominal, joint_sets, score_nominal, unit_ids)
    others, collapsed = collapse_blocks(encodings)
    return OneHotModel(fit_mixture_model(*collapsed, score_nominal, unit_ids), others, encodings)
