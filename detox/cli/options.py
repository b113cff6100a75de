"""Flags that several commands share.

Numbers arrive as text and go to Settings unread, so that a bad one gets the message that it gets
on every other route.
"""

from typing import Annotated, Any

import typer

from detox.settings import Settings


def flag(help: str, default: object = None, metavar: str = "N", **options: Any) -> Any:
    shown = False if default is None else str(default)
    return typer.Option(help=help, show_default=shown, metavar=metavar, **options)


def given(**values: object) -> dict[str, Any]:
    """The flags that were typed, so that the others keep their defaults."""
    return {name: value for name, value in values.items() if value is not None}


Model = Annotated[
    str, typer.Option(envvar="DETOX_MODEL", help="A causal language model: hub id or folder.")
]
Scorer = Annotated[
    str, typer.Option(envvar="DETOX_SCORER", help="'surrogate', or a classifier's id or folder.")
]
Device = Annotated[str | None, flag("cpu, cuda or mps.", "the GPU, if any", "NAME")]
Dtype = Annotated[str | None, flag("float32, bfloat16 or float16.", "the fastest", "NAME")]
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
