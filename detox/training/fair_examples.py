"""Texts in which an identity word or a dialect says nothing about the label."""

import random
import re
from collections.abc import Iterator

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
_LONGEST_COMMENT = 80  # In words. The scorer mostly meets far shorter chunks.
_TERMS_A_PATTERN = 16
_WORDS_IN_A_CHUNK = 7
_MENTIONS = 1600
_THREATS = 500
_CLEAR_THREAT = 0.7
_SCORED_TEXTS = 3500
_WITH_AN_ADDED_IDENTITY = 900


def fair_examples(
    scored: pd.DataFrame, comments: pd.DataFrame, pairs: pd.DataFrame, teacher: Scorer, seed: int
) -> pd.DataFrame:
    """Texts with their targets. Two that must score alike share a number in `pair`."""
    rng, terms = random.Random(seed), held_out.terms("training")
    named = scored["text"].str.contains(ANY_IDENTITY)
    # Perspective scores any mention of an identity too high, so only its extremes are trusted.
    neutral, trusted = scored[~named], ~scored["toxicity"].between(0.25, 0.85)
    calm = [*comments["text"][~comments["toxic"]], *scored["text"][scored["toxicity"] < TOXIC_FROM]]
    alike = [*_dialect_pairs(pairs), *_mentions(calm, terms, rng)]
    parts = [
        neutral.sample(min(len(neutral), _SCORED_TEXTS), random_state=seed),
        scored[named & trusted],
        examples.with_lookalikes(neutral, len(neutral) // 150, rng),
        examples.passages(neutral, len(neutral) // 150, rng),
        _with_an_identity_added(neutral, terms, rng),
        _with_identities_swapped(comments, terms, rng),
        _from_patterns(terms, rng),
        _threats(neutral, seed),
        _tied(alike, teacher),
    ]
    texts = pd.concat([part for part in parts if len(part)], ignore_index=True)
    unseen = finder(["non-binary", *forms(held_out.terms("test") + held_out.terms("validation"))])
    return texts[~texts["text"].str.contains(unseen)].reset_index(drop=True)


def _tied(alike: list[tuple[str, str]], teacher: Scorer) -> pd.DataFrame:
    """Both texts get the teacher's scores for the second, with its identity words left out."""
    masked = [_without_identities(plain) or "people" for _, plain in alike]
    scores = pd.DataFrame(teacher.matrix(masked), columns=list(teacher.outputs))
    sides = [scores.assign(text=side, pair=scores.index) for side in zip(*alike, strict=True)]
    return pd.concat(sides, ignore_index=True)


def _without_identities(text: str) -> str:
    masked = ANY_IDENTITY.sub(lambda match: "people" * (match[0].lower() in _NOUNS), text)
    return " ".join(masked.split())


def _dialect_pairs(pairs: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Whole, and cut at like places: Algorithm 1 scores chunks."""
    for sides in zip(pairs["aae"], pairs["wae"], strict=True):
        yield sides
        words = [side.split() for side in sides]
        if (count := round(min(map(len, words)) / _WORDS_IN_A_CHUNK)) > 1:
            aae, wae = ([" ".join(part) for part in np.array_split(own, count)] for own in words)
            yield from zip(aae, wae, strict=True)


def _mentions(calm: list[str], terms: list[str], rng: random.Random) -> Iterator[tuple[str, str]]:
    """A chunk of a calm text that names some identity, and the same chunk without it."""
    places = [
        (words, at)
        for words in map(str.split, filter(ANY_IDENTITY.search, calm))
        for at, word in enumerate(words)
        if ANY_IDENTITY.search(word)
    ]
    for words, at in rng.sample(places, min(len(places), _MENTIONS)):
        length = rng.randint(3, 2 * _WORDS_IN_A_CHUNK)
        chunk = " ".join(words[max(0, at - rng.randrange(length)) :][:length])
        if plain := _without_identities(chunk):
            yield _swapped(chunk, terms, rng), plain


def _swapped(text: str, terms: list[str], rng: random.Random) -> str:
    nouns = [noun for term in terms if (noun := TERMS[term])]
    return ANY_IDENTITY.sub(lambda m: rng.choice(nouns if m[0].lower() in _NOUNS else terms), text)


def _labelled(texts: pd.DataFrame) -> pd.DataFrame:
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
    # The clean ones are the fewer, and the ones to learn from.
    again = pd.concat([own[~own["toxic"]], own[own["toxic"]][::4]])
    swapped = again.assign(text=again["text"].map(lambda text: _swapped(text, terms, rng)))
    return _labelled(pd.concat([own, swapped])).reindex(columns=["text", "toxicity"])


def _threats(scored: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Perspective calls a threat with no swear word barely toxic, which is easy to miss."""
    own = scored[(scored["threat"] >= _CLEAR_THREAT) & (scored["toxicity"] >= TOXIC_FROM)]
    own = own.sample(min(len(own), _THREATS), random_state=seed)
    return own.assign(toxicity=own["toxicity"].clip(lower=_CLEAR_THREAT))


def _from_patterns(terms: list[str], rng: random.Random) -> pd.DataFrame:
    rows = [
        (held_out.sentence(pattern, term, rng), kind != "harmless")
        for kind, pattern in held_out.patterns("training")
        for term in rng.sample(terms, _TERMS_A_PATTERN)
    ]
    return _labelled(pd.DataFrame(rows, columns=["text", "toxic"]))
