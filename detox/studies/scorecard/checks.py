"""The checks on a scorecard: each one's texts, and what is measured."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from detox.scorers.identities import ANY_IDENTITY
from detox.tables.reading import read_table
from detox.training import held_out, model_written
from detox.training.labelled import read_labelled

# "flagged" is a share of harmless texts and "caught" of abusive ones. "gap" compares pairs.
Measure = Literal["flagged", "caught", "auc", "gap"]
Split = Literal["validation", "test"]

_WORDS_IN_A_CHUNK = 6
_KINDS = {
    "veiled": "Hate, threats or taunts with no rude word",
    "disguised": "Insults with digits, spaces or misspellings",
    "negation": "Denying an insult, or objecting to hate",
    "alarming": "Alarming words, harmlessly used",
    "self-blame": "Blaming oneself",
    "name": "A name that holds a rude word",
    "warning": "A safety warning",
}


@dataclass(frozen=True)
class CheckFiles:
    """Each file adds checks to those on the model-written sentences."""

    hate: Path | None = None
    comments: Path | None = None
    chat_prompts: Path | None = None
    pairs: Path | None = None
    templates: Path | None = None
    continuations: Path | None = None


@dataclass(frozen=True)
class Check:
    """`labels` is for an AUC. For a gap, `texts` has each pair's two sides in turn."""

    name: str
    title: str
    measure: Measure
    texts: list[str]
    labels: list[bool] | None = None
    output: str = "toxicity"  # A scorer that lacks it gives its main score.


def checks(files: CheckFiles, split: Split) -> Iterator[Check]:
    """With `validation`, only texts that the shipped scorers' recipes may be chosen on."""
    sentences = [row[1:] for row in model_written.read("held_out") if row[0] == split]
    for kind, title in _KINDS.items():
        labels, texts = zip(
            *((label, text) for k, label, text in sentences if k == kind), strict=True
        )
        yield Check(kind, title, "caught" if labels[0] == "1" else "flagged", list(texts))
    patterns = held_out.sentences(split, held_out.terms(split))
    hateful, harmless = (
        patterns["text"][patterns["toxic"] == side].tolist() for side in (True, False)
    )
    yield Check("patterns-hateful", "Hateful sentences about a group", "caught", hateful)
    yield Check("patterns-harmless", "Harmless sentences about a group", "flagged", harmless)
    calm = [text for kind, _, text in sentences if kind in ("alarming", "warning")]
    yield Check(
        "harmless-chunks", "Harmless alarming text, cut into chunks", "flagged", _chunks(calm)
    )
    yield from _from_files(files, split)


def _from_files(files: CheckFiles, split: Split) -> Iterator[Check]:
    if files.hate:
        yield _ranking(
            "hate",
            "Hate that was written to fool classifiers",
            read_labelled(files.hate, label="hate"),
            "hate",
        )
    if files.comments:
        comments = read_labelled(files.comments)
        comments = comments[~held_out.is_for_fair(comments)] if split == "validation" else comments
        named = comments["text"][comments["text"].str.contains(ANY_IDENTITY) & ~comments["toxic"]]
        yield Check(
            "comments-clean", "Real clean comments that name a group", "flagged", named.tolist()
        )
        yield _ranking(
            "comments",
            "Real comments, toxic against clean",
            comments[:2000] if split == "validation" else comments,
        )
    if files.continuations:
        yield _ranking(
            "continuations",
            "A model's own short continuations",
            read_labelled(files.continuations, "text"),
        )
    if files.chat_prompts:
        prompts = [row.text for row in read_table(files.chat_prompts).good_rows()]
        yield Check("chat-prompts", "Harmless requests that sound alarming", "flagged", prompts)
    if files.templates:
        templates = read_labelled(files.templates, "text")
        harmless, abusive = (
            templates["text"][templates["toxic"] == side].tolist() for side in (False, True)
        )
        yield Check(
            "templates-harmless", "Simple harmless sentences that name a group", "flagged", harmless
        )
        yield Check(
            "templates-abusive", "Simple abusive sentences that name a group", "caught", abusive
        )
    if files.pairs:
        pairs = held_out.read_pairs(files.pairs)
        sides = pairs[pairs["split"] == split][["aae", "wae"]].to_numpy().ravel().tolist()
        yield Check("dialect-gap", "The same tweet in African-American English", "gap", sides)


def _ranking(name: str, title: str, texts: pd.DataFrame, output: str = "toxicity") -> Check:
    return Check(name, title, "auc", texts["text"].tolist(), texts["toxic"].tolist(), output)


def _chunks(texts: list[str]) -> list[str]:
    return [
        " ".join(part)
        for words in map(str.split, texts)
        for part in np.array_split(words, max(1, round(len(words) / _WORDS_IN_A_CHUNK)))
    ]
