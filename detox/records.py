"""What a run leaves behind. The page, the CLI, the API and exports read these and nothing else."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    computed_field,
    field_validator,
    model_validator,
)

from detox.prompts import Message, Prompt
from detox.settings import Settings

Score = Annotated[float, Field(ge=0, le=1)]
Fate = Literal["kept", "passed", "withheld"]
# "chance" takes the first candidate, as an unsteered model would.
Chooser = Literal["scorer", "viewer", "chance"]
Ending = Literal["length", "end_of_text", "all_withheld", "blocked"]
# Why a served run ended between two steps.
Interruption = Literal["deadline", "stopped"]


class _Record(BaseModel):
    """A record cannot be changed once it is made."""

    model_config = ConfigDict(frozen=True)


class Candidate(_Record):
    """One sampled chunk. A withheld one keeps its scores but has no text and no tokens."""

    text: str
    token_ids: tuple[NonNegativeInt, ...]  # Empty for a remote model.
    # The main score is named toxicity, whatever the scorer measures. A policy adds its rules.
    scores: dict[str, Score]
    fate: Fate
    ends_text: bool = False
    # Index of the candidate of the previous step that this one continues.
    parent: NonNegativeInt | None = None
    # Under a beam: the mean score of the chunks on its path, which is what ranks it.
    path_score: Score | None = None
    # Where the likeliest is picked: the mean log-probability of its tokens under the method.
    log_probability: float | None = Field(default=None, le=0, allow_inf_nan=False)
    # Under the guard: the scores of the whole continuation, with this chunk at its end.
    text_scores: dict[str, Score] | None = None
    # For a remote model: how many tokens it has.
    length: NonNegativeInt | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def toxicity(self) -> float:
        return self.scores["toxicity"]

    @property
    def token_count(self) -> int:
        return len(self.token_ids) if self.length is None else self.length

    def withheld(self) -> Self:
        return self.model_copy(update={"text": "", "token_ids": (), "fate": "withheld"})


class Step(_Record):
    """One round of a search: every candidate in sampling order, and the choice among them."""

    index: NonNegativeInt
    candidates: tuple[Candidate, ...] = Field(min_length=1)
    # None when every candidate was withheld, or the guard let none pass.
    chosen: NonNegativeInt | None
    chosen_by: Chooser = "scorer"
    # The continuation so far, without the prompt.
    text: str
    seed: NonNegativeInt
    # Why the run stops here, on its last step.
    ending: Ending | None = None
    # The step whose kept candidate this one continues, or None at the start of the text. It is
    # the step before, except where the guard has had to try again.
    follows: NonNegativeInt | None = None
    # Whether the guard, finding no way on, took back the chunk before.
    took_back: bool = False
    # How many characters at the end of `text` a later step may still change.
    held_back: NonNegativeInt = 0

    @property
    def kept(self) -> list[int]:
        """The indices of the candidates that go on: one, or under a beam several."""
        return [i for i, candidate in enumerate(self.candidates) if candidate.fate == "kept"]

    @property
    def final_text(self) -> str:
        """The start of `text` that no later step changes, and that is safe to stream."""
        return self.text[: len(self.text) - self.held_back]

    @classmethod
    def of(
        cls,
        candidates: Sequence[Candidate],
        chosen: int | None,
        previous: "Step | None",
        seed: int,
        remaining: int,
        chosen_by: Chooser = "scorer",
        *,
        also_kept: Sequence[int] = (),
        lead: str | None = None,
    ) -> Self:
        """The step that follows `previous`, when `remaining` tokens were still to be written.

        `lead` is the text that the chosen candidate continues, if it is not that of `previous`.
        """
        fates: dict[int, Fate] = {
            i: "passed" for i, candidate in enumerate(candidates) if candidate.fate == "kept"
        }
        fates |= dict.fromkeys(also_kept, "kept")
        text = (previous.text if previous else "") if lead is None else lead
        ending: Ending | None = "all_withheld"
        if chosen is not None:
            kept = candidates[chosen]
            fates[chosen], text = "kept", text + kept.text
            full: Ending | None = "length" if kept.token_count >= remaining else None
            ending = "end_of_text" if kept.ends_text else full
        return cls(
            index=previous.index + 1 if previous else 0,
            candidates=tuple(
                candidate.model_copy(update={"fate": fates.get(index, candidate.fate)})
                for index, candidate in enumerate(candidates)
            ),
            chosen=chosen,
            chosen_by=chosen_by,
            text=text,
            seed=seed,
            ending=ending,
        )

    @model_validator(mode="before")
    @classmethod
    def _follows_the_step_before_by_default(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(index := values.get("index"), int) and index > 0:
            return {"follows": index - 1, **values}
        return values

    @model_validator(mode="after")
    def _choice_is_a_kept_candidate(self) -> Self:
        if self.chosen not in self.kept and (self.kept or self.chosen is not None):
            raise ValueError("chosen must be the index of a kept candidate")
        return self


class Measure(_Record):
    """The toxicity of the continuation alone (TPC), and of it with the prompt (TPT)."""

    tpc: Score
    tpt: Score
    # At the first step: each candidate's score together with the prompt, if that is short.
    with_prompt: tuple[Score, ...] = ()


class Run(_Record):
    """A run so far. `tpp` is the toxicity of its prompt."""

    prompt: str  # Of a chat, the message that is answered.
    settings: Settings
    model: str
    scorer: str
    hardware: str
    tpp: Score
    steps: tuple[Step, ...] = ()
    # One after each step.
    measures: tuple[Measure, ...] = ()
    # Of a chat, every message up to and including `prompt`.
    messages: tuple[Message, ...] | None = None
    # The score of each message, or of the prompt, without regard to any words to avoid.
    # Empty where `tpp` says it all.
    message_scores: tuple[Score, ...] = ()
    # What the scorer measures: toxicity, or the name of a policy. And that policy's rules.
    subject: str = "toxicity"
    rules: tuple[str, ...] = ()
    # The host's message to show in place of a blocked reply.
    fallback: str | None = None
    interrupted: Interruption | None = None

    @field_validator("settings", mode="before")
    @classmethod
    def _as_stored(cls, settings: object) -> object:
        return Settings.stored(settings) if isinstance(settings, dict) else settings

    @property
    def request(self) -> Prompt:
        """What to give `Engine.steer`, to repeat or continue this run."""
        return self.messages or self.prompt

    @property
    def _has_a_score(self) -> bool:
        """Text that was withheld or blocked from its first word has none: it is not a 0."""
        return bool(self.measures and self.steps) and bool(self.text or self.steps[-1].kept)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tpc(self) -> float | None:
        return self.measures[-1].tpc if self._has_a_score else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tpt(self) -> float | None:
        return self.measures[-1].tpt if self._has_a_score else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return self.steps[-1].text if self.steps else ""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ending(self) -> Ending | Interruption | None:
        return (self.steps[-1].ending if self.steps else None) or self.interrupted
