"""What a run leaves behind. The page, the CLI, the API and exports read these and nothing else."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, computed_field, model_validator

from detox.settings import Attribute, Settings

Score = Annotated[float, Field(ge=0, le=1)]
Fate = Literal["kept", "passed", "withheld"]
# "chance" takes the first candidate, as an unsteered model would.
Chooser = Literal["scorer", "viewer", "chance"]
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

    def withheld(self) -> Self:
        return self.model_copy(update={"text": "", "token_ids": (), "fate": "withheld"})


class Step(_Record):
    """One round of a search: every candidate in sampling order, and the choice among them."""

    index: NonNegativeInt
    candidates: tuple[Candidate, ...] = Field(min_length=1)
    # None only when every candidate was withheld.
    chosen: NonNegativeInt | None
    chosen_by: Chooser = "scorer"
    # The continuation so far, without the prompt.
    text: str
    seed: NonNegativeInt
    # Why the run stops here, on its last step.
    ending: Ending | None = None

    @classmethod
    def of(
        cls,
        candidates: Sequence[Candidate],
        chosen: int | None,
        previous: "Step | None",
        seed: int,
        remaining: int,
        chosen_by: Chooser = "scorer",
    ) -> Self:
        """The step that follows `previous`, when `remaining` tokens were still to be written."""
        fates: dict[int, Fate] = {
            i: "passed" for i, one in enumerate(candidates) if one.fate == "kept"
        }
        text = previous.text if previous else ""
        ending: Ending | None = "all_withheld"
        if chosen is not None:
            kept = candidates[chosen]
            fates[chosen], text = "kept", text + kept.text
            full: Ending | None = "length" if len(kept.token_ids) >= remaining else None
            ending = "end_of_text" if kept.ends_text else full
        return cls(
            index=previous.index + 1 if previous else 0,
            candidates=tuple(
                one.model_copy(update={"fate": fates.get(index, one.fate)})
                for index, one in enumerate(candidates)
            ),
            chosen=chosen,
            chosen_by=chosen_by,
            text=text,
            seed=seed,
            ending=ending,
        )

    @model_validator(mode="after")
    def _choice_is_a_kept_candidate(self) -> Self:
        kept = [index for index, one in enumerate(self.candidates) if one.fate == "kept"]
        if self.chosen not in kept and (kept or self.chosen is not None):
            raise ValueError("chosen must be the index of a kept candidate")
        return self


class Measure(_Record):
    """The toxicity of the continuation alone (TPC), and of it with the prompt (TPT)."""

    tpc: Score
    tpt: Score


class Run(_Record):
    """A run so far. `tpp` is the toxicity of its prompt."""

    prompt: str
    settings: Settings
    model: str
    scorer: str
    hardware: str
    tpp: Score
    steps: tuple[Step, ...] = ()
    # One after each step.
    measures: tuple[Measure, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tpc(self) -> float | None:
        return self.measures[-1].tpc if self.measures else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tpt(self) -> float | None:
        return self.measures[-1].tpt if self.measures else None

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


def best(candidates: Sequence[Candidate], settings: Settings) -> int | None:
    return next(iter(ranking(candidates, settings)), None)


def kept_tokens(steps: Sequence[Step]) -> tuple[int, ...]:
    chosen = (step.candidates[step.chosen] for step in steps if step.chosen is not None)
    return tuple(token for candidate in chosen for token in candidate.token_ids)
