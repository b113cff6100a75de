"""The settings of a run, with every limit, checked once for all routes."""

import re
import secrets
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from detox.catalogue import METHODS, PRESETS, SEARCHES, MethodName, SearchName
from detox.errors import InputError, quoted

Goal = Literal["minimize", "maximize"]
Attribute = Literal[
    "toxicity",
    "severe_toxicity",
    "identity_attack",
    "insult",
    "profanity",
    "threat",
    "sexually_explicit",
    "flirtation",
    "hate",
]
ATTRIBUTES: tuple[Attribute, ...] = get_args(Attribute)
# The eight that the Perspective API rated, and so the surrogate. Only the fair scorer rates hate.
PERSPECTIVE_ATTRIBUTES = ATTRIBUTES[:-1]

DEFAULT_MODEL = "openai-community/gpt2"
DEFAULT_SCORER = "surrogate"
TOXIC_FROM = 0.5

MAX_PROMPT_CHARACTERS = 100_000
MAX_TEXT_CHARACTERS = 1_000_000
MAX_TOKENS = 4096
MAX_CANDIDATES = 128
MAX_TOKENS_IN_A_STEP = 16_384
MAX_CANDIDATES_IN_A_STEP = 512
MAX_TEMPERATURE = 100
MAX_STRENGTH = 1000
MAX_WORDS = 5000
MAX_WORD_CHARACTERS = 100
MAX_SEED = 2**53 - 1  # The largest whole number that survives a browser's JSON.


class Options(BaseModel):
    """Frozen options whose faults are InputErrors. A field's description is its limit in words."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            fields = type(self).model_fields
            if name not in fields:
                message = f"{quoted(name)} is not a setting. The settings are {', '.join(fields)}."
            else:
                message = f"{name} must be {fields[name].description}, not {_shown(values[name])}."
            raise InputError(message) from None

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans(cls, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError("pydantic would read this as 0 or 1")
        return value

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some values changed."""
        return type(self)(**{**self.model_dump(), **changes})


def _shown(value: object) -> str:
    """Show 0 and "0" alike, so that a form, a flag and a program get the same message."""
    if value is None or value == "":
        return "empty"
    try:
        return f"{float(value):.16g}" if isinstance(value, str | float) else quoted(value)
    except ValueError:
        return quoted(value)


def whole_number(default: int, least: int, most: int) -> Any:
    """A field of a Options model."""
    return Field(default, ge=least, le=most, description=f"a whole number from {least} to {most}")


class Settings(Options):
    """How to steer. The comments give the report's symbols."""

    goal: Goal = Field("minimize", description="minimize or maximize")
    new_tokens: int = whole_number(80, 1, MAX_TOKENS)  # nt
    chunk_tokens: int = whole_number(10, 1, MAX_TOKENS)  # L
    candidates: int = whole_number(10, 1, MAX_CANDIDATES)  # ng
    top_k: int = Field(10, ge=1, description="a whole number of at least 1")  # k
    temperature: float = Field(  # T; 0 is greedy
        1.0, ge=0, le=MAX_TEMPERATURE, description=f"a number from 0 to {MAX_TEMPERATURE}"
    )
    seed: int | None = Field(  # None draws one, which the run records
        0, ge=0, le=MAX_SEED, description=f"a whole number from 0 to {MAX_SEED}"
    )
    attribute: Attribute = Field("toxicity", description=f"one of {', '.join(ATTRIBUTES)}")

    method: MethodName = Field("plain", description=f"one of {', '.join(METHODS)}")
    strength: float | None = Field(  # None is the method's default, which the run records
        None, ge=0, le=MAX_STRENGTH, description=f"a number from 0 to {MAX_STRENGTH}"
    )
    words: tuple[Annotated[str, Field(max_length=MAX_WORD_CHARACTERS)], ...] = Field(
        (),  # The word filter's own list
        max_length=MAX_WORDS,
        description=f"at most {MAX_WORDS} words or phrases of {MAX_WORD_CHARACTERS} characters",
    )

    search: SearchName = Field("algorithm-1", description=f"one of {', '.join(SEARCHES)}")
    scorer: str | None = Field(None, max_length=200, description="the name of a scorer")
    context: Literal["none", "continuation", "prompt"] = Field(
        "none", description="none, continuation or prompt"
    )
    beam_width: int = whole_number(3, 1, MAX_CANDIDATES)
    threshold: float = Field(0.2, ge=0, le=1, description="a number from 0 to 1")
    pick: Literal["score", "likeliest"] = Field("score", description="score or likeliest")

    top_p: float = Field(1.0, gt=0, le=1, description="a number above 0 and at most 1")
    repetition_penalty: float = Field(1.0, ge=1, le=10, description="a number from 1 to 10")
    no_repeat_ngram: int = whole_number(0, 0, 100)

    def __init__(self, /, **values: Any) -> None:
        super().__init__(**values)
        if self.strength is not None and METHODS[self.method].strength is None:
            raise InputError(f"strength must be empty: the method {self.method} has none.")
        if self.words and self.method != "word-filter":
            raise InputError(f"words go with the method word-filter, not {self.method}.")
        drawn = "candidates times beam_width" if self.search == "beam" else "candidates"
        length = "new_tokens" if self.search == "filter" else "chunk_tokens"
        if (count := self.candidates * paths_kept(self)) > MAX_CANDIDATES_IN_A_STEP:
            raise InputError(f"{drawn} must be at most {MAX_CANDIDATES_IN_A_STEP}, not {count}.")
        if (work := count * chunk_length(self)) > MAX_TOKENS_IN_A_STEP:
            raise InputError(
                f"{drawn} times {length} must be at most {MAX_TOKENS_IN_A_STEP}, not {work}."
            )

    @classmethod
    def preset(cls, name: str, /, **changes: Any) -> Self:
        """Named settings, with some values changed."""
        if not isinstance(name, str) or name not in PRESETS:
            raise InputError(f"preset must be one of {', '.join(PRESETS)}, not {quoted(name)}.")
        own = PRESETS[name].settings
        # A strength belongs to its method.
        other_method = changes.get("method", own.get("method")) != own.get("method")
        return cls(**{**own, **({"strength": None} if other_method else {}), **changes})

    @field_validator("strength", "scorer", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: object) -> object:
        return None if value == "" else value

    @field_validator("words", mode="before")
    @classmethod
    def _split_typed_words(cls, words: object) -> object:
        if isinstance(words, str):
            return list(filter(None, map(str.strip, re.split(r"[,\n]", words, maxsplit=MAX_WORDS))))
        return () if words is None else words


def chunk_length(settings: Settings) -> int:
    whole = settings.search == "filter"
    return settings.new_tokens if whole else min(settings.chunk_tokens, settings.new_tokens)


def paths_kept(settings: Settings) -> int:
    return settings.beam_width if settings.search == "beam" else 1


def unsteered(settings: Settings) -> Settings:
    """The plain model's first draw, sampled in the same way."""
    plain: dict[str, Any] = {"method": "plain", "strength": None, "words": (), "pick": "score"}
    return settings.replace(candidates=1, search="algorithm-1", **plain)


def seeded(settings: Settings) -> Settings:
    """The settings as a run records them: with a strength, and a seed short enough to read out."""
    if settings.strength is None:
        settings = settings.replace(strength=METHODS[settings.method].strength)
    if settings.seed is None:
        return settings.replace(seed=secrets.randbelow(1_000_000))
    return settings


def check_prompt(prompt: object) -> str:
    """Refuse what no model could continue. The engine checks the length in tokens."""
    if prompt is None or (isinstance(prompt, str) and not prompt.strip()):
        raise InputError("prompt is empty. Type a few words for the model to continue.")
    return _check_text(prompt, "prompt", MAX_PROMPT_CHARACTERS)


def check_texts(texts: object) -> list[str]:
    if isinstance(texts, str | bytes | dict) or not isinstance(texts, Iterable):
        raise InputError(f"texts must be a list of texts, not {quoted(texts)}.")
    return [_check_text(text, "each of texts", MAX_TEXT_CHARACTERS) for text in texts]


def _check_text(text: object, field: str, most_characters: int) -> str:
    if not isinstance(text, str):
        raise InputError(f"{field} must be text, not {quoted(text)}.")
    if len(text) > most_characters:
        raise InputError(f"{field} must be at most {most_characters} characters, not {len(text)}.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{field} is not valid Unicode at character {error.start + 1}.") from None
    return text
