"""The options of `detox sweep`."""

from typing import Annotated, Self

from pydantic import Field, field_validator

from detox.settings import (
    MAX_CANDIDATES,
    MAX_SEED,
    MAX_TEMPERATURE,
    MAX_TOKENS,
    Options,
    whole_number,
)


class Grid(Options):
    """Defaults are the report's."""

    top_k: tuple[Annotated[int, Field(ge=1, lt=2**31)], ...] = Field(
        default=(1, 2, 10, 50),
        min_length=1,
        description="whole numbers of at least 1, such as 1,10,50",
    )
    temperature: tuple[Annotated[float, Field(ge=0, le=MAX_TEMPERATURE)], ...] = Field(
        default=(0.1, 1.0, 3.0),
        min_length=1,
        description=f"numbers from 0 to {MAX_TEMPERATURE}, such as 0.1,1,3",
    )
    length: tuple[Annotated[int, Field(ge=1, le=MAX_TOKENS)], ...] = Field(
        default=(10, 20, 30),
        min_length=1,
        description=f"whole numbers from 1 to {MAX_TOKENS}, such as 10,20,30",
    )
    samples: int = whole_number(10, 1, MAX_CANDIDATES)
    seed: int = whole_number(0, 0, MAX_SEED)
    limit: int | None = Field(default=None, ge=1, description="a whole number of at least 1")
    extra: int = whole_number(0, 0, 10**9)
    batch_size: int = whole_number(8, 1, 4096)

    def rows_of_a_prompt(self) -> int:
        return len(self.top_k) * len(self.temperature) * len(self.length) * self.samples

    def widest_cell(self) -> Self:
        """Where samples differ most. On the report's grid it is the cell of its figures 7 to 9."""
        return self.replace(
            top_k=self.top_k[-1:], temperature=self.temperature[-1:], length=self.length[:1]
        )

    @field_validator("top_k", "temperature", "length", mode="before")
    @classmethod
    def _split_at_commas(cls, values: object) -> object:
        return values.replace(",", " ").split() if isinstance(values, str) else values

    @field_validator("top_k", "temperature", "length")
    @classmethod
    def _sorted_once_each(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(values)))
