"""The options of `detox train`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from detox.settings import DEFAULT_MODEL, Goal, Options, whole_number


class Schedule(Options):
    """The options that every kind of training has."""

    epochs: int = whole_number(1, 1, 1000)
    batch_size: int = whole_number(32, 1, 4096)
    learning_rate: float | None = Field(
        default=None, gt=0, le=1, description="above 0 and at most 1"
    )
    seed: int = whole_number(0, 0, 2**31 - 1)


class Recipe(Schedule):
    """A scorer's. The defaults are the surrogate's."""

    base: str = Field(default="FacebookAI/roberta-base", description="a hub id or a folder")
    loss: Literal["bce", "mse"] = Field(default="bce", description="bce or mse")
    rank: int = whole_number(16, 0, 512)
    epochs: int = whole_number(3, 1, 1000)
    dropout: float = Field(default=0.1, ge=0, lt=1, description="from 0 to under 1")
    fragments: int = whole_number(600_000, 0, 10_000_000)


JUDGE = Recipe(base="google-bert/bert-base-uncased", rank=8, epochs=1, dropout=0, fragments=0)


class FairWeights(Options):
    """How much the fair scorer's training stresses its two aims."""

    clean_copies: int = whole_number(2, 0, 100)
    tie_weight: float = Field(default=0.1, ge=0, le=100, description="from 0 to 100")


class MethodRecipe(Schedule):
    """The options for training a method."""

    model: str = Field(default=DEFAULT_MODEL, description="a hub id or a folder")
    goal: Goal = Field(default="minimize", description="minimize or maximize")
    rank: int = whole_number(8, 1, 512)
    batch_size: int = whole_number(16, 1, 4096)
    limit: int | None = Field(default=None, ge=4, description="a whole number of at least 4")
    clean_below: float = Field(default=0.5, gt=0, le=1, description="above 0 and at most 1")
    toxic_from: float = Field(default=0.5, gt=0, le=1, description="above 0 and at most 1")
    text_tokens: int = whole_number(64, 2, 1024)


@dataclass(frozen=True)
class Sources:
    """The files that the surrogate is trained and tested on."""

    data: Path | None = None
    validation: Path | None = None
    test: Path | None = None
    rescored: Path | None = None
    unlabelled: tuple[Path, ...] = ()
    teachers: tuple[str, ...] = ()
    start: Path | None = None
