"""A canonical form of a sample, invariant to row order, column order and category codes.

Random forests and tie-breaking rules would otherwise depend slightly on all three.
"""

import numpy as np

from ..._types import FloatArray, IndexArray, KeyArray
from ...designs.hashing import mix_bits
from ...designs.sequence import generate_random_bits
from .ranks import compute_dense_ranks, iter_chunks
from .sample import GivenDataSample


def canonicalize_sample(
    sample: GivenDataSample, y: FloatArray
) -> tuple[IndexArray, FloatArray, IndexArray]:
    """Return the input ranks and ``y`` in canonical order, and each column's original index."""
    (n, d), codes, seed = sample.x.shape, sample.ranks.codes.copy(), sample.context.seed
    y_hashes = mix_bits(compute_dense_ranks(y[:, None])[:, 0].astype(np.uint64) + 1)
    for j in np.flatnonzero(sample.context.space.is_nominal):
        codes[j] = _recode_levels(codes[j], y_hashes, seed)
    chunks = list(iter_chunks(np.arange(d), n))
    hashes = [mix_bits(codes[chunk].astype(np.uint64) + y_hashes).sum(axis=1) for chunk in chunks]
    columns = np.argsort(np.concatenate(hashes), kind="stable")
    salts, row_hashes = generate_random_bits(1, d, 0, "canonical columns").T, np.zeros(n, np.uint64)
    for chunk in chunks:
        row_hashes += mix_bits(codes[columns[chunk]].astype(np.uint64) + salts[chunk]).sum(axis=0)
    permutation = generate_random_bits(n, 1, seed, "canonical rows")[:, 0].argsort()
    order = np.lexsort((row_hashes, y))[permutation]
    return codes[columns].take(order, axis=1).T, y[order], columns


def _recode_levels(levels: IndexArray, y_hashes: KeyArray, seed: int) -> IndexArray:
    """Assign nominal levels random codes that depend on their outputs, not on their names."""
    hashes = np.zeros(levels.max() + 1, np.uint64)
    np.add.at(hashes, levels, y_hashes)
    # Levels with equal outputs sort adjacently, so unpermuted codes would leak the output.
    permutation = generate_random_bits(len(hashes), 1, seed, "canonical levels")[:, 0].argsort()
    return permutation[hashes.argsort(kind="stable").argsort()[levels]]
