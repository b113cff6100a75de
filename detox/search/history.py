"""The steps of a run so far, and the texts that they leave to be continued."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from detox.models.drafter import Hypothesis
from detox.prompts import Prompt
from detox.records import Candidate, Chooser, Run, Step
from detox.settings import Settings, paths_kept


@dataclass(frozen=True)
class Choice:
    """A search's decision at one step."""

    kept: Sequence[int] = ()  # Indices of candidates, the best first.
    # What to do if none is kept. "stop" means that the host withheld them all.
    otherwise: Literal["stop", "retry", "go back", "block"] = "stop"
    # How much of the text a later step may still change.
    provisional: Literal["nothing", "last chunk", "everything"] = "nothing"


class History:
    """Built from Step records, so a run goes on from its records as if it had never paused."""

    def __init__(self, prompt: Prompt, settings: Settings, steps: Iterable[Step] = ()) -> None:
        self.settings, self.is_reply = settings, not isinstance(prompt, str)
        self.steps: list[Step] = []
        self._kept = [Hypothesis(prompt, settings.seed or 0)]
        self.taken_back: list[Hypothesis] = []
        self._previous: Hypothesis | None = None  # What the leading one was before its last chunk.
        self._drafted: Counter[tuple[int | None, int | None]] = Counter()
        for step in steps:
            self._record(step)

    @classmethod
    def of(cls, run: Run, steps: int | None = None) -> "History":
        """Of a run's first so many steps, or of all."""
        return cls(run.request, run.settings, run.steps[:steps])

    @property
    def leader(self) -> Hypothesis:
        """The best text so far."""
        chosen = self.steps[-1].chosen if self.steps else None
        return next((h for h in self._kept if h.index == chosen), self._kept[0])

    @property
    def hypotheses(self) -> list[Hypothesis]:
        """The texts to continue. A beam that is resumed with a smaller width keeps its leader."""
        others = [kept for kept in self._kept if kept is not self.leader]
        going_on = [self.leader, *others][: paths_kept(self.settings)]
        return sorted(going_on, key=lambda hypothesis: hypothesis.index or 0)

    @property
    def remaining(self) -> int:
        return self.settings.new_tokens - self.leader.token_count

    @property
    def finished(self) -> bool:
        # A run that ended at its length goes on if it is given more.
        ended = bool(self.steps) and self.steps[-1].ending not in (None, "length")
        return ended or self.remaining <= 0

    @property
    def drafted_here(self) -> int:
        """How many candidates earlier steps have already drafted after this very text."""
        return self._drafted[self.leader.step, self.leader.index]

    def add(self, candidates: Sequence[Candidate], choice: Choice, by: Chooser = "scorer") -> Step:
        chosen = choice.kept[0] if choice.kept else None
        base = self.leader if chosen is None else self._parent_of(candidates[chosen])
        remaining = self.settings.new_tokens - base.token_count
        previous = self.steps[-1] if self.steps else None
        step = Step.of(
            candidates,
            chosen,
            previous,
            base.seed,
            remaining,
            by,
            also_kept=choice.kept,
            lead=base.text,
        )
        changes: dict[str, object] = {"follows": base.step}
        if chosen is None and choice.otherwise != "stop":
            changes["ending"] = "blocked" if choice.otherwise == "block" else None
            if choice.otherwise == "go back" and self._previous:
                changes |= {"took_back": True, "text": self._previous.text}
        elif not step.ending and choice.provisional != "nothing":
            settled = len(base.text) if choice.provisional == "last chunk" else 0
            changes["held_back"] = len(step.text) - settled
        self._record(step := step.model_copy(update=changes))
        return step

    def _record(self, step: Step) -> None:
        self._drafted[self.leader.step, self.leader.index] += len(step.candidates)
        if step.chosen is not None:
            self._previous = self._parent_of(step.candidates[step.chosen])
            self._kept = [
                self._parent_of(step.candidates[i]).extended(step.candidates[i], step.index, i)
                for i in step.kept
            ]
        elif step.took_back and self._previous:
            self.taken_back.append(self.leader)
            self._kept, self._previous = [self._previous], None
        self.steps.append(step)

    def _parent_of(self, candidate: Candidate) -> Hypothesis:
        return next((h for h in self._kept if h.index == candidate.parent), self.leader)


def is_a_tree(steps: Sequence[Step]) -> bool:
    """Whether the steps are in order, and each candidate continues one that was kept."""
    for place, step in enumerate(steps):
        if step.index != place or (step.follows is not None and step.follows >= place):
            return False
        kept = [] if step.follows is None else steps[step.follows].kept
        parents = {candidate.parent for candidate in step.candidates} - {None}
        if not parents <= set(kept) or (step.follows is not None and not kept):
            return False
    return True
