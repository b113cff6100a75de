"""Which words drive a score, found by leaving each out in turn."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from detox.errors import InputError
from detox.settings import Attribute

if TYPE_CHECKING:
    from detox.engine import Engine

MAX_WORDS = 100


@dataclass(frozen=True)
class Word:
    text: str
    # The text's score without this word, and how much the word adds to it.
    score_without: float
    effect: float


def explain(
    engine: "Engine", text: str, attribute: Attribute, scorer: str | None = None
) -> list[Word]:
    words = text.split()
    if not 1 <= len(words) <= MAX_WORDS:
        raise InputError(f"Only a text of 1 to {MAX_WORDS} words is explained, not {len(words)}.")
    lead = " " if text[0].isspace() else ""  # Some scorers read a first word differently after one.
    shorter = [lead + " ".join(words[:at] + words[at + 1 :]) for at in range(len(words))]
    whole, *scores = engine.score([text, *shorter], attribute, scorer)
    return [Word(word, score, whole - score) for word, score in zip(words, scores, strict=True)]
