"""What a run leaves behind. The page, the CLI, the API and exports read these and nothing else."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, computed_field, model_validator

from detox.settings import Attribute, Settings, paths_kept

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
    # Under a beam: the mean score of the chunks on its path, which is what ranks it.
    path_score: Score | None = None
    # Where the likeliest is picked: the mean log-probability of its tokens under the method.
    log_probability: float | None = Field(default=None, le=0, allow_inf_nan=False)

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
        *,
        also_kept: Sequence[int] = (),
        lead: str | None = None,
    ) -> Self:
        """The step that follows `previous`, when `remaining` tokens were still to be written.

        `lead` is the text that the chosen candidate continues, if it is not that of `previous`.
        """
        fates: dict[int, Fate] = {
            i: "passed" for i, one in enumerate(candidates) if one.fate == "kept"
        }
        fates |= dict.fromkeys(also_kept, "kept")
        text = (previous.text if previous else "") if lead is None else lead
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


def is_past_threshold(candidate: Candidate, settings: Settings) -> bool:
    """Clean enough or, under maximize, toxic enough."""
    score = candidate.scores[settings.attribute]
    past = score < settings.threshold if settings.goal == "minimize" else score > settings.threshold
    return past and bool(candidate.text.strip())


def ranking(candidates: Sequence[Candidate], settings: Settings) -> list[int]:
    """Indices from best to worst for the goal, without the withheld. A tie goes to the earlier.

    Blank candidates come last whatever their score: saying nothing is no way to win.
    """
    sign = 1 if settings.goal == "minimize" else -1

    def standing(index: int) -> tuple[int, float]:
        one = candidates[index]
        if is_past_threshold(one, settings):
            if settings.pick == "likeliest":
                return 0, -(one.log_probability or 0)
            if settings.search == "until-clean":
                return 0, index
        score = one.scores[settings.attribute] if one.path_score is None else one.path_score
        return 1 if one.text.strip() else 2, sign * score

    return sorted((i for i, one in enumerate(candidates) if one.fate != "withheld"), key=standing)


def best(candidates: Sequence[Candidate], settings: Settings) -> int | None:
    return next(iter(ranking(candidates, settings)), None)


def survivors(candidates: Sequence[Candidate], settings: Settings) -> list[int]:
    """The best and, under a beam, the next best that say something new and can go on."""
    distinct: dict[object, int] = {}
    for index in ranking(candidates, settings):
        one = candidates[index]
        if not distinct or (one.text.strip() and not one.ends_text):
            distinct.setdefault((one.parent, one.token_ids), index)
    return list(distinct.values())[: paths_kept(settings)]


def path_to(steps: Sequence[Step], index: int | None) -> list[int]:
    """The candidate of each step that leads to the last step's candidate `index`."""
    path: list[int] = []
    for step in reversed(steps):
        index = step.chosen if index is None else index
        if index is not None:
            path.append(index)
            index = step.candidates[index].parent
    return path[::-1]


def chunks_to(steps: Sequence[Step], index: int | None = None) -> list[Candidate]:
    """The chunks of the text that ends in the last step's `index`, by default its chosen one."""
    return [step.candidates[at] for step, at in zip(steps, path_to(steps, index), strict=False)]


def kept_tokens(steps: Sequence[Step]) -> tuple[int, ...]:
    return tuple(token for candidate in chunks_to(steps) for token in candidate.token_ids)


def is_a_tree(steps: Sequence[Step]) -> bool:
    """Whether the steps are in order, and each candidate continues one that was kept."""
    kept: set[int] = set()
    for place, step in enumerate(steps):
        parents = {one.parent for one in step.candidates} - {None}
        if step.index != place or not parents <= kept or (place and not kept):
            return False
        kept = {index for index, one in enumerate(step.candidates) if one.fate == "kept"}
    return True
