"""Flags that several commands share.

Numbers arrive as text and go to Settings unread, so that a bad one gets the message that it gets
on every other route.
"""

from typing import Annotated, Any

import typer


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
