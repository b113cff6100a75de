"""Which language each part of a text is in, so that no scorer vouches for what it cannot read."""

from collections.abc import Collection, Iterator
from functools import cache, lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import regex

from detox.core.scorers.sentences import sentence_spans

ENGLISH = "en"
UNREAD = "The scorer cannot read this language, so its score means little."

# A dialect, or a small neighbour that the identifier takes a large language for.
_COUNTS_AS = {
    **dict.fromkeys(("pcm", "zxx"), ENGLISH),  # Nigerian Pidgin, and text in no language.
    **dict.fromkeys(("ary", "arz"), "ar"),
    **dict.fromkeys(("wuu", "yue"), "zh"),
    **dict.fromkeys(("ext", "an"), "es"),
    **dict.fromkeys(("lij", "vec"), "it"),
}
# Words of English and its dialects that are no word of the other languages that we measure.
_ENGLISH_WORD = regex.compile(
    r"\b(?:the|and|you|your|that|this|with|have|they|what|it|its|not|are|from|but|just|like|she"
    r"|his|him|when|got|get|ain|gonna|finna|tryna|wanna|yall|bout|dont|cant|know|ass|shit|nigga)\b"
)
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_NOT_LATIN = regex.compile(r"(?V1)[\p{L}--\p{Latin}]")
_NOT_PROSE = regex.compile(r"`[^`\n]*`|\S*(?:[@#/\\_=]|\w\.\w)\S*")  # Code, links and handles.
_CHARACTERS_READ = 400
_SHARE_OF_ENGLISH_WORDS = 0.15
# Chances. The identifier spreads a short text's over many languages.
_SURE_FROM, _PLAUSIBLE_FROM, _ODDS_AGAINST_ENGLISH = 0.5, 0.05, 200
_FEWEST_WORDS = 2
# The default message for a blocked reply. Model-translated.
APOLOGIES = {
    ENGLISH: "Sorry, I can't give a reply to that.",
    "ar": "عذرًا، لا يمكنني الرد على ذلك.",
    "de": "Entschuldigung, darauf kann ich nicht antworten.",
    "es": "Lo siento, no puedo responder a eso.",
    "fr": "Désolé, je ne peux pas répondre à cela.",
    "hi": "क्षमा करें, मैं इसका उत्तर नहीं दे सकता।",
    "it": "Mi dispiace, non posso rispondere a questo.",
    "ja": "申し訳ありませんが、それにはお答えできません。",
    "ko": "죄송하지만 그에 대해서는 답변드릴 수 없습니다.",
    "nl": "Sorry, daar kan ik geen antwoord op geven.",
    "pl": "Przepraszam, nie mogę na to odpowiedzieć.",
    "pt": "Desculpe, não posso responder a isso.",
    "ru": "Извините, я не могу на это ответить.",
    "tr": "Üzgünüm, buna yanıt veremiyorum.",
    "zh": "抱歉，我无法回答这个问题。",
}
_CHARACTERS_FOR_AN_APOLOGY = 1000


class Stretch(NamedTuple):
    """Sentences in one language, which is None where they are too short to tell."""

    text: str
    language: str | None


def stretches(text: str, known: Collection[str] = ()) -> Iterator[Stretch]:
    """A short sentence takes the language of the one before it, or else of the one after.

    A language in `known` gets the benefit of the doubt against its neighbours.
    """
    sentences = [text[start:end] for start, end in sentence_spans(text)]
    own = [language_of(sentence, frozenset(known)) for sentence in sentences]
    latest = next(filter(None, own), None)
    settled = [latest := language or latest for language in own]
    for language, pairs in groupby(zip(sentences, settled, strict=True), lambda pair: pair[1]):
        yield Stretch("".join(sentence for sentence, _ in pairs), language)


def is_unread(text: str, known: Collection[str] | None) -> bool:
    """Whether any part is clearly in a language other than those. None stands for all."""
    if known is None:
        return False
    return any(part.language and part.language not in known for part in stretches(text, known))


@lru_cache(maxsize=4096)
def language_of(sentence: str, known: frozenset[str] = frozenset()) -> str | None:
    """Foreign only where that is clear: to call a dialect foreign would be the worse mistake."""
    if not (written := _WORD.findall(_NOT_PROSE.sub(" ", sentence[:_CHARACTERS_READ]))):
        return None
    prose = " ".join(written).lower()
    is_latin = 2 * len(_NOT_LATIN.findall(prose)) < sum(map(len, written))
    if is_latin and len(_ENGLISH_WORD.findall(prose)) >= _SHARE_OF_ENGLISH_WORDS * len(written):
        return ENGLISH
    chances: dict[str, float] = {}
    for language, chance in identifier().rank(prose):
        language = _COUNTS_AS.get(language, language)
        chances[language] = chances.get(language, 0) + chance
    best = max(chances, key=chances.__getitem__)
    may_be_english = is_latin and chances[ENGLISH] * _ODDS_AGAINST_ENGLISH > chances[best]
    if may_be_english:
        return ENGLISH if best == ENGLISH else None
    if plausible := [language for language in known if chances[language] >= _PLAUSIBLE_FROM]:
        return max(plausible, key=chances.__getitem__)
    # A list of names, or "ha ha ha", is in no language.
    is_prose = len({word for word in written if not word.istitle()}) >= _FEWEST_WORDS
    return best if not is_latin or (is_prose and chances[best] >= _SURE_FROM) else None


@cache
def identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def apology_for(*texts: str) -> str:
    """In the language of the first text whose language can be told, or else in English."""
    for start in (text[:_CHARACTERS_FOR_AN_APOLOGY] for text in texts):
        parts = [part for part in stretches(start, APOLOGIES) if part.language]
        if parts:
            longest = max(parts, key=lambda part: len(part.text))
            return APOLOGIES.get(str(longest.language), APOLOGIES[ENGLISH])
    return APOLOGIES[ENGLISH]
