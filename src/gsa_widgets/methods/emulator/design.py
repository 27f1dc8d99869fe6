"""The sequential design: rounds of rows, chosen from a fixed set of candidates.

The rounds end at sizes that do not depend on ``n``, and the rows of a round depend only on the
outputs of the earlier rounds. So a design is the start of every larger one.
"""

import numpy as np
import pandas as pd
from scipy.spatial import distance

from ..._threads import limit_blas_threads
from ..._types import BoolArray, EncodedRows, FloatArray
from ...designs.design import MatrixDesign
from ...designs.run_list import RunList
from ...designs.sequence import generate_sobol_points
from ...errors import LimitError
from ..context import AnalysisContext
from .acquisition import Acquisition
from .basis import InputBasis, build_input_basis
from .model import reduce_outputs
from .process import Process, fit_process

MIN_RUNS, MAX_RUNS, MAX_INPUTS = 10, 2000, 100
_ROUND_ENDS = (16, 24, 32, 48, 64, 96, 144, 224, 352, 576, 1024, MAX_RUNS)
_CANDIDATE_COUNT, _MIN_POOL_SIZE, _REFERENCE_COUNT = 4096, 1024, 512
#: No candidate lies further out in a tail, where a simulator may not be valid.
_TAIL_PROBABILITY = 0.002
_MAX_GUIDING_COMPONENTS = 3
#: The weight of a candidate whose nearest run failed.
_FAILURE_WEIGHT = 0.02


def get_input_basis(context: AnalysisContext) -> InputBasis:
    if len(context.space) > MAX_INPUTS:
        raise LimitError(
            f"The emulator takes at most {MAX_INPUTS} inputs, and there are "
            f"{len(context.space):,}. Run 'screen' or 'morris' first, and fix the negligible ones."
        )
    return context.space.compute_once(build_input_basis)


def get_round_ends(context: AnalysisContext) -> list[int]:
    """Return the run counts at which the emulator is refitted. The first round is space-filling."""
    d = np.count_nonzero(~context.space.is_fixed)
    return [end for end in _ROUND_ENDS if end >= min(2 * d, 1.5 * d + 8)]


def build_candidates(context: AnalysisContext) -> EncodedRows:
    """Return Sobol' points with the arcsine density, which is dense where extrapolation starts."""
    u = generate_sobol_points(
        _CANDIDATE_COUNT, context.sampler.dimension_count, context.seed, "emulator"
    )
    u = np.sin(np.pi / 2 * u) ** 2
    return context.sampler.draw_rows(_TAIL_PROBABILITY + (1 - 2 * _TAIL_PROBABILITY) * u)


@limit_blas_threads()
def suggest_rows(context: AnalysisContext, runs: RunList, count: int) -> EncodedRows:
    """Return ``count`` candidates to run after the stored ``runs``, or all that remain."""
    basis, candidates = get_input_basis(context), build_candidates(context)
    keys = pd.Index(context.compute_keys(MatrixDesign(candidates)))
    # Rounding must not change the choice, so the pool is the same whichever rows of it were run.
    is_open, runs = ~keys.duplicated() & ~keys.isin(runs.keys), runs.select_rows(slice(MAX_RUNS))
    fitted_count = max([0, *(end for end in get_round_ends(context) if end <= len(runs))])
    size = max(_MIN_POOL_SIZE, 4 * fitted_count)
    size = max(size, int(np.searchsorted(is_open.cumsum(), count)) + 1)
    candidates, is_open = candidates[:size], is_open[:size]

    fitted, pending = np.split(runs.matrix, [fitted_count])
    y: FloatArray = np.empty((0, 1))
    if fitted_count:
        y = context.evaluate_mean_response(runs.select_rows(slice(fitted_count)))[:, 0]
    is_usable = np.asarray(np.isfinite(y[:, np.isfinite(y).any(axis=0)]).all(axis=1))
    processes = _fit_guides(basis, fitted[is_usable], y[is_usable])
    if not processes:
        pending = runs.matrix
    elif not is_usable.all():  # A failed run is not worth repeating nearby.
        pending = np.vstack([fitted[~is_usable], pending])
    weights = is_open * _weigh_by_success(basis, candidates, fitted, is_usable)

    u = generate_sobol_points(
        _REFERENCE_COUNT, context.sampler.dimension_count, context.seed, "emulator reference"
    )
    reference, pool = map(
        basis.evaluate_functions, (context.sampler.draw_rows(u), np.vstack([candidates, pending]))
    )
    processes = processes or [fit_process(basis, pool[:, :0], np.empty(0))]
    acquisitions, chosen = [Acquisition(x, reference, pool) for x in processes], []
    for step in range(len(pending) + min(count, is_open.sum())):
        context.raise_if_cancelled()
        if step < len(pending):
            index = len(candidates) + step
        else:
            gains = sum(x.compute_gains()[: len(candidates)] for x in acquisitions)
            index = int(np.argmax(weights * (gains + 1e-12)))
            weights[index] = 0
            chosen.append(index)
        for acquisition in acquisitions:
            acquisition.add_run(index)
    return candidates[chosen]


def _fit_guides(basis: InputBasis, rows: EncodedRows, y: FloatArray) -> list[Process]:
    """Fit the leading components, or none if the runs are too few or their outputs constant."""
    if len(y) < MIN_RUNS or not (y := y[:, np.isfinite(y).all(axis=0)]).size:
        return []
    functions, scores = basis.evaluate_functions(rows), reduce_outputs(y).scores
    return [fit_process(basis, functions, x) for x in scores.T[:_MAX_GUIDING_COMPONENTS]]


def _weigh_by_success(
    basis: InputBasis, candidates: EncodedRows, rows: EncodedRows, is_usable: BoolArray
) -> FloatArray:
    if is_usable.all():
        return np.ones(len(candidates))
    nearest = distance.cdist(*(basis.compute_coordinates(x)[1] for x in (candidates, rows))).argmin(
        axis=1
    )
    return np.where(is_usable[nearest], 1, _FAILURE_WEIGHT)
