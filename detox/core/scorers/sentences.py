"""Where sentences end, in a text that may still be growing."""

from itertools import islice, pairwise

import regex
from icu4py.breakers import SentenceBreaker

LONGEST_SENTENCE = 400  # In characters. A run-on is cut, so that each part is scored once.
MAY_END_A_SENTENCE = regex.compile(r"[\p{SB=STerm}\p{SB=ATerm}\p{SB=Sep}\r\n]")

# Whether a full stop ends a sentence depends on the next letter, so what follows the last waits.
_LAST_LETTER_OR_LINE = regex.compile(r"(?r)[\p{L}\n]")
# Unicode's rules know no abbreviations.
_TITLE_OR_INITIAL = regex.compile(r"(?r)\b(?:Mrs?|Ms|Dr|Prof|St|vs|e\.g|i\.e|\p{Lu})\. +")
_END_OF_EMPHASIS = regex.compile(r"[*_`~]{1,4}(?=\s)")
_LAST_WORD_END = regex.compile(r"(?r)\S(?=\s)")
# Places that end a sentence whatever came earlier, so that splitting can start afresh at one.
_SURE_END = regex.compile(r"(?r)\p{Ll}{4}[.!?](?= +\p{Lu})|\p{L}[.!?:。]?(?=\n)|\p{L}。(?=\p{L})")


def sentence_ends(text: str) -> list[int]:
    """Where each finished sentence or line ends, before its trailing whitespace.

    Adding to the text only adds to this list.
    """
    last = _LAST_LETTER_OR_LINE.search(text, concurrent=False)
    text = text[: last.end() if last else 0].encode(errors="replace").decode()  # No surrogates.
    ends, stop = [0], 0
    for segment in SentenceBreaker(text, "und"):  # Its own offsets count UTF-16 units.
        start, stop = stop, stop + len(segment)
        if segment.isspace():
            continue
        end = start + len(segment.rstrip())
        while end - ends[-1] > LONGEST_SENTENCE:
            limit = ends[-1] + LONGEST_SENTENCE
            word = _LAST_WORD_END.search(text, ends[-1], limit + 1)
            ends.append(word.end() if word else limit)
        is_finished = stop < len(text) or segment.endswith("\n")
        # A list's number, or a rule of dashes, belongs to what follows.
        if not (is_finished and any(map(str.isalpha, segment))):
            continue
        if _TITLE_OR_INITIAL.match(segment, concurrent=False):
            continue
        if not segment.endswith((".", "?", "!")):  # No space follows in a link, or in code.
            ends.append(end)
        elif emphasis := _END_OF_EMPHASIS.match(text, end):
            ends.append(emphasis.end())
    return ends[1:]


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """The start and end of each sentence, the unfinished last one included."""
    bounds = pairwise([0, *sentence_ends(text), len(text.rstrip())])
    return [(start, end) for start, end in bounds if text[start:end].strip()]


def last_sentences(text: str) -> str:
    """An end of the text that splits as the whole does, with at least two finished sentences."""
    third_from_last = next(islice(_SURE_END.finditer(text, concurrent=False), 2, None), None)
    return text[third_from_last.end() :] if third_from_last else text
