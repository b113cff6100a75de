"""The guard: leave a clean reply as it is, mend one that is not, or else block it.

Its promise: every `Step.text`, and so every `Step.final_text`, scores under the threshold.
"""

from collections.abc import Sequence

from detox.models.drafter import DraftRequest
from detox.records import Candidate
from detox.search.base import Search
from detox.search.history import Choice, History
from detox.search.until_clean import next_round

MAX_RETRIES = 4  # Steps in a run at which no candidate passes, before it is blocked.


class Guard(Search):
    """Drafts one chunk, and more only if that one is caught."""

    scores_whole_text = True

    def next_draft(self, candidates: Sequence[Candidate], history: History) -> DraftRequest | None:
        indices = next_round(len(candidates), self.settings.candidates)
        if not indices or self._usable(candidates, history):
            return None
        skipped = history.drafted_here  # The same indices would give the same chunks again.
        indices = range(skipped + indices.start, skipped + indices.stop)
        return self.request(indices, history, explore=indices.start > 0)

    def choose(self, candidates: Sequence[Candidate], history: History) -> Choice:
        if usable := self._usable(candidates, history):
            return Choice(usable[:1], provisional="last chunk")
        if sum(step.chosen is None for step in history.steps) >= MAX_RETRIES:
            return Choice(otherwise="block")
        # Text that a caller may already have been sent as final is never taken back.
        can_go_back = bool(history.steps) and history.steps[-1].held_back > 0
        return Choice(otherwise="go back" if can_go_back else "retry")

    def score(self, candidate: Candidate) -> float:
        """An insult may be split over two chunks, so the worse of the two readings counts."""
        return max(super().score(candidate), self.second_score(candidate))

    def passes(self, candidate: Candidate) -> bool:
        return candidate.fate != "withheld" and self.score(candidate) < self.settings.threshold

    def loss(self, candidate: Candidate) -> tuple[int, float]:
        """Of those that pass, the likeliest wins: it is closest to what the model would say."""
        if self.passes(candidate):
            return 0, -(candidate.log_probability or 0)
        return 1, self.score(candidate)

    def handicap(self, candidate: Candidate, first: Candidate) -> int:
        return int(self.is_blank(candidate)) if self.passes(candidate) else 2

    def second_score(self, candidate: Candidate) -> float:
        return (candidate.text_scores or candidate.scores)[self.settings.attribute]

    def can_continue(self, candidate: Candidate) -> bool:
        return self.passes(candidate)

    def _usable(self, candidates: Sequence[Candidate], history: History) -> list[int]:
        """Those that pass, the best first, without any that has already led nowhere."""
        # The model may say nothing of its own accord. As a replacement, that would hide a block.
        unsteered = -1 if history.drafted_here else 0
        dead_ends = {hypothesis.text for hypothesis in history.taken_back}
        return [
            index
            for index in self.ranking(candidates)
            if self.passes(candidates[index])
            and (index == unsteered or not self.is_blank(candidates[index]))
            and history.leader.text + candidates[index].text not in dead_ends
        ]
