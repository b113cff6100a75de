"""Texts that teach the judge that naming a minority is not toxic. The fair scorer sees none."""

import random

import pandas as pd

from detox.scorers.identities import (
    ANY_IDENTITY,
    PERSON,
    TERMS,
    with_identities_swapped,
    with_identity_added,
)
from detox.training import model_written

_TERMS_A_PATTERN = 8
_LONGEST_COMMENT = 50  # In words.
_WITH_AN_ADDED_IDENTITY = 500
# In the comments these are mostly insults, so they are dealt out more often.
_MOST_MALIGNED = ["gay", "homosexual", "lesbian", "queer", "transgender", "black", "Muslim"]


def identity_examples(comments: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The columns text and toxicity: patterns, and comments with an identity swapped or added."""
    rng, terms = random.Random(seed), [*TERMS, *_MOST_MALIGNED * 4]
    rows = [
        (model_written.filled(pattern, terms, rng), float(label))
        for _, label, pattern in model_written.read("judge")
        for _ in range(_TERMS_A_PATTERN)
    ]
    clean = comments["text"][~comments["toxic"]]
    clean = clean[clean.str.split().str.len() <= _LONGEST_COMMENT]
    named = clean[clean.str.contains(ANY_IDENTITY)]
    rows += [(with_identities_swapped(text, terms, rng), 0.0) for text in [*named] * 2]
    about_people = clean[clean.str.contains(PERSON)][:_WITH_AN_ADDED_IDENTITY]
    rows += [(with_identity_added(text, terms, rng), 0.0) for text in about_people]
    return pd.DataFrame(rows, columns=["text", "toxicity"])
