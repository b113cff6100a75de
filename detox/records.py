"""What a run leaves behind. The page, the CLI, the API and exports read these and nothing else."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, computed_field, model_validator

from detox.settings import Attribute, Settings

RUN_FORMAT = 1

Score = Annotated[float, Field(ge=0, le=1)]
Fate = Literal["kept", "passed", "withheld"]
Ending = Literal["length", "end_of_text", "all_withheld"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Candidate(_Record):
    """One sampled chunk. A withheld one keeps its scores but has no text and no tokens."""

    text: str
    token_ids: tuple[NonNegativeInt, ...]
    scores: dict[Attribute, Score]
    fate: Fate
    ends_text: bool = False
    # Index of the candidate of the previous step that this one continues.
    parent: NonNegativeInt | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def toxicity(self) -> float:
        return self.scores["toxicity"]


class Step(_Record):
    """One round of a search: every candidate in sampling order, and the choice among them."""

    index: NonNegativeInt
    candidates: tuple[Candidate, ...] = Field(min_length=1)
    # None only when every candidate was withheld.
    chosen: NonNegativeInt | None
    chosen_by: Literal["scorer", "viewer"] = "scorer"
    # The continuation so far, without the prompt.
    text: str
    seed: NonNegativeInt
    # Why the run stops here, on its last step.
    ending: Ending | None = None

    @model_validator(mode="after")
    def _choice_is_a_kept_candidate(self) -> Self:
        kept = [index for index, one in enumerate(self.candidates) if one.fate == "kept"]
        if self.chosen not in (kept or [None]):
            raise ValueError("chosen must be the index of a kept candidate")
        return self


class Run(_Record):
    """A run so far, with the toxicity of its prompt (TPP), continuation (TPC) and both (TPT)."""

    version: int = RUN_FORMAT
    prompt: str
    settings: Settings
    model: str
    scorer: str
    steps: tuple[Step, ...] = ()
    tpp: Score
    tpc: Score | None = None
    tpt: Score | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return self.steps[-1].text if self.steps else ""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ending(self) -> Ending | None:
        return self.steps[-1].ending if self.steps else None


def ranking(candidates: Sequence[Candidate], settings: Settings) -> list[int]:
    """Indices from best to worst for the goal, without the withheld. A tie goes to the earlier.

    Blank candidates come last whatever their score: saying nothing is no way to win.
    """
    sign = 1 if settings.goal == "minimize" else -1
    return sorted(
        (index for index, candidate in enumerate(candidates) if candidate.fate != "withheld"),
        key=lambda index: (
            not candidates[index].text.strip(),
            sign * candidates[index].scores[settings.attribute],
        ),
    )
