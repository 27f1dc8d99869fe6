"""The search curves of extended FAST (Saltelli, Tarantola and Chan, 1999).

Input j follows x_j(s) = F_j^-1(triangle(w_j s + phase_j)) for s in [0, 1). On the curve of input
i, w_i is the high driver frequency and the other inputs have low complementary frequencies.
"""

from dataclasses import dataclass, field

import numpy as np

from .._types import EncodedRows, FloatArray, IndexArray, KeyArray
from ..inputs.space import InputSpace
from .design import Design
from .hashing import CellHasher
from .sequence import generate_random_points

_CHUNK_CELLS = 1 << 15
#: Keeps a wave away from 0 and 1, where a quantile may be infinite.
_PROBABILITY_MARGIN = 2.0**-40


def get_min_curve_points(input_count: int, harmonic_count: int) -> int:
    """Return the shortest curve on which all complementary frequencies are distinct."""
    return 4 * harmonic_count**2 * max(input_count - 1, 1) + 1


@dataclass(frozen=True, eq=False)
class EfastDesign(Design):
    """Block ``r * d + i`` is the curve of input ``i`` in repeat ``r``, as in SALib.

    All rows of a repeat are assembled from three waves per input: one for the curves of later
    inputs, one for its own curve, and one for the curves of earlier inputs.
    """

    space: InputSpace
    point_count: int
    harmonic_count: int
    repeat_count: int
    seed: int
    _wave_cache: dict[int, EncodedRows] = field(default_factory=dict, repr=False)

    @property
    def block_count(self) -> int:
        return self.repeat_count * len(self.space)

    @property
    def block_size(self) -> int:
        return self.point_count

    @property
    def driver_frequency(self) -> int:
        """The frequency of input ``i`` on curve ``i``."""
        return (self.point_count - 1) // (2 * self.harmonic_count)

    def get_complementary_frequencies(self, repeat: int) -> IndexArray:
        """Return distinct frequencies for the other inputs, in random order.

        Low frequencies keep more of their harmonics below the driver frequency. Within an octave,
        none is a harmonic of another.
        """
        count = len(self.space) - 1
        limit = self.driver_frequency // (2 * self.harmonic_count)
        max_frequency = min(limit, max(limit // 4, count + count // 2 + 1))
        choices = np.arange(max_frequency, 0, -1)[: max(count, (max_frequency + 1) // 2)]
        draws = generate_random_points(1, len(choices), self.seed, f"efast frequencies {repeat}")[0]
        return choices[draws.argsort()[:count]]

    def get_waves(self, repeat: int) -> EncodedRows:
        """Return the three waves of ``repeat``, shape ``(3, point_count, d)``."""
        waves = self._wave_cache.get(repeat)
        if waves is None:
            d, low = len(self.space), self.get_complementary_frequencies(repeat)
            frequencies = [np.append(low, 0), np.full(d, self.driver_frequency), np.append(0, low)]
            phases = generate_random_points(3, d, self.seed, f"efast phases {repeat}")
            waves = np.empty((3, self.point_count, d), self.space.dtype)
            for wave, frequency, phase in zip(waves, frequencies, phases, strict=True):
                for chunk in self._get_chunk_slices():
                    s = np.arange(chunk.start, chunk.stop) / self.point_count
                    u = _compute_triangle_wave(np.outer(s, frequency) + phase)
                    wave[chunk] = self.space.quantile(u)
            self._wave_cache.clear()
            self._wave_cache[repeat] = waves
        return waves

    def build_rows(self, index: IndexArray) -> EncodedRows:
        d = len(self.space)
        rows = np.empty((len(index), d), self.space.dtype)
        blocks = np.arange(index[0] // self.point_count, index[-1] // self.point_count + 1)
        edges = index.searchsorted(np.append(blocks, blocks[-1] + 1) * self.point_count)
        for block, start, stop in zip(blocks.tolist(), edges[:-1], edges[1:], strict=True):
            if start == stop:
                continue
            (before, driver, after), i = self.get_waves(block // d), block % d
            steps = index[start:stop] - block * self.point_count
            points = slice(steps[0], steps[-1] + 1) if steps[-1] - steps[0] < len(steps) else steps
            rows[start:stop, :i] = before[points, :i]
            rows[start:stop, i] = driver[points, i]
            rows[start:stop, i + 1 :] = after[points, i + 1 :]
        return rows

    def compute_keys(self, hasher: CellHasher) -> KeyArray:
        keys = np.empty((self.repeat_count, len(self.space), self.point_count), np.uint64)
        # Repeat 0 is evaluated first, so its waves are the ones to leave in the cache.
        for repeat in reversed(range(self.repeat_count)):
            waves = self.get_waves(repeat)
            for chunk in self._get_chunk_slices():
                before, total, after = (hasher.hash_cells(wave[chunk]) for wave in waves)
                total += (before - after).cumsum(axis=1) - before + after.sum(1, keepdims=True)
                keys[repeat, :, chunk] = total.T
        return keys.ravel()

    def _get_chunk_slices(self) -> list[slice]:
        step = max(64, _CHUNK_CELLS // len(self.space))
        return [slice(s, min(s + step, self.point_count)) for s in range(0, self.point_count, step)]


def _compute_triangle_wave(cycles: FloatArray) -> FloatArray:
    """Overwrite ``cycles`` with a triangle wave of period 1, which is uniform on (0, 1)."""
    cycles -= np.rint(cycles)
    np.abs(cycles, out=cycles)
    cycles *= 2 - 4 * _PROBABILITY_MARGIN
    cycles += _PROBABILITY_MARGIN
    return cycles
