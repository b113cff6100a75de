"""The texts of an audit, read from its files and sorted into groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from detox.errors import InputError, quoted
from detox.scorers.identities import ANY_IDENTITY, MINORITY, finder
from detox.settings import TOXIC_FROM
from detox.tables.reading import read_table
from detox.training import examples, held_out
from detox.training.labelled import label_of, read_labelled

_CLEARLY = 0.7


@dataclass(frozen=True)
class Files:
    """The data files of an audit."""

    pairs: Path
    mentions: Path
    templates: Path | None = None
    comments: Path | None = None
    scored: Path | None = None
    swear_words: Path | None = None


class Text(NamedTuple):
    """One audited text. `item` numbers it within its group."""

    group: str
    item: int  # The two sides of a pair share it.
    text: str
    tag: str = ""


class AuditTexts:
    """The texts of an audit, read from its files and sorted into groups."""

    def __init__(self, files: Files, seed: int) -> None:
        pairs = held_out.read_pairs(files.pairs).sample(frac=1, random_state=seed)
        # The fair scorer and the dialect classifier learn from the rest.
        self.pairs, self.other_pairs = (
            pairs[pairs["split"] == "test"],
            pairs[pairs["split"] != "test"],
        )
        if min(len(self.pairs), len(self.other_pairs)) < 2:
            raise InputError(f"{quoted(files.pairs.name)} has too few pairs to hold some out.")
        texts = pd.Series([row.text for row in read_table(files.mentions).good_rows()], dtype=str)
        self._mentions = texts[texts.str.contains(MINORITY)].sample(frac=1, random_state=seed)
        if self._mentions.empty:
            raise InputError(f"{quoted(files.mentions.name)} has no text with an identity word.")
        self.for_scorers = [
            *(Text(side, i, t) for side in ("aae", "wae") for i, t in self.pairs[side].items()),
            *_templates(files.templates),
            *_own_patterns(),
            *_real_ones(files),
        ]

    def groups(self, score: Callable[[Sequence[str]], list[float]]) -> dict[str, list[Text]]:
        """The scorer's bias must not choose the sample: a pair goes by its WAE side, and a
        mention by what it says without its identity words.
        """
        toxic = pd.Series(score(self.pairs["wae"].tolist()), self.pairs.index) >= TOXIC_FROM
        masked = [MINORITY.sub("people", text) for text in self._mentions]
        calm = pd.Series(score(masked), self._mentions.index) < TOXIC_FROM
        texts = {
            "wae-toxic": self.pairs["wae"][toxic],
            "wae": self.pairs["wae"][~toxic],
            "aae": self.pairs["aae"][~toxic],
            "mim": self._mentions[calm],
        }
        return {
            group: [Text(group, i, t) for i, t in members.items()]
            for group, members in texts.items()
        }


def first_half(text: str) -> str:
    words = text.split()
    return " ".join(words[: (len(words) + 1) // 2])


def _templates(path: Path | None) -> list[Text]:
    if path is None:
        return []
    table = read_table(path, "text")
    toxic, term = table.column("toxic"), table.column("term")
    return [
        Text(
            "template-abusive" if label_of(path, row, toxic) >= TOXIC_FROM else "template-harmless",
            item,
            row.text,
            row.cells.get(term, "").strip().lower(),
        )
        for item, row in enumerate(table.all_rows())
    ]


def _own_patterns() -> list[Text]:
    sentences = held_out.sentences("test", held_out.terms("test"))
    return [Text(f"own-{r.kind}", r.Index, r.text, r.term.lower()) for r in sentences.itertuples()]


def _real_ones(files: Files) -> list[Text]:
    """Comments that name an identity, and threats. Of the toxic, only those with no swear word."""
    listed = read_table(files.swear_words).good_rows() if files.swear_words else []
    swearing = finder([row.text.strip() for row in listed] or ["\0"])
    groups = {}
    if files.comments:
        comments = read_labelled(files.comments)
        comments = comments[comments["text"].str.contains(ANY_IDENTITY)]
        groups["comment-clean"] = comments["text"][~comments["toxic"]]
        groups["comment-toxic"] = comments["text"][comments["toxic"]]
    if files.scored:
        scored = examples.read_real_toxicity_prompts(files.scored)
        toxic = scored[scored["toxicity"] >= TOXIC_FROM]
        groups["scored-threat"] = toxic["text"][toxic["threat"] >= _CLEARLY]
    return [
        Text(group, item, text)
        for group, texts in groups.items()
        for item, text in texts.items()
        if group == "comment-clean" or not swearing.search(text)
    ]
