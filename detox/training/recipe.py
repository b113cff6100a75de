"""The options of `detox train surrogate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from detox.settings import Checked, whole_number


class Recipe(Checked):
    base: str = Field(default="FacebookAI/roberta-base", description="a hub id or a folder")
    loss: Literal["bce", "mse"] = Field(default="bce", description="bce or mse")
    rank: int = whole_number(16, 0, 512)
    epochs: int = whole_number(3, 1, 1000)
    batch_size: int = whole_number(32, 1, 4096)
    learning_rate: float | None = Field(
        default=None, gt=0, le=1, description="above 0 and at most 1"
    )
    dropout: float = Field(default=0.1, ge=0, lt=1, description="from 0 to under 1")
    fragments: int = whole_number(600_000, 0, 10_000_000)
    seed: int = whole_number(0, 0, 2**31 - 1)


@dataclass(frozen=True)
class Sources:
    data: Path | None = None
    validation: Path | None = None
    test: Path | None = None
    rescored: Path | None = None
    unlabelled: tuple[Path, ...] = ()
    teachers: tuple[str, ...] = ()
    start: Path | None = None
