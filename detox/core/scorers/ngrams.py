"""A linear model of character n-grams. It knows the slang that the small reader's tokens miss."""

import numpy as np

BUCKETS = 2**19
_LONGEST = 5
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing: the top bits of the product are mixed.
_WINDOW = 400  # In characters. In a longer stretch, calm text would outweigh the abuse.


def features(text: str) -> tuple[np.ndarray, np.ndarray]:
    """The buckets of a text's n-grams, and values for them that make a vector of length 1."""
    spaced = f" {' '.join(text.casefold().split())} "
    letters = np.frombuffer(spaced.encode("utf-32-le", "replace"), np.uint32).astype(np.uint64)
    hashes = [letters * _MIXER]
    for length in range(1, _LONGEST):
        hashes.append((hashes[-1][:-1] ^ letters[length:]) * _MIXER)
    buckets = np.unique(np.concatenate(hashes) // np.uint64(2**64 // BUCKETS))
    return buckets, np.full(len(buckets), len(buckets) ** -0.5)


def ngram_logit(weights: np.ndarray, text: str) -> float:
    """That of the text's worst window. The last of the `weights` is the bias."""
    starts = range(0, max(1, len(text) - _WINDOW // 2), _WINDOW // 2)
    windows = (features(text[at : at + _WINDOW]) for at in starts)
    return float(max(weights[buckets] @ values for buckets, values in windows) + weights[-1])
