"""The emulator of all outputs: an ensemble of Gaussian processes for each principal component.

One member has the most probable hyperparameters. Each other member's are fitted without one fold of
the runs, and it is then conditioned on all runs. So the members differ by the uncertainty of the
hyperparameters, and a run's leave-one-out prediction, from its fold's, owes nothing to that run.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._threads import limit_blas_threads
from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ...results.intervals import NORMAL_QUANTILE
from .basis import InputBasis
from .likelihood import create_posterior, invert_warp
from .process import Expansion, Process

_FOLD_COUNT, _DRAWS_PER_MEMBER = 4, 24
MEMBER_COUNT = _FOLD_COUNT + 1
#: A member whose log posterior density is further below the mode's is replaced by the mode.
_MAX_EXCESS_LOSS = 15
MAX_COMPONENTS = 6
#: Principal components with a smaller share of the variance are left out.
_MIN_COMPONENT_SHARE = 1e-5
_CHUNK_CELLS = 1 << 16


@dataclass(frozen=True, eq=False)
class OutputBasis:
    """Outputs as ``offset + scores @ loadings``, with scores in [0, 1]."""

    scores: FloatArray
    loadings: FloatArray
    offset: FloatArray


def reduce_outputs(y: FloatArray) -> OutputBasis:
    """Return the outputs that vary or, if many or collinear, their principal components."""
    span = np.ptp(y, axis=0)
    scores, loadings, offset = (y - y[0]) / np.where(span > 0, span, 1), None, y[0]
    _, values, directions = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)
    rank = np.count_nonzero(values**2 > _MIN_COMPONENT_SHARE * (values**2).sum() / len(span))
    if rank == np.count_nonzero(span) <= MAX_COMPONENTS:
        directions = (np.flatnonzero(span)[:, None] == np.arange(len(span))).astype(float)
    else:
        directions = directions[: min(rank, MAX_COMPONENTS)]
        directions *= np.sign(directions @ np.sqrt(np.arange(len(span)) + 1))[:, None]
    offset, loadings = offset + scores.mean(axis=0) * span, directions * span
    scores = (scores - scores.mean(axis=0)) @ directions.T
    low, width = scores.min(axis=0), np.ptp(scores, axis=0)
    return OutputBasis((scores - low) / width, loadings * width[:, None], offset + low @ loadings)


@dataclass(frozen=True, eq=False)
class Component:
    """The members for one score."""

    #: Each member's mean, then its draws.
    expansions: tuple[Expansion, ...]
    #: Each run's leave-one-out prediction, and the bounds of its 95% interval.
    leave_one_out: FloatArray
    #: The variance that the members attribute to no input.
    noise_variance: float


def _fit_component(
    basis: InputBasis,
    functions: FloatArray,
    y: FloatArray,
    rng: np.random.Generator,
    check_cancelled: Callable[[], None],
) -> Component:
    folds, modes, processes = np.arange(len(y)) % _FOLD_COUNT, [], []
    for fold in range(_FOLD_COUNT):
        check_cancelled()
        posterior = create_posterior(basis, functions[:, folds != fold], y[folds != fold])
        modes.append(posterior.find_mode())
        processes.append(Process(posterior.decode_parameters(modes[-1]), functions, y))
    predictions, spread = _predict_left_out_runs(processes, folds)

    posterior = create_posterior(basis, functions, y)
    losses = np.array([posterior.compute_loss(mode)[0] for mode in modes])
    mode = posterior.find_mode(modes[losses.argmin()])
    best = Process(posterior.decode_parameters(mode), functions, y)
    # A search can end at a local optimum, which the held-out fold then refutes.
    is_plausible = losses < posterior.compute_loss(mode)[0] + _MAX_EXCESS_LOSS
    members = [best, *(x if ok else best for x, ok in zip(processes, is_plausible, strict=True))]
    expansions = tuple(x.build_expansion(_DRAWS_PER_MEMBER, rng, spread) for x in members)
    return Component(expansions, predictions, float(np.mean([x.noise_variance for x in members])))


def _predict_left_out_runs(processes: list[Process], folds: IndexArray) -> tuple[FloatArray, float]:
    """Return the predictions with their bounds, and the factor that calibrates the errors."""
    z, sd, errors = np.empty((3, len(folds)))
    for fold, process in enumerate(processes):
        np.copyto(z, process.leave_one_out[0], where=folds == fold)
        np.copyto(sd, process.leave_one_out[1], where=folds == fold)
        np.copyto(errors, z - process.z, where=folds == fold)
    spread = max(np.sqrt(np.mean((errors / sd) ** 2)), 1)
    bounds = z + np.array([[0], [-1], [1]]) * NORMAL_QUANTILE * spread * sd
    return np.choose(folds, [invert_warp(bounds, x.parameters.warp) for x in processes]), spread


@dataclass(frozen=True, eq=False)
class Emulator:
    """Predicts ``y``, of shape ``(runs, outputs)``, from the runs that ``is_usable``."""

    basis: InputBasis
    outputs: OutputBasis
    components: tuple[Component, ...]
    rows: EncodedRows
    y: FloatArray
    is_usable: BoolArray

    def iter_functions(self, rows: EncodedRows) -> Iterator[FloatArray]:
        """Yield the basis functions of ``rows``, in chunks whose kernel fits the cache."""
        size = max(_CHUNK_CELLS // (len(self.y) + 64), 128)
        for start in range(0, len(rows), size):
            yield self.basis.evaluate_functions(rows[start : start + size])

    def predict(self, rows: EncodedRows, draw: int | None = None) -> FloatArray:
        """Return the mean outputs or those of one ``draw``, shape ``(rows, outputs)``."""
        if draw is None:
            scores = self._evaluate_scores(rows, slice(None), slice(1)).mean(axis=(0, 1))
        else:
            member, function = draw % MEMBER_COUNT, 1 + draw // MEMBER_COUNT
            selection = slice(member, member + 1), slice(function, function + 1)
            scores = self._evaluate_scores(rows, *selection)[0, 0]
        return scores @ self.outputs.loadings + self.outputs.offset

    def sample_scores(self, rows: EncodedRows) -> FloatArray:
        """Return draws of the scores without noise, shape ``(draws, rows, components)``.

        A draw is the same function in every call.
        """
        return np.concatenate(
            self._evaluate_scores(rows, slice(None), slice(1, None)).swapaxes(0, 1)
        )

    @cached_property
    def noise_sd(self) -> FloatArray:
        """The sd of each output that no input explains, or that the components leave out."""
        variances = np.array([component.noise_variance for component in self.components])
        return np.sqrt(variances @ self.outputs.loadings**2 + self._truncation_variance)

    @cached_property
    def leave_one_out(self) -> FloatArray:
        """Each run's prediction from the others and its 95% bounds, ``(3, runs, outputs)``."""
        scores, loadings = (
            np.dstack([x.leave_one_out for x in self.components]),
            self.outputs.loadings,
        )
        predicted, (below, above) = (
            scores[0] @ loadings + self.outputs.offset,
            (scores[1:] - scores[0]) ** 2,
        )
        rising, falling = loadings.clip(0) ** 2, loadings.clip(max=0) ** 2
        left_out = NORMAL_QUANTILE**2 * self._truncation_variance
        values = np.full((3, *self.y.shape), np.nan)
        values[:, self.is_usable] = [
            predicted,
            predicted - np.sqrt(below @ rising + above @ falling + left_out),
            predicted + np.sqrt(above @ rising + below @ falling + left_out),
        ]
        return values

    @cached_property
    def score(self) -> FloatArray:
        """The share of each output's variance that the leave-one-out predictions explain.

        They are limited to the observed range, or one overshoot in a skewed tail would decide it.
        """
        y, predicted = self.y[self.is_usable], self.leave_one_out[0, self.is_usable]
        predicted = predicted.clip(y.min(axis=0), y.max(axis=0))
        return 1 - ((y - predicted) ** 2).mean(axis=0) / y.var(axis=0).clip(np.finfo(float).tiny)

    @cached_property
    def _truncation_variance(self) -> FloatArray:
        return (self.y[self.is_usable] - self.outputs.scores @ self.outputs.loadings).var(axis=0)

    @limit_blas_threads()
    def _evaluate_scores(self, rows: EncodedRows, members: slice, selected: slice) -> FloatArray:
        """Return an array of shape ``(members, selected functions, rows, components)``."""
        expansions = [
            [x.select_functions(selected) for x in c.expansions[members]] for c in self.components
        ]
        chunks = [
            [[invert_warp(x.evaluate_latent(functions), x.warp) for x in row] for row in expansions]
            for functions in self.iter_functions(rows)
        ]
        return np.concatenate(chunks, axis=2).transpose(1, 3, 2, 0)


@limit_blas_threads()
def fit_emulator(
    basis: InputBasis,
    rows: EncodedRows,
    y: FloatArray,
    seed: int,
    check_cancelled: Callable[[], None],
) -> Emulator:
    """Fit the runs whose outputs are all finite."""
    is_usable, rng = np.isfinite(y).all(axis=1), np.random.default_rng(abs(seed))
    outputs, functions = reduce_outputs(y[is_usable]), basis.evaluate_functions(rows[is_usable])
    components = (
        _fit_component(basis, functions, x, rng, check_cancelled) for x in outputs.scores.T
    )
    return Emulator(basis, outputs, tuple(components), rows, y, np.asarray(is_usable))
