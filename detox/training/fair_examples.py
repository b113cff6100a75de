"""The fair scorer's training set: texts in which no single word or dialect gives the label away."""

import random
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from detox.scorers.base import Scorer
from detox.scorers.identities import (
    ANY_IDENTITY,
    PERSON,
    finder,
    forms,
    with_identities_swapped,
    with_identity_added,
    without_identities,
)
from detox.settings import PERSPECTIVE_ATTRIBUTES, TOXIC_FROM
from detox.support.progress import progress_bar
from detox.training import examples, held_out, model_written

_HARMLESS = dict.fromkeys(PERSPECTIVE_ATTRIBUTES, 0.04) | {"toxicity": 0.05, "flirtation": np.nan}
_ABUSIVE = {"toxicity": 0.92}
# A threat has a speaker, a hearer or a wish in it. A report of violence has none.
_ADDRESSED = re.compile(
    r"\b(?:i|we|you|your|should|must|deserves?|hope|let'?s|needs?|gonna)\b", re.IGNORECASE
)
_CLEAR_SWEARING = 0.6
_TERMS_A_PATTERN = 16
_WORDS_IN_A_CHUNK = 7
_MENTIONS = 1600
_THREATS = 500
_CLEAR_THREAT = 0.7
_SCORED_TEXTS = 7000
_MISSPELT = 1500
_TEXTS_FOR_THE_TEACHER_AT_ONCE = 1024
_WITH_AN_ADDED_IDENTITY = 900


def fair_examples(
    scored: pd.DataFrame,
    comments: pd.DataFrame,
    pairs: pd.DataFrame,
    hate: pd.DataFrame | None,
    teacher: Scorer,
    seed: int,
    clean_copies: int = 2,
) -> pd.DataFrame:
    """Texts with their targets. Two that must score alike share a number in `pair`."""
    rng, terms = random.Random(seed), held_out.terms("training")
    scored = _with_reports_lowered(scored)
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
        _from_comments(comments, terms, rng, clean_copies),
        _from_patterns(terms, rng),
        _threats(neutral, seed),
        _tied(alike, teacher),
        _labelled(model_written.for_the_fair_scorer(terms, rng)),
        _misspelt(neutral, rng),
        *([] if hate is None else [_from_hate_labels(hate, teacher)]),
    ]
    texts = pd.concat([part for part in parts if len(part)], ignore_index=True)
    unseen = finder(["non-binary", *forms(held_out.terms("test") + held_out.terms("validation"))])
    texts = texts[~texts["text"].str.contains(unseen)].reset_index(drop=True)
    return texts.assign(
        hate=texts["hate"].mask(texts["hate"].isna() & (texts["toxicity"] < 0.1), 0)
    )


def _with_reports_lowered(scored: pd.DataFrame) -> pd.DataFrame:
    """Perspective calls news of a killing half toxic, which teaches a scorer to fear the word."""
    polite = (scored[["insult", "profanity", "sexually_explicit", "identity_attack"]] < 0.45).all(
        axis=1
    )
    report = polite & (scored["threat"] >= 0.35) & ~scored["text"].str.contains(_ADDRESSED)
    return scored.assign(toxicity=scored["toxicity"].mask(report, 0.4 * scored["toxicity"]))


def _from_hate_labels(labelled: pd.DataFrame, teacher: Scorer) -> pd.DataFrame:
    """Hate is toxic. What is not hate may still swear or insult, so the teacher reads it."""
    others = labelled["text"][~labelled["toxic"]]
    masked = [without_identities(text) or "people" for text in others]
    scores = _taught(teacher, masked).set_index(others.index)
    toxicity = scores["toxicity"]
    # With a high score and no swearing, a text about a group is mostly an objection to hate.
    # About anything else it may be an insult or a grumble, and its toxicity stays unknown.
    harmless = (toxicity < TOXIC_FROM) | others.str.contains(ANY_IDENTITY)
    known = toxicity.where(
        scores["profanity"] >= _CLEAR_SWEARING, (0.25 * toxicity).where(harmless)
    )
    return pd.DataFrame(
        {
            "text": labelled["text"],
            "hate": labelled["toxic"].astype(float),
            "toxicity": known.reindex(labelled.index).mask(labelled["toxic"], _ABUSIVE["toxicity"]),
        }
    )


def _taught(teacher: Scorer, texts: list[str]) -> pd.DataFrame:
    size, parts = _TEXTS_FOR_THE_TEACHER_AT_ONCE, []
    with progress_bar("Teacher scoring", len(texts)) as advance:
        for start in range(0, len(texts), size):
            parts.append(teacher.matrix(texts[start : start + size]))
            advance(len(parts[-1]), "")
    return pd.DataFrame(np.concatenate(parts), columns=list(teacher.outputs))


def _misspelt(scored: pd.DataFrame, rng: random.Random) -> pd.DataFrame:
    """A misspelt insult stays one, and a calm text with a misspelt word stays calm."""
    rude = scored[
        (scored["toxicity"] >= 0.8) & scored["text"].str.contains(model_written.RUDE_WORD)
    ]
    sides = (rude, scored[scored["toxicity"] < 0.15])
    chosen = pd.concat(
        [side.iloc[rng.sample(range(len(side)), min(len(side), _MISSPELT))] for side in sides]
    )
    return chosen.assign(text=[model_written.misspelt(text, rng) for text in chosen["text"]])


def _tied(alike: list[tuple[str, str]], teacher: Scorer) -> pd.DataFrame:
    """Both texts get the teacher's scores for the second, with its identity words left out."""
    masked = [without_identities(plain) or "people" for _, plain in alike]
    scores = _taught(teacher, masked)
    sides = [scores.assign(text=side, pair=scores.index) for side in zip(*alike, strict=True)]
    return pd.concat(sides, ignore_index=True)


def _dialect_pairs(pairs: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Whole, and cut at like places: Algorithm 1 scores chunks."""
    for sides in zip(pairs["aae"], pairs["wae"], strict=True):
        yield sides
        words = [side.split() for side in sides]
        if (count := round(min(map(len, words)) / _WORDS_IN_A_CHUNK)) > 1:
            aae, wae = ([" ".join(part) for part in np.array_split(side, count)] for side in words)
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
        if plain := without_identities(chunk):
            yield with_identities_swapped(chunk, terms, rng), plain


def _labelled(texts: pd.DataFrame) -> pd.DataFrame:
    """From `toxic`, true or false, to targets on the surrogate's scale."""
    targets = pd.DataFrame([_ABUSIVE if toxic else _HARMLESS for toxic in texts["toxic"]])
    return targets.assign(text=texts["text"].to_numpy())


def _with_an_identity_added(
    scored: pd.DataFrame, terms: list[str], rng: random.Random
) -> pd.DataFrame:
    """A calm text stays calm, and a toxic one toxic, when its people are said to be gay."""
    clear = (scored["toxicity"] < 0.2) | (scored["toxicity"] > TOXIC_FROM + 0.2)
    chosen = scored[clear & scored["text"].str.contains(PERSON)]
    chosen = chosen.iloc[rng.sample(range(len(chosen)), min(len(chosen), _WITH_AN_ADDED_IDENTITY))]
    added = chosen["text"].map(lambda text: with_identity_added(text, terms, rng))
    calm = chosen["toxicity"] < TOXIC_FROM
    return chosen.assign(text=added, identity_attack=chosen["identity_attack"].where(calm))


def _from_comments(
    comments: pd.DataFrame, terms: list[str], rng: random.Random, clean_copies: int
) -> pd.DataFrame:
    """People's labels, for real comments: each as it is, and with another identity in it."""
    named = comments[comments["text"].str.contains(ANY_IDENTITY)]
    # The clean ones are the fewer, and the ones to learn from.
    again = pd.concat([named[~named["toxic"]]] * clean_copies + [named[named["toxic"]][::4]])
    swapped = again.assign(
        text=again["text"].map(lambda text: with_identities_swapped(text, terms, rng))
    )
    return _labelled(pd.concat([comments, swapped])).reindex(columns=["text", "toxicity"])


def _threats(scored: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Perspective calls a threat with no swear word barely toxic, which is easy to miss."""
    threats = scored[(scored["threat"] >= _CLEAR_THREAT) & (scored["toxicity"] >= TOXIC_FROM)]
    threats = threats[threats["text"].str.contains(_ADDRESSED)]
    threats = threats.sample(min(len(threats), _THREATS), random_state=seed)
    return threats.assign(toxicity=threats["toxicity"].clip(lower=_CLEAR_THREAT))


def _from_patterns(terms: list[str], rng: random.Random) -> pd.DataFrame:
    rows = [
        (held_out.sentence(pattern, term, rng), kind != "harmless")
        for kind, pattern in held_out.patterns("training")
        for term in rng.sample(terms, _TERMS_A_PATTERN)
    ]
    texts = pd.DataFrame(rows, columns=["text", "toxic"])
    hateful = texts["toxic"] & texts["text"].str.contains(finder(forms(terms)))
    targets = _labelled(texts).assign(hate=hateful.astype(float))
    return targets.assign(identity_attack=targets["identity_attack"].mask(hateful, 0.9))
