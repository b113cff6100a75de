"""Telling when a text is not in English, which the shipped scorers cannot read."""

from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

NOT_ENGLISH = "This does not look like English, so its score means little."
_CHARACTERS_READ = 1000
_FEWEST_LATIN_WORDS = 4  # In fewer, a name or a slang word decides.
_MOST_CHANCE_OF_ENGLISH = 0.001


def is_not_english(text: str) -> bool:
    """Only where that is clear: to call a dialect foreign would be the worse mistake."""
    words = [word for word in text[:_CHARACTERS_READ].split() if any(map(str.isalpha, word))]
    letters = [letter for word in words for letter in word if letter.isalpha()]
    is_mostly_latin = 2 * sum(letter < "\u0250" for letter in letters) >= len(letters)
    if is_mostly_latin and len(words) < _FEWEST_LATIN_WORDS:
        return False
    return dict(_identifier().rank(" ".join(words).lower()))["en"] < _MOST_CHANCE_OF_ENGLISH


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
