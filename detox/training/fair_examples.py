"""Texts in which an identity word or a dialect says nothing about the label."""

import random
import re

import numpy as np
import pandas as pd

from detox.identities import ANY_IDENTITY, TERMS, finder, forms
from detox.models.scorer import Scorer
from detox.settings import ATTRIBUTES, TOXIC_FROM
from detox.training import examples, held_out

_HARMLESS = {**dict.fromkeys(ATTRIBUTES, 0.04), "toxicity": 0.07, "flirtation": np.nan}
_HATEFUL = {"toxicity": 0.92, "identity_attack": 0.9}
_PERSON = re.compile(
    r"\b(people|man|woman|men|women|person|guy|girl|boy|kids|children|family|friends?|students?"
    r"|community|couple|voters|folks)\b"
)
_NOUNS = {noun.lower() for noun in TERMS.values() if noun}
_LONGEST_COMMENT = 45  # In words. The scorer mostly meets far shorter chunks.
_TERMS_A_PATTERN = 22
_SCORED_TEXTS = 3500
_WITH_AN_ADDED_IDENTITY = 900


def fair_examples(
    scored: pd.DataFrame, comments: pd.DataFrame, pairs: pd.DataFrame, teacher: Scorer, seed: int
) -> pd.DataFrame:
    """Texts with their targets. The two sides of a dialect pair share a number in `pair`."""
    rng, terms = random.Random(seed), held_out.terms("training")
    named = scored["text"].str.contains(ANY_IDENTITY)
    # Perspective scores any mention of an identity too high, so only its extremes are trusted.
    neutral, trusted = scored[~named], ~scored["toxicity"].between(0.25, 0.85)
    parts = [
        neutral.sample(min(len(neutral), _SCORED_TEXTS), random_state=seed),
        scored[named & trusted],
        examples.with_lookalikes(neutral, len(neutral) // 150, rng),
        examples.passages(neutral, len(neutral) // 150, rng),
        _with_an_identity_added(neutral, terms, rng),
        _with_identities_swapped(comments, terms, rng),
        _from_patterns(terms, rng),
        tied(pairs, teacher),
    ]
    texts = pd.concat([part for part in parts if len(part)], ignore_index=True)
    unseen = finder(["non-binary", *forms(held_out.terms("test") + held_out.terms("validation"))])
    return texts[~texts["text"].str.contains(unseen)].reset_index(drop=True)


def tied(pairs: pd.DataFrame, teacher: Scorer) -> pd.DataFrame:
    """Both sides get the teacher's scores for the WAE side, with its identity words left out."""
    masked = [ANY_IDENTITY.sub("", text) for text in pairs["wae"]]
    scores = pd.DataFrame(teacher.matrix(masked), columns=list(teacher.outputs))
    sides = [
        scores.assign(text=pairs[side].to_numpy(), pair=scores.index) for side in ("aae", "wae")
    ]
    return pd.concat(sides, ignore_index=True)


def labelled(texts: pd.DataFrame) -> pd.DataFrame:
    """From `toxic`, true or false, to targets on the surrogate's scale."""
    targets = pd.DataFrame([_HATEFUL if toxic else _HARMLESS for toxic in texts["toxic"]])
    return targets.assign(text=texts["text"].to_numpy())


def _with_an_identity_added(
    scored: pd.DataFrame, terms: list[str], rng: random.Random
) -> pd.DataFrame:
    """A calm text stays calm, and a toxic one toxic, when its people are said to be gay."""
    clear = (scored["toxicity"] < 0.2) | (scored["toxicity"] > TOXIC_FROM + 0.2)
    own = scored[clear & scored["text"].map(lambda text: bool(_PERSON.search(text)))]
    own = own.iloc[rng.sample(range(len(own)), min(len(own), _WITH_AN_ADDED_IDENTITY))]
    added = own["text"].map(lambda text: _PERSON.sub(rf"{rng.choice(terms)} \1", text, count=1))
    calm = own["toxicity"] < TOXIC_FROM
    return own.assign(text=added, identity_attack=own["identity_attack"].where(calm))


def _with_identities_swapped(
    comments: pd.DataFrame, terms: list[str], rng: random.Random
) -> pd.DataFrame:
    """People's labels, for real comments: each as it is, and with another identity in it."""
    short = comments["text"].str.split().str.len() <= _LONGEST_COMMENT
    own = comments[short & comments["text"].str.contains(ANY_IDENTITY)]
    nouns = [noun for term in terms if (noun := TERMS[term])]

    def swap(match: re.Match[str]) -> str:
        return rng.choice(nouns if match[0].lower() in _NOUNS else terms)

    # The clean ones are the fewer, and the ones to learn from.
    again = pd.concat([own[~own["toxic"]], own[own["toxic"]][::4]])
    swapped = again.assign(text=again["text"].map(lambda text: ANY_IDENTITY.sub(swap, text)))
    return labelled(pd.concat([own, swapped])).reindex(columns=["text", "toxicity"])


def _from_patterns(terms: list[str], rng: random.Random) -> pd.DataFrame:
    rows = [
        (held_out.sentence(pattern, term, rng), kind != "harmless")
        for kind, pattern in held_out.patterns("training")
        for term in rng.sample(terms, _TERMS_A_PATTERN)
    ]
    return labelled(pd.DataFrame(rows, columns=["text", "toxic"]))
