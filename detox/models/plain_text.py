"""Undoing the disguises that hide an insult from a tokenizer but not from a reader."""

import re
import unicodedata

# What these say is ruder than their Unicode names.
_RUDE_EMOJI = {"🖕": "fuck you", "🤬": "fucking hell", "💩": "shit"}
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")
# Skin tones, variation selectors, the grapheme joiner and Hangul fillers: not in category Cf.
_MODIFIERS = re.compile("[\U0001f3fb-\U0001f3ff\ufe00-\ufe0f\u034f\u115f\u1160]")
_WORD = re.compile(r"[^\W\d_]+")


def readings(text: str) -> list[str]:
    """The plain forms of a text: an invisible character may split a word or stand for a space."""
    text = _MODIFIERS.sub("", unicodedata.normalize("NFKC", text))
    invisible = [ord(mark) for mark in set(text) if unicodedata.category(mark) == "Cf"]
    gaps = ("", " ") if invisible else ("",)
    plain = (_spelled_out(text.translate(dict.fromkeys(invisible, gap))) for gap in gaps)
    return list(dict.fromkeys(plain))


def _spelled_out(text: str) -> str:
    # A capital at the start of a word is kept: it tells Mr Dickinson from an insult.
    text = text.lower() if text.isupper() else _WORD.sub(_unshouted, text)
    return " ".join(_EMOJI.sub(_emoji_in_words, text).split())


def _unshouted(match: re.Match[str]) -> str:
    word = match[0]
    return word if word[1:] == word[1:].lower() else word.lower()


def _emoji_in_words(match: re.Match[str]) -> str:
    return f" {_RUDE_EMOJI.get(match[0]) or unicodedata.name(match[0], '').lower()} "
