"""What a run leaves behind. The page, the CLI, the API and exports read these and nothing else."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, computed_field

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
