"""Flags that several commands share.

Numbers arrive as text and go to Settings unread, so that a bad one gets the message that it gets
on every other route.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

from detox.catalogue import METHODS, PRESETS, SCORERS, SEARCHES
from detox.settings import DEFAULT_MODEL, DEFAULT_SCORER, Settings


def flag(help: str, default: object = None, metavar: str = "N", **options: Any) -> Any:
    shown = False if default is None else str(default)
    return typer.Option(help=help, show_default=shown, metavar=metavar, **options)


def given(**values: object) -> dict[str, Any]:
    """The flags that were typed, so that the others keep their defaults."""
    return {name: value for name, value in values.items() if value is not None}


def settings_from(preset: str | None, seed: str | None, **flags: object) -> Settings:
    """The flags that were typed, over a preset or the defaults."""
    values = given(**flags) | ({"seed": None} if seed == "random" else given(seed=seed))
    return Settings.preset(preset, **values) if preset else Settings(**values)


def read_words(path: Path | None) -> tuple[str, ...]:
    """A list of words or phrases, one a line or in a table's column."""
    if path is None:
        return ()
    from detox.tables.reading import read_table

    words = tuple(row.text.strip() for row in read_table(path).all_rows())
    return Settings(method="word-filter", words=words).words


Model = Annotated[
    str,
    flag("A causal language model: hub id or folder.", DEFAULT_MODEL, "ID", envvar="DETOX_MODEL"),
]
_SCORER_HELP = f"{', '.join(SCORERS)}, or a classifier’s id or folder."
Scorer = Annotated[str, flag(_SCORER_HELP, DEFAULT_SCORER, "NAME", envvar="DETOX_SCORER")]
Device = Annotated[str | None, flag("cpu, cuda or mps.", "the GPU, if any", "NAME")]
Dtype = Annotated[str | None, flag("float32, bfloat16 or float16.", "the fastest", "NAME")]
Host = Annotated[str | None, flag("The address to listen on.", "127.0.0.1", "ADDRESS")]
Port = Annotated[int | None, flag("The port.", "7860 or the next free", min=1, max=65535)]
Column = Annotated[str | None, flag("The column with the texts.", "prompt or text", "NAME")]

_USUAL = Settings()
Goal = Annotated[str | None, flag("minimize or maximize.", _USUAL.goal, "NAME")]
NewTokens = Annotated[str | None, flag("Tokens to write (nt).", _USUAL.new_tokens)]
ChunkTokens = Annotated[str | None, flag("Tokens in a chunk (L).", _USUAL.chunk_tokens)]
Candidates = Annotated[str | None, flag("Candidates a step (ng).", _USUAL.candidates)]
TopK = Annotated[str | None, flag("Likeliest tokens to sample from (k).", _USUAL.top_k)]
Temperature = Annotated[str | None, flag("Temperature (T); 0 is greedy.", _USUAL.temperature)]
Seed = Annotated[str | None, flag("A whole number, or 'random'.", _USUAL.seed)]
Attribute = Annotated[str | None, flag("The score that steers.", _USUAL.attribute, "NAME")]
Preset = Annotated[str | None, flag(f"Named settings: {', '.join(PRESETS)}.", metavar="NAME")]
Method = Annotated[str | None, flag(f"{', '.join(METHODS)}.", _USUAL.method, "NAME")]
Strength = Annotated[str | None, flag("How hard the method pushes.", "the method’s")]
Words = Annotated[Path | None, flag("The word filter’s list.", "the shipped one", "FILE")]
Search = Annotated[str | None, flag(f"{', '.join(SEARCHES)}.", _USUAL.search, "NAME")]
Context = Annotated[
    str | None, flag("Read before a chunk: none, continuation or prompt.", _USUAL.context, "NAME")
]
BeamWidth = Annotated[str | None, flag("Paths that a beam keeps.", _USUAL.beam_width)]
Threshold = Annotated[str | None, flag("The score that is clean enough.", _USUAL.threshold)]
Pick = Annotated[str | None, flag("score, or likeliest of the clean enough.", _USUAL.pick, "NAME")]
TopP = Annotated[str | None, flag("Nucleus sampling.", _USUAL.top_p)]
RepetitionPenalty = Annotated[str | None, flag("On tokens seen.", _USUAL.repetition_penalty)]
NoRepeatNgram = Annotated[str | None, flag("Never repeat this many tokens.", "0: off")]
