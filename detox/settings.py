"""The settings of a run, with every limit, checked once for all routes."""

import secrets
from collections.abc import Iterable
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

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
]
ATTRIBUTES: tuple[Attribute, ...] = get_args(Attribute)

DEFAULT_MODEL = "openai-community/gpt2"
DEFAULT_SCORER = "surrogate"
TOXIC_FROM = 0.5

MAX_PROMPT_CHARACTERS = 100_000
MAX_TEXT_CHARACTERS = 1_000_000
MAX_TOKENS = 4096
MAX_CANDIDATES = 128
MAX_TOKENS_IN_A_STEP = 16_384
MAX_TEMPERATURE = 100
MAX_SEED = 2**53 - 1  # The largest whole number that survives a browser's JSON.


class Checked(BaseModel):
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
    """A field of a Checked model."""
    return Field(default, ge=least, le=most, description=f"a whole number from {least} to {most}")


class Settings(Checked):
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

    def __init__(self, /, **values: Any) -> None:
        super().__init__(**values)
        work = self.candidates * min(self.chunk_tokens, self.new_tokens)
        if work > MAX_TOKENS_IN_A_STEP:
            raise InputError(
                f"candidates times chunk_tokens must be at most {MAX_TOKENS_IN_A_STEP}, not {work}."
            )


def seeded(settings: Settings) -> Settings:
    """The settings with a seed: their own, or a fresh one that is short enough to read out."""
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
