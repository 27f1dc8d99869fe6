"""The genomic study of van Stein et al. (2022), section XI: population, trait and network.

The notebook beside this file, the benchmarks and the tests all use it.
"""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass

import numpy as np

SNPS = 27_205
CHROMOSOME_COUNT = 5
#: The paper's Table 4.
TRUE_SNPS = (
    *(408, 2501, 3813, 5545, 6654, 7233, 10967, 13324, 14388, 16895),
    *(20639, 21595, 22115, 24665, 25519, 25522, 25814, 26534, 26552, 26781),
)

# The paper does not give its genetic map. This one splits into about as many groups as it reports.
_CHROMOSOME_MORGANS = 0.75
_GAP_COUNT, _GAP_MORGANS = 6, 0.01
_GENERATION_COUNT = 3


def population(plants: int = 1000, snps: int = SNPS, seed: int = 0) -> np.ndarray:
    """Return int8 genotypes 0, 1 and 2, after random mating from a cross of two inbred lines."""
    rng = np.random.default_rng(seed)
    maps = _create_genetic_maps(snps, rng)
    # Each plant of the F1 has one strand from each founder.
    strands = np.broadcast_to(np.array([[0], [1]], np.int8), (plants, 2, snps))
    for _ in range(_GENERATION_COUNT):
        parents, strands = strands, np.empty((plants, 2, snps), np.int8)
        for child in strands:
            for strand, parent in zip(child, rng.choice(plants, 2, replace=False), strict=True):
                _write_gamete(parents[parent], maps, rng, strand)
    return strands[:, 0] + strands[:, 1]


def _create_genetic_maps(snps: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return each chromosome's SNP positions in Morgans: uniform, but for a few gaps."""
    sizes = [len(part) for part in np.array_split(np.arange(snps), CHROMOSOME_COUNT)]
    maps = [np.sort(rng.uniform(0, _CHROMOSOME_MORGANS, size)) for size in sizes]
    for gap in range(_GAP_COUNT):
        positions = maps[gap % CHROMOSOME_COUNT]
        positions[rng.integers(1, len(positions)) :] += _GAP_MORGANS
    return maps


def _write_gamete(
    parent: np.ndarray, maps: list, rng: np.random.Generator, out: np.ndarray
) -> None:
    """Copy from one of the parent's strands, and change strand at every crossover."""
    offset = 0
    for positions in maps:
        crossovers = np.sort(rng.uniform(0, positions[-1], rng.poisson(positions[-1])))
        strand, start = rng.integers(2), offset
        for stop in [*(offset + positions.searchsorted(crossovers)), offset + len(positions)]:
            out[start:stop] = parent[strand, start:stop]
            strand, start = 1 - strand, stop
        offset = start


@dataclass(frozen=True, eq=False)
class Trait:
    """An epistatic trait: each of ten pairs of SNPs adds the product of its two genotypes."""

    pairs: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, snps: int = SNPS, seed: int = 0) -> Trait:
        """Pair the paper's 20 SNPs at random. On a shorter genome their indices are scaled."""
        rng = np.random.default_rng(seed)
        indices = np.array(TRUE_SNPS) * snps // SNPS
        for i in range(1, len(indices)):
            indices[i] = max(indices[i], indices[i - 1] + 1)
        return cls(
            rng.permutation(indices).reshape(-1, 2), rng.uniform(0.5, 1.5, len(indices) // 2)
        )

    @property
    def snps(self) -> np.ndarray:
        return np.sort(self.pairs.ravel())

    def __call__(self, genotypes: np.ndarray) -> np.ndarray:
        return (genotypes[:, self.pairs[:, 0]] * genotypes[:, self.pairs[:, 1]]) @ self.weights


def create_network(snps: int = SNPS, filters: int = 64):
    """Create the CNN of the paper's Table 3. It takes genotypes as integers."""
    from torch import nn

    class ChannelsFirst(nn.Module):
        def forward(self, x):
            return x.transpose(1, 2)

    def create_convolution_block(channels: int, filters: int) -> list:
        return [
            nn.Conv1d(channels, filters, 9, padding=4),
            nn.MaxPool1d(5, ceil_mode=True),  # With the padding, the last SNPs are read too.
            nn.ReLU(),
        ]

    return nn.Sequential(
        nn.Embedding(3, 10),
        ChannelsFirst(),
        *create_convolution_block(10, filters),
        *create_convolution_block(filters, 2 * filters),
        nn.Flatten(),
        nn.Dropout(0.4),
        nn.Linear(2 * filters * math.ceil(snps / 25), 64),
        nn.ReLU(),
        nn.Linear(64, 1),
    )


def train(
    X: np.ndarray,
    y: np.ndarray,
    seed: int,
    *,
    filters: int = 64,
    epochs: int = 1000,
    learning_rate: float = 1e-4,
    device: str = "cpu",
):
    """Fit a network to a standardised ``y`` as in Table 3, with early stopping on 10% of rows."""
    import torch

    batch_size, max_stale_epochs, l2 = 64, 20, 2.5
    torch.manual_seed(seed)
    net = create_network(X.shape[1], filters).to(device)
    X, y = torch.tensor(X, device=device), torch.tensor(y, dtype=torch.float32, device=device)
    validation, training = torch.arange(len(X)).tensor_split([len(X) // 10])
    optimiser = torch.optim.Adam(net.parameters(), learning_rate, weight_decay=l2 / batch_size)

    def compute_loss(rows):
        return (net(X[rows].long())[:, 0] - y[rows]).square().mean()

    best_loss, best_epoch, best_state = np.inf, 0, net.state_dict()
    for epoch in range(epochs):
        net.train()
        for rows in training[torch.randperm(len(training))].split(batch_size):
            optimiser.zero_grad()
            compute_loss(rows).backward()
            optimiser.step()
        net.eval()
        with torch.no_grad():
            validation_loss = compute_loss(validation).item()
        if validation_loss < best_loss:
            best_loss, best_epoch, best_state = (
                validation_loss,
                epoch,
                copy.deepcopy(net.state_dict()),
            )
        elif epoch - best_epoch >= max_stale_epochs:
            break
    net.load_state_dict(best_state)
    return net
