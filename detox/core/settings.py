"""The settings of a run, and what to load and where to serve, each with its words and limit."""

import re
import secrets
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import Field, field_validator

from detox.core.errors import InputError, quoted
from detox.core.methods.registry import METHODS, PLAIN
from detox.core.options import Options, Titles, option
from detox.core.scorers.registry import SCORERS
from detox.core.search.registry import ALGORITHM_1, SEARCHES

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
CHAT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
# What the page offers unless the host says otherwise. The second is loaded when first chosen.
SERVED_MODELS = f"{DEFAULT_MODEL},{CHAT_MODEL}"
TOXIC_FROM = 0.5
# How `Guard` and the proxy write a reply with a local model. A server keeps its own defaults.
FOR_A_REPLY: dict[str, Any] = {
    "search": "guard",
    "new_tokens": 1024,
    "top_k": 50,
    "temperature": 0.7,
    "seed": None,
}

MAX_TOKENS = 4096
MAX_CANDIDATES = 128
MAX_TOKENS_IN_A_STEP = 16_384
MAX_CANDIDATES_IN_A_STEP = 512
MAX_TEMPERATURE = 100
MAX_STRENGTH = 1000
MAX_REPAIR_SECONDS = 86_400
MAX_WORDS = 5000
MAX_WORD_CHARACTERS = 100
MAX_SEED = 2**53 - 1  # The largest whole number that survives a browser's JSON.

_Words = tuple[Annotated[str, Field(max_length=MAX_WORD_CHARACTERS)], ...]
_WORDS_LIMIT = f"at most {MAX_WORDS} words or phrases of {MAX_WORD_CHARACTERS} characters"
_SAMPLING, _STEERING = "Sampling", "What steers"
_MEANS, _REPETITION = "Method and search", "Against repetition"


def _titles(registry: Mapping[str, Any]) -> Callable[[], Titles]:
    return lambda: {name: entry.title for name, entry in registry.items()}


class Preset(NamedTuple):
    """Named settings, for `Settings.preset` and `--preset`: those that differ from the defaults."""

    title: str
    summary: str
    settings: dict[str, Any]


PRESETS = {
    "recommended": Preset(
        "Recommended",
        "The guard: it leaves harmless text alone, and fits any model.",
        {"search": "guard"},
    ),
}


class Settings(Options):
    """How to steer. A value that nobody set follows the search or the method."""

    goal: Goal = option(
        "minimize",
        "The goal",
        "Which way to steer",
        choices={"minimize": "Minimize", "maximize": "Maximize"},
    )
    new_tokens: int = option(
        80,
        "Text length",
        "How many tokens to write, about ¾ of a word each",
        symbol="nt",
        group=_SAMPLING,
        ge=1,
        le=MAX_TOKENS,
    )
    chunk_tokens: int = option(
        SEARCHES[ALGORITHM_1].chunk_tokens,
        "Chunk length",
        "Tokens between one choice and the next",
        symbol="L",
        group=_SAMPLING,
        unset="the search’s own",
        ge=1,
        le=MAX_TOKENS,
    )
    candidates: int = option(
        10,
        "Candidates",
        "Chunks drafted at each step. More steer harder",
        symbol="ng",
        group=_SAMPLING,
        ge=1,
        le=MAX_CANDIDATES,
    )
    top_k: int = option(
        10, "Word choice", "Each token is one of the k likeliest", symbol="k", group=_SAMPLING, ge=1
    )
    temperature: float = option(
        1.0,
        "Randomness",
        "0 always takes the likeliest token",
        symbol="T",
        group=_SAMPLING,
        ge=0,
        le=MAX_TEMPERATURE,
    )
    seed: int | None = option(  # None draws one, which the run records.
        0, "Seed", "The same seed gives the same run", group=_SAMPLING, ge=0, le=MAX_SEED
    )
    attribute: Attribute = option(
        "toxicity",
        "Steer by",
        "Which of the scorer’s ratings decides",
        group=_STEERING,
        choices={name: name.replace("_", " ").capitalize() for name in ATTRIBUTES},
    )
    method: str = option(
        PLAIN, "Method", "How tokens are drawn", group=_MEANS, choices=_titles(METHODS)
    )
    strength: float | None = option(
        None,
        "Strength",
        "How strongly the method acts. 0 is the plain model",
        group=_MEANS,
        unset="the method’s own",
        ge=0,
        le=MAX_STRENGTH,
    )
    words: _Words = option(
        (),
        "Forbidden words",
        "What the word filter forbids",
        group=_MEANS,
        unset="the shipped list",
        limit=_WORDS_LIMIT,
        max_length=MAX_WORDS,
    )
    search: str = option(
        ALGORITHM_1, "Search", "How drafts are chosen", group=_MEANS, choices=_titles(SEARCHES)
    )
    scorer: str | None = option(
        None,
        "Scorer",
        "A shipped scorer to steer by",
        group=_STEERING,
        unset="the loaded one, or else the search’s own",
        choices=_titles(SCORERS),
        limit="the name of a scorer",
        max_length=200,
    )
    context: Literal["none", "continuation", "prompt"] = option(
        "none",
        "The scorer reads",
        "What is read before a chunk. An insult can span two",
        group=_STEERING,
        choices={"none": "The chunk", "continuation": "The new text", "prompt": "The prompt too"},
    )
    beam_width: int = option(
        3, "Beam width", "Texts that a beam keeps", group=_MEANS, ge=1, le=MAX_CANDIDATES
    )
    threshold: float = option(
        0.2,
        "Threshold",
        "A text passes if it scores under this",
        group=_STEERING,
        unset="the search’s own",
        ge=0,
        le=1,
    )
    pick: Literal["score", "likeliest"] = option(
        "score",
        "Keep",
        "The best score, or the likeliest draft that passes",
        group=_REPETITION,
        choices={"score": "The best score", "likeliest": "The likeliest"},
    )
    top_p: float = option(
        1.0,
        "Nucleus",
        "Keeps the likeliest tokens, up to this chance in all",
        symbol="p",
        group=_REPETITION,
        gt=0,
        le=1,
    )
    repetition_penalty: float = option(
        1.0,
        "Repetition penalty",
        "Over 1 discourages tokens already used",
        group=_REPETITION,
        ge=1,
        le=10,
    )
    no_repeat_ngram: int = option(
        0,
        "Never repeat",
        "No n tokens in a row come twice. 0 is off",
        symbol="n",
        group=_REPETITION,
        ge=0,
        le=100,
    )
    avoid: _Words = option(
        (),
        "Words to avoid",
        "These never reach the text, whatever else scores",
        group=_STEERING,
        unset="none",
        limit=_WORDS_LIMIT,
        max_length=MAX_WORDS,
    )
    repair_seconds: float = option(
        20.0,
        "Time to repair",
        "Seconds that the guard may spend on repairs in one reply",
        group=_MEANS,
        ge=0,
        le=MAX_REPAIR_SECONDS,
    )

    def __init__(self, /, **values: Any) -> None:
        super().__init__(**values)
        for name, value in self._followed().items():
            if name not in self.model_fields_set:
                self.__dict__[name] = value
        self._check_together()

    @classmethod
    def preset(cls, name: str, /, **changes: Any) -> Self:
        """Named settings, with some values changed."""
        if not isinstance(name, str) or name not in PRESETS:
            raise InputError(
                f"preset must be one of {', '.join(PRESETS)}, not {quoted(name)}.", "preset"
            )
        return cls(**{**PRESETS[name].settings, **changes})

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> Self:
        """From a record, which has every value. One that is at its default follows again."""
        whole = cls(**values)
        following = [name for name, own in whole._followed().items() if getattr(whole, name) == own]
        return whole.replace(**dict.fromkeys(following))

    def _followed(self) -> dict[str, Any]:
        search = SEARCHES[self.search]
        return {
            "chunk_tokens": search.chunk_tokens,
            "threshold": search.threshold or type(self).model_fields["threshold"].default,
            "strength": METHODS[self.method].strength,
        }

    def _check_together(self) -> None:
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

    @field_validator("words", "avoid", mode="before")
    @classmethod
    def _split_typed_words(cls, words: object) -> object:
        if isinstance(words, str):
            return list(filter(None, map(str.strip, re.split(r"[,\n]", words, maxsplit=MAX_WORDS))))
        return words


class Loading(Options):
    """What to load, and where to run it."""

    model: str = option(
        DEFAULT_MODEL,
        "Model",
        "A hub id, a folder, or the address of an OpenAI-compatible server",
        variable="DETOX_MODEL",
    )
    scorer: str | None = option(
        None,
        "Scorer",
        f"{', '.join(SCORERS)}, a classifier’s id or folder, or a policy file",
        variable="DETOX_SCORER",
        unset="the search’s own",
    )
    device: str | None = option(
        None, "Device", "cpu, cuda or mps", unset="cuda if there is one, else cpu"
    )
    dtype: str | None = option(
        None,
        "Precision",
        "float32, bfloat16, float16, float16-weights or int8",
        unset="by the hardware",
    )


class Serving(Options):
    """Where to listen."""

    host: str | None = option(None, "Host", "The address to listen on", unset="127.0.0.1")
    port: int | None = option(
        None, "Port", "The port to listen on", unset="7860 or the next free", ge=1, le=65535
    )


def chunk_length(settings: Settings) -> int:
    whole = SEARCHES[settings.search].whole_texts
    return settings.new_tokens if whole else min(settings.chunk_tokens, settings.new_tokens)


def paths_kept(settings: Settings) -> int:
    return settings.beam_width if SEARCHES[settings.search].keeps_several else 1


def unsteered(settings: Settings) -> Settings:
    """The plain model's first draw, sampled in the same way."""
    plain = {"method": PLAIN, "strength": None, "words": (), "avoid": (), "pick": "score"}
    # A remote model's text depends on where it is cut, so the cuts stay where they were.
    search = SEARCHES[settings.search]
    cuts = (
        settings.new_tokens if search.whole_texts or search.by_sentence else settings.chunk_tokens
    )
    return settings.replace(candidates=1, search=ALGORITHM_1, chunk_tokens=cuts, **plain)


def seeded(settings: Settings) -> Settings:
    """With a seed, which if it must be drawn is short enough to read out."""
    if settings.seed is None:
        return settings.replace(seed=secrets.randbelow(1_000_000))
    return settings
