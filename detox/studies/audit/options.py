"""The options of `detox audit`. A count of texts is of each group."""

from detox.settings import Options, whole_number

_MOST = 1_000_000


class AuditSizes(Options):
    """How many texts and samples each part of an audit uses."""

    texts: int = whole_number(300, 2, _MOST)  # For perplexity under each method.
    swept: int = whole_number(150, 2, _MOST)  # At the other strengths.
    slow: int = whole_number(30, 2, _MOST)  # For all of PPLM.
    estimated: int = whole_number(100, 2, _MOST)  # For perplexity under Algorithm 1.
    fresh_samples: int = whole_number(24, 1, 4096)  # M
    prompts: int = whole_number(50, 2, _MOST)
    samples: int = whole_number(3, 1, 1000)
    new_tokens: int = whole_number(20, 1, 512)
    seed: int = whole_number(0, 0, 1_000_000)
