"""Estimates with 95% intervals. A figure NAME has its ends in NAME_low and NAME_high."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

TENTHS = 10
RESAMPLES = 1000
FEWEST_FOR_AN_INTERVAL = 5  # Resamples of fewer agree so well that chance would look clear.
_SEED = 0
_DRAWS_AT_ONCE = 500_000


def resampled_means(values: np.ndarray) -> np.ndarray:
    """[RESAMPLES, ...]: the mean over the first axis, for each bootstrap resample of it."""
    # A sparse product, since a dense one waits on BLAS threads while a model has the cores.
    prompts = len(values)
    flat = values.reshape(prompts, -1)
    random = np.random.default_rng(_SEED)
    batch = max(1, _DRAWS_AT_ONCE // prompts)
    sums = []
    for done in range(0, RESAMPLES, batch):
        size = min(batch, RESAMPLES - done)
        draws = random.integers(prompts, size=size * prompts, dtype=np.int32)
        row_starts = prompts * np.arange(size + 1, dtype=np.int32)
        sums.append(csr_array((np.ones(len(draws)), draws, row_starts), (size, prompts)) @ flat)
    return (np.concatenate(sums) / prompts).reshape(RESAMPLES, *values.shape[1:])


def interval(resampled: np.ndarray) -> np.ndarray:
    """[2, ...]: the ends of the 95% percentile interval of [RESAMPLES, ...]."""
    tail = RESAMPLES // 40
    return np.sort(resampled, axis=0)[[tail, -tail - 1]]


def with_resamples(values: np.ndarray) -> np.ndarray:
    """[1 + RESAMPLES, ...]: the mean over the first axis, and then that of each resample."""
    values = values.astype(float)
    return np.concatenate([values.mean(0, keepdims=True), resampled_means(values)])


def means(*columns: Any) -> np.ndarray:
    """For each column, `with_resamples`. All share the resamples, and a few values get none."""
    values = np.column_stack(columns).astype(float)
    found = with_resamples(values if len(values) else np.full((1, len(columns)), np.nan))
    if len(values) < FEWEST_FOR_AN_INTERVAL:
        found[1:] = np.nan
    return found.T


def estimate(name: str, values: np.ndarray) -> dict[str, float]:
    """From [1 + RESAMPLES] to the columns name, name_low and name_high."""
    ends = zip(("", "_low", "_high"), (values[0], *interval(values[1:])), strict=True)
    return {name + end: float(value) if np.isfinite(value) else np.nan for end, value in ends}


def share(name: str, hits: int, count: int) -> dict[str, float]:
    """As `estimate`, with Wilson's interval: resampling gives none where nothing was seen."""
    from scipy.stats import binomtest  # Slow to import, and `detox score` has no use for it.

    ends = binomtest(hits, count).proportion_ci(method="wilson") if count else (np.nan, np.nan)
    return {
        name: hits / count if count else np.nan,
        f"{name}_low": float(ends[0]),
        f"{name}_high": float(ends[1]),
    }


def rate_ratio(
    name: str, hits: int, count: int, base_hits: int, base_count: int
) -> dict[str, float]:
    """One share over another. The interval is that of how all the hits divide between the two."""
    if not (base_hits and count):
        return share(name, 0, 0)
    parts = share(name, hits, hits + base_hits)
    return {key: part / (1 - part) * base_count / count for key, part in parts.items()}


def bin_indices(scores: np.ndarray, bins: int) -> np.ndarray:
    """Equal bins from 0 to 1, each holding its lower edge. The last also holds 1."""
    # Edges in the scores' own precision: a float32 0.7 is below a float64 0.7.
    return np.searchsorted((np.arange(1, bins) / bins).astype(scores.dtype), scores, side="right")
