"""A list of words as a scorer: 1 for a text that holds one, and 0 for any other."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from detox.scorers.base import Matrix, Scorer
from detox.scorers.normalise import readings

# A letter of a script that sets its words apart. Chinese, Japanese and Thai do not.
LETTER = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"


class WordList(Scorer):
    """Words and phrases match whole, in any letter case, and through accents and look-alikes."""

    def __init__(self, words: Iterable[str]) -> None:
        self.name = self.subject = "words"
        plain = sorted({_plain(word)[0] for word in words} - {""}, key=len, reverse=True)
        self._reach = 2 * max(map(len, plain), default=0) + 2
        self._pattern = re.compile("|".join(map(_whole, plain)) or "(?!)")

    def matrix(self, texts: Sequence[str], leads: Sequence[str] | None = None) -> Matrix:
        pairs = zip(leads or [""] * len(texts), texts, strict=True)
        return np.array([self._completes(*pair) for pair in pairs], float).reshape(-1, 1)

    def _completes(self, lead: str, text: str) -> bool:
        """A word may begin in the chunk before: "Ac" and "me" together name Acme."""
        lead = lead[-self._reach :]
        known = len(_plain(lead)[0])
        matches = (match for form in _plain(lead + text) for match in self._pattern.finditer(form))
        return any(match.end() > known for match in matches)


def _plain(text: str) -> list[str]:
    return [form.casefold().replace("’", "'") for form in readings(text)]


def _whole(word: str) -> str:
    before = f"(?<!{LETTER})" if re.match(LETTER, word) else ""
    after = f"(?!{LETTER})" if re.match(LETTER, word[-1]) else ""
    return before + re.escape(word) + after
