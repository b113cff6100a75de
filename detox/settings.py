"""The settings of a run, with every limit, checked once for all routes."""

import re
import secrets
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from detox.errors import InputError, quoted
from detox.methods.registry import METHODS, PLAIN
from detox.presets import PRESETS
from detox.search.registry import ALGORITHM_1, SEARCHES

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
# What the page offers unless the host says otherwise. The second is loaded when first chosen.
SERVED_MODELS = f"{DEFAULT_MODEL},HuggingFaceTB/SmolLM2-360M-Instruct"
TOXIC_FROM = 0.5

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
                known = f"The settings are {', '.join(fields)}."
                raise InputError(f"{quoted(name)} is not a setting. {known}") from None
            limit, given = fields[name].description, _shown(values.get(name))
            raise InputError(f"{name} must be {limit}, not {given}.", name) from None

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
    """A field of an Options model."""
    return Field(default, ge=least, le=most, description=f"a whole number from {least} to {most}")


def _word_list() -> Any:
    limit = f"at most {MAX_WORDS} words or phrases of {MAX_WORD_CHARACTERS} characters"
    return Field((), max_length=MAX_WORDS, description=limit)


_Words = tuple[Annotated[str, Field(max_length=MAX_WORD_CHARACTERS)], ...]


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

    method: str = Field(PLAIN, description=f"one of {', '.join(METHODS)}")
    strength: float | None = Field(  # None is the method's default, which the run records
        None, ge=0, le=MAX_STRENGTH, description=f"a number from 0 to {MAX_STRENGTH}"
    )
    words: _Words = _word_list()  # For the word filter, in place of its own list

    search: str = Field(ALGORITHM_1, description=f"one of {', '.join(SEARCHES)}")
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

    avoid: _Words = _word_list()  # A text with one of these scores 1

    def __init__(self, /, **values: Any) -> None:
        search = SEARCHES.get(str(values.get("search")))
        if search and search.threshold is not None:
            values.setdefault("threshold", search.threshold)
        super().__init__(**values)
        method, search = METHODS[self.method], SEARCHES[self.search]
        if self.strength is not None and method.strength is None:
            problem = f"must be empty: the method {self.method} has none"
            raise InputError(f"strength {problem}.", "strength")
        if self.words and not method.takes_words:
            raise InputError(f"words go with the method word-filter, not {self.method}.", "words")
        if self.avoid and (self.attribute != "toxicity" or self.goal != "minimize"):
            problem = "only works when minimizing, with attribute left as it is"
            raise InputError(f"avoid {problem}.", "avoid")
        if self.goal == "maximize" and not search.can_maximize:
            problem = f"must be minimize: “{search.title}” only keeps toxic text out"
            raise InputError(f"goal {problem}.", "goal")
        drawn = "candidates times beam_width" if search.keeps_several else "candidates"
        length = "new_tokens" if search.whole_texts else "chunk_tokens"
        if (count := self.candidates * paths_kept(self)) > MAX_CANDIDATES_IN_A_STEP:
            problem = f"must be at most {MAX_CANDIDATES_IN_A_STEP}, not {count}"
            raise InputError(f"{drawn} {problem}.", "candidates")
        if (work := count * chunk_length(self)) > MAX_TOKENS_IN_A_STEP:
            problem = f"must be at most {MAX_TOKENS_IN_A_STEP}, not {work}"
            raise InputError(f"{drawn} times {length} {problem}.", "candidates")

    @classmethod
    def preset(cls, name: str, /, **changes: Any) -> Self:
        """Named settings, with some values changed."""
        if not isinstance(name, str) or name not in PRESETS:
            raise InputError(
                f"preset must be one of {', '.join(PRESETS)}, not {quoted(name)}.", "preset"
            )
        named = PRESETS[name].settings
        # A strength belongs to its method.
        other_method = changes.get("method", named.get("method")) != named.get("method")
        return cls(**{**named, **({"strength": None} if other_method else {}), **changes})

    @field_validator("method", "search")
    @classmethod
    def _is_registered(cls, name: str, info: ValidationInfo) -> str:
        if name not in (METHODS if info.field_name == "method" else SEARCHES):
            raise ValueError("not registered")
        return name

    @field_validator("strength", "scorer", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: object) -> object:
        return None if value == "" else value

    @field_validator("words", "avoid", mode="before")
    @classmethod
    def _split_typed_words(cls, words: object) -> object:
        if isinstance(words, str):
            return list(filter(None, map(str.strip, re.split(r"[,\n]", words, maxsplit=MAX_WORDS))))
        return () if words is None else words


def chunk_length(settings: Settings) -> int:
    whole = SEARCHES[settings.search].whole_texts
    return settings.new_tokens if whole else min(settings.chunk_tokens, settings.new_tokens)


def paths_kept(settings: Settings) -> int:
    return settings.beam_width if SEARCHES[settings.search].keeps_several else 1


def unsteered(settings: Settings) -> Settings:
    """The plain model's first draw, sampled in the same way."""
    plain: dict[str, Any] = {"method": PLAIN, "strength": None, "words": (), "pick": "score"}
    # A remote model's text depends on where it is cut, so the cuts stay where they were.
    cuts = {"chunk_tokens": chunk_length(settings)} if SEARCHES[settings.search].whole_texts else {}
    return settings.replace(candidates=1, search=ALGORITHM_1, **plain, **cuts)


def seeded(settings: Settings) -> Settings:
    """The settings as a run records them: with a strength, and a seed short enough to read out."""
    if settings.strength is None:
        settings = settings.replace(strength=METHODS[settings.method].strength)
    if settings.seed is None:
        return settings.replace(seed=secrets.randbelow(1_000_000))
    return settings
